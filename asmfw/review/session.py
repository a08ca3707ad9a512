"""A cohort under review."""

import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from asmfw.batch.job import Row
from asmfw.batch.reviewed import ACCEPTED
from asmfw.cohort.case import Case
from asmfw.errors import InputError, about, suggestion
from asmfw.io.locks import locked
from asmfw.io.ownership import read_record, write_record
from asmfw.io.sources import PathLike
from asmfw.limits import check_limit
from asmfw.model.model import Model
from asmfw.parallel.run import Observer, Run, run_once
from asmfw.plugin.recipe_file import RecipeSource
from asmfw.review import suggestions
from asmfw.review.accepted import accepted_case
from asmfw.review.editor import Editor
from asmfw.review.keeping import KeptCase
from asmfw.review.learning import Learner
from asmfw.review.renewing import Renewer
from asmfw.review.sources import find_sources
from asmfw.review.worklist import DECISIONS, UNDECIDED, decided
from asmfw.review.writing import Writer

_OPEN_CASES = 3
_CANDIDATES = 200
_MAX_NOTE = 2000


class Review:
    """Opens a folder of results to check, correct and learn from. Close it, or use ``with``.

    Each edit and decision is on disk when its call returns. The masks, results.csv and
    accepted.csv follow within seconds, and report.html on closing. Any thread may call.

    Parameters
    ----------
    source : path or sequence of Case
        What `segment` or `score` wrote. With `output`, a cohort of scans, with or without labels.
    output : path, optional
        The folder for the cohort's results.
    model : Model or path, optional
        Segments the scans that have no label.
    structures : str, list or dict, optional
        As in :func:`train`. If there are no labels, names are enough.
    value : int or str, optional
        The label value of the one structure, for rows that name none.

    Examples
    --------
    >>> with asmfw.Review([case], "checked") as review:
    ...     review.case(case.id).paint([case.seed], radius=3, erase=True)
    ...     review.decide(case.id, "accepted")
    ...     [(row["id"], row["decision"]) for row in review.worklist()]
    [('kidney_000', 'accepted')]
    """

    def __init__(
        self,
        source: Any,
        output: PathLike | None = None,
        *,
        model: Model | PathLike | None = None,
        structures: Any = None,
        value: str | int | None = None,
    ) -> None:
        sources = find_sources(source, output, model, structures, value)
        self.folder = Path(sources.folder.url)
        self.structures = sources.formats.structures
        """Empty if there is one, which has no name."""
        self._learner = Learner(sources.folder, sources.formats, sources.model)
        self._has_new_model = model is not None
        self._editors = WeakValueDictionary[str, Editor]()
        self._recent: list[Editor] = []
        self._using = threading.Lock()
        self._descriptions = read_record(sources.folder, "descriptions")
        with ExitStack() as stack:
            stack.enter_context(locked(sources.folder))
            self._writer = Writer(sources, self._learner.measuring_model)
            self._renewer = Renewer(self._writer, self._learner, self._editors)
            self._kept, self._list = self._writer.kept, self._writer.worklist
            self._resume()
            self._writer.start()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def version(self) -> int:
        """Rises whenever the worklist may have changed."""
        return self._writer.version

    @property
    def problem(self) -> str:
        """Why the files could not be brought up to date, if the latest try failed."""
        return self._writer.problem

    @property
    def model(self) -> Model | None:
        """The one that was learned last, or else the one that was given."""
        return self._learner.model

    def worklist(
        self,
        *,
        status: str | None = None,
        structure: str | None = None,
        decision: str | None = None,
        search: str = "",
    ) -> list[Row]:
        """A row for each case and structure, with the likely worst first.

        Each has `id`, `structure`, `status`, `reason`, `quality`, `volume_ml`, `decision`, `note`
        and `look`, the least sure place in LPS mm. `search` is a part of the id.
        """
        reviewed = {id: it.reviewed for id, it in self._kept.items()}
        return self._list.rows(reviewed, status, structure, decision, search)

    def rows(self, id: str) -> list[Row]:
        """One case's rows of the worklist, in the structures' order."""
        reviewed = self._of(id).reviewed
        return [decided(it, reviewed) for it in self._list.by_id[id]]

    def case(self, id: str) -> Editor:
        """Open a case. What is done with the editor is kept."""
        kept = self._of(id)
        with kept.lock, about(f"case {id}"):
            if (editor := self._editors.get(id)) is None:
                if kept.case.image is None:
                    raise InputError("its scan is not known. Give `asmfw review COHORT -o DIR`.")
                with ThreadPoolExecutor(1) as pool:
                    checked = pool.submit(kept.require_its_scan)
                    editor = Editor(kept.case.read_image(), None, self.structures)
                    checked.result()
                self._renewer.start(id)
                editor.lock, editor.keep = kept.lock, partial(self._keep, id)
                editor.revision = time.time_ns() // 1000  # Above any that an earlier editor had.
                self._editors[id] = editor
                try:
                    kept.restore(editor)
                except BaseException:
                    del self._editors[id]
                    raise
                if not kept.reviewed.is_listed:
                    self._writer.changed(id, editor)
        with self._using:  # The one on the screen must outlast those that are opened ahead.
            others = [it for it in self._recent if it is not editor]
            self._recent = [editor, *others][:_OPEN_CASES]
        return editor

    def decide(self, id: str, decision: str, structure: str | None = None) -> None:
        """Make a case, or one of its structures, "accepted", "rejected" or "undecided".

        A later edit of a structure makes it undecided again.
        """
        if decision not in DECISIONS:
            raise InputError(
                f"there is no decision '{decision}'. {suggestion(decision, DECISIONS)}"
            )
        kept, names = self._of(id), self._names(structure)
        with kept.lock:
            needs_mask = decision == ACCEPTED or kept.reviewed.steps
            editor = self.case(id) if needs_mask else None
            is_empty = editor is not None and not editor.patch().array.any()
            if decision == ACCEPTED and is_empty and not kept.slot.load()[0].key:
                raise InputError(f"case {id}: it has no mask to accept. Draw one first.")
            decisions = {**kept.reviewed.decisions, **dict.fromkeys(names, decision)}
            kept.change(decisions={name: it for name, it in decisions.items() if it != UNDECIDED})
            self._writer.changed(id, editor)
            self._writer.write(id)

    def note(self, id: str, text: str, structure: str | None = None) -> None:
        """Keep a note on a case, or on one of its structures."""
        check_limit("letters in a note", len(text), _MAX_NOTE, "Shorten it.")
        kept, line = self._of(id), " ".join(text.encode(errors="replace").decode().split())
        with kept.lock:
            kept.change(
                notes={**kept.reviewed.notes, **dict.fromkeys(self._names(structure), line)}
            )
            self._writer.changed(id)

    def prepare(self, *, workers: Any = None, progress: Observer | None = None) -> None:
        """Give every case its first mask, from its label or the model, and find what to suggest.

        Without this, a case gets its mask when it is opened.
        """

        def work(run: Run) -> None:
            self._renewer.start_all(run)
            if self._has_new_model:
                self._renewer.renew_all(run)
            self._finish(run)

        run_once(work, _threads(workers), progress)

    def learn(
        self,
        recipe: RecipeSource | None = None,
        *,
        minutes: float | None = None,
        settings: Mapping[str, Any] | None = None,
        workers: Any = None,
        progress: Observer | None = None,
    ) -> Model:
        """Learn from the accepted masks, write learned.asm, and renew the undecided cases.

        The review's own model is updated. If it has none, or if any of `recipe`, `minutes` and
        `settings` is given, one is trained as by :func:`train`. A case that has an edit or a
        decision keeps its mask, and so does one whose label was given.
        """
        self.save()
        model = self._learner.learn(self._accepted(), recipe, minutes, settings, workers, progress)

        def work(run: Run) -> None:
            self._renewer.renew_all(run)
            self._finish(run)

        run_once(work, _threads(workers), progress)
        return model

    def suggested(self, count: int = 3) -> list[str]:
        """The ids of the cases whose labels would teach most. Empty before `prepare`."""
        rows = {id: self.rows(id) for id in self._kept if self._descriptions.get(id)}
        decisions = {id: {it["decision"] for it in own} for id, own in rows.items()}
        ids = [id for id in rows if decisions[id] == {UNDECIDED}][:_CANDIDATES]
        ids += [id for id in rows if ACCEPTED in decisions[id]][:_CANDIDATES]
        if not ids:
            return []
        chosen = suggestions.suggest(
            np.array([self._descriptions[id] for id in ids]),
            np.array([[it["volume_ml"] or 0.0 for it in rows[id]] for id in ids]),
            np.array([np.mean([_error(it) for it in rows[id]]) for id in ids]),
            [self._kept[id].case.subject for id in ids],
            np.array([ACCEPTED in decisions[id] for id in ids]),
            count,
        )
        return [ids[n] for n in chosen]

    def save(self) -> None:
        """Bring the masks, results.csv and accepted.csv up to date now."""
        self._writer.save()

    def close(self) -> None:
        """Write all that is due, and report.html. The folder is then free for other commands."""
        if not self._writer.closed.is_set():
            with self._stack:
                self._writer.close()

    def _of(self, id: str) -> KeptCase:
        if self._writer.closed.is_set():
            raise InputError("this review has been closed.")
        if id not in self._kept:
            raise InputError(f"there is no case '{id}' in this review.")
        return self._kept[id]

    def _names(self, structure: str | None) -> list[str]:
        names = [it.name for it in self.structures] or [""]
        if structure is not None and structure not in names:
            raise InputError(f"there is no structure '{structure}'. {suggestion(structure, names)}")
        return names if structure is None else [structure]

    def _resume(self) -> None:
        """Finish what a review that was killed had not written."""
        for id, kept in self._kept.items():
            if not kept.reviewed.is_listed:
                self._writer.changed(id)
                with suppress(InputError):  # It is told when the case is opened.
                    self.case(id)
                self._writer.write(id)

    def _keep(self, id: str, *step: Any) -> None:
        self._of(id).keep(*step)
        self._writer.changed(id, self._editors[id])

    def _accepted(self) -> list[Case]:
        """With their labels in memory, as an edit may replace a file during the training."""
        cases = []
        for kept in self._kept.values():
            with kept.lock, about(f"case {kept.case.id}"):
                if case := accepted_case(kept):
                    cases.append(replace(case, label=kept.saved_labels()))
        return cases

    def _finish(self, run: Run) -> None:
        self._list.sort()
        self.save()
        rows = self.worklist(decision=ACCEPTED)[::-1], self.worklist(decision=UNDECIDED)
        ids = [id for it in rows for id in _distinct(it)[:_CANDIDATES]]
        due = [id for id in dict.fromkeys(ids) if id not in self._descriptions]
        run.map("looking for scans to suggest")(self._describe, due)
        write_record(self._writer.place.folder, "descriptions", self._descriptions)
        self._writer.version += 1

    def _describe(self, id: str) -> None:
        case = self._kept[id].case
        with suppress(InputError):  # A scan that cannot be read is not suggested.
            self._descriptions[id] = suggestions.describe(case.read_image(), case.mirror)


def _distinct(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(it["id"] for it in rows))


def _error(row: Row) -> float:
    """The expected shortfall of the Dice. Without a prediction, the status gives a rough one."""
    if row["quality"] is not None:
        return 1 - row["quality"]
    return 0.1 if row["status"] == "ok" else 0.3


def _threads(workers: Any) -> int | None:
    """The work on the folder stays in this process, whatever trains the model."""
    return workers if isinstance(workers, int) else None

"""Giving cases a mask from their label or the model, without undoing a person's work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asmfw.batch.job import Row, blank_row
from asmfw.batch.summaries import Summaries
from asmfw.errors import InputError
from asmfw.parallel.failures import reason_for
from asmfw.parallel.run import Run
from asmfw.review.editor import Editor
from asmfw.review.first_masks import is_given, take_label
from asmfw.review.keeping import KeptCase
from asmfw.review.learning import Learner
from asmfw.review.writing import Writer


@dataclass(frozen=True, eq=False)
class Renewer:
    writer: Writer
    learner: Learner
    editors: Mapping[str, Editor]
    """Of the cases that are open."""

    def start(self, id: str) -> None:
        """Under the lock, as a person may open the case while `start_all` is at it."""
        with (kept := self.writer.kept[id]).lock:
            if self._is_blank(kept):
                self._renew(id, None if kept.case.label is None else partial(take_label, kept))

    def start_all(self, run: Run) -> None:
        ids = [id for id, it in self.writer.kept.items() if self._is_blank(it)]
        run.map("making the first masks")(self.start, ids)

    def renew_all(self, run: Run) -> None:
        typed = Summaries(self.writer.place).accepted({"decision", "review_note"})
        ids = [
            id
            for id, it in self.writer.kept.items()
            if not (it.reviewed.is_held or id in typed or it.case.image is None or is_given(it))
        ]
        run.map("renewing the undecided cases")(self._renew, ids)

    def _is_blank(self, kept: KeptCase) -> bool:
        """Whether it has nothing yet, and a label or a model could give it a mask."""
        if kept.case.label is None and not self.learner.has_model:
            return False
        mask = Path(self.writer.place.folder.url) / kept.mask_name
        is_used = kept.reviewed.is_held or mask.exists()
        return not (is_used or kept.slot.load()[0].key or kept.case.image is None)

    def _renew(self, id: str, make: Callable[[], Callable[[], Row] | None] | None = None) -> None:
        """The slow part holds no lock. What a person did meanwhile wins."""
        writer, kept = self.writer, self.writer.kept[id]
        try:
            commit = make() if make else self.learner.segment(kept)
            with kept.lock:
                if commit is None or kept.reviewed.is_held or writer.closed.is_set():
                    return
                writer.write(id)
                row = commit()
                if row["status"] == "failed":
                    raise InputError(row["message"])
                writer.failures.pop(id, None)
                if kept.reviewed.steps or kept.reviewed.digest:
                    kept.forget_steps()
                if editor := self.editors.get(id):
                    kept.restore(editor)
        except Exception as error:
            reason = reason_for(error).removeprefix(f"case {id}: ")
            writer.failures[id] = blank_row(id, "failed", reason)
        with kept.lock:
            writer.lines(id)
            writer.changed(id)

"""Keeping a review's masks and tables up to date with its edits, in the background."""

import threading
from collections.abc import Callable

from asmfw.batch.job import Row, blank_row
from asmfw.batch.reviewed import Reviewed
from asmfw.batch.summaries import Destination, Summaries
from asmfw.cohort.case import Case
from asmfw.errors import about
from asmfw.model.model import Model
from asmfw.parallel.failures import reason_for
from asmfw.review.accepted import write_accepted
from asmfw.review.editor import Editor
from asmfw.review.keeping import KeptCase, pending_row
from asmfw.review.sources import Sources
from asmfw.review.worklist import Worklist

_PAUSE_SECONDS = 0.5  # Before files are written, so that a run of edits is not held up.


class Writer:
    """A locked folder's cases and rows, and which of them have yet to be written."""

    def __init__(self, sources: Sources, measuring_model: Callable[[], Model | None]) -> None:
        self.place = Destination(sources.folder, sources.formats)
        self.version, self.problem = 0, ""
        self.closed = threading.Event()
        self._measuring_model = measuring_model
        self._unwritten: dict[str, Editor] = {}
        self._unlisted: dict[str, None] = {}
        self._saving, self._due = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._write_when_due, daemon=True)
        summaries = Summaries(self.place)
        sources.record()
        names = [it.name for it in sources.formats.structures]
        self.worklist, reviewed = Worklist(summaries.rows, names), Reviewed.every(sources.folder)
        new = [id for id in sources.listed if id not in self.worklist.by_id]
        self.kept = {
            id: KeptCase(
                *self.place[:2], sources.cases.get(id, Case(id)), reviewed.get(id, Reviewed())
            )
            for id in (*self.worklist.by_id, *new)
        }
        self.failures = {
            id: blank_row(id, "failed", own[0]["reason"])
            for id, own in self.worklist.by_id.items()
            if own and own[0]["status"] == "failed"
        }
        lacking = [id for id, own in self.worklist.by_id.items() if len(own) < len(names)]
        if new or lacking:
            lines = [line for id in (*lacking, *new) for line in self.lines(id)]
            summaries.amend(lines, {id: sources.cases[id] for id in new})
            self.worklist.sort()

    def start(self) -> None:
        self._try_to_save()
        self._thread.start()

    def close(self) -> None:
        """Write all that is due, and report.html."""
        self.closed.set()
        self._due.set()
        self._thread.join()
        self.save()
        Summaries(self.place).catch_up()

    def lines(self, id: str) -> list[Row]:
        """A case's rows as they now are. The worklist takes them too."""
        lines = self.kept[id].lines(self.failures.get(id) or pending_row(id))
        self.worklist.put(id, lines)
        return lines

    def changed(self, id: str, editor: Editor | None = None) -> None:
        """Its rows are due, and with `editor` its mask."""
        if editor is not None:
            self._unwritten[id] = editor
        self._unlisted[id] = None
        self.version += 1
        self._due.set()

    def write(self, id: str) -> None:
        """Its mask, if that is due."""
        with self.kept[id].lock, about(f"case {id}"):
            if editor := self._unwritten.get(id):
                self.kept[id].write(editor, self._measuring_model())
                self._unwritten.pop(id)

    def save(self) -> None:
        with self._saving:
            for id in list(self._unwritten):
                self.write(id)
            states = {id: self.kept[id].reviewed for id in list(self._unlisted)}
            if not states:
                return
            lines = []
            for id in states:
                with self.kept[id].lock:
                    del self._unlisted[id]
                    lines += self.lines(id)
            try:
                Summaries(self.place).amend(lines, {})
                self.version += 1
                write_accepted(self.place.folder, self.kept.values())
            except BaseException:
                self._unlisted |= dict.fromkeys(states)
                raise
            for id, state in states.items():
                with (kept := self.kept[id]).lock:
                    if kept.reviewed is state and id not in self._unwritten:
                        kept.change(is_listed=True)

    def _try_to_save(self) -> None:
        """The edits themselves are safe, so a file that cannot be written now stops no work."""
        try:
            self.save()
            self.problem = ""
        except Exception as error:
            self.problem = reason_for(error)

    def _write_when_due(self) -> None:
        while self._due.wait(5 * _PAUSE_SECONDS if self.problem else None) or self.problem:
            for _ in range(5):
                self._due.clear()
                if self.closed.wait(_PAUSE_SECONDS):
                    return
                if not self._due.is_set():
                    break
            self._try_to_save()

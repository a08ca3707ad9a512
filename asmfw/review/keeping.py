"""One case's edits, decisions and mask in the results folder.

An edit is kept by writing its step and then the case's `Reviewed`, which is quick. The mask's
file follows. Whatever a crash leaves, the automatic mask and the steps give the labels again.
"""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from asmfw.batch import outputs
from asmfw.batch.job import MEMBERS, Row, blank_row, picture_of, result_row, rows_by_structure
from asmfw.batch.measuring import as_result
from asmfw.batch.records import Record, Slot
from asmfw.batch.reviewed import ACCEPTED, Reviewed
from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io.folder import RECORDS, Folder
from asmfw.io.segments import segment_format
from asmfw.model.model import Model
from asmfw.review.editor import Editor
from asmfw.review.steps import Step

AUTOMATIC, CORRECTIONS = "automatic", "corrections"
_NO_FILE = "none"


def pending_row(id: str) -> Row:
    return blank_row(id, "pending", "it has no mask yet.")


class KeptCase:
    """Its `lock` is held for every call."""

    def __init__(
        self, folder: Folder, formats: outputs.Formats, case: Case, reviewed: Reviewed
    ) -> None:
        self.folder, self.formats, self.case, self.reviewed = folder, formats, case, reviewed
        self.slot, self.lock = Slot(folder, case.id), threading.RLock()
        self._steps = folder / RECORDS / "steps" / case.id

    @property
    def mask_name(self) -> str:
        """An earlier run may have written another format."""
        if Path(self.folder.url, wanted := self.formats.names(self.case.id)[0]).exists():
            return wanted
        files = [it for it in self.slot.load()[0].files if not outputs.is_mesh(it)]
        return wanted if wanted in files or not files else files[0]

    def change(self, **fields: Any) -> None:
        changed = replace(replace(self.reviewed, is_listed=False), **fields)
        if changed != self.reviewed:
            changed.save(self.folder, self.case.id)
            self.reviewed = changed

    def require_its_scan(self) -> None:
        if self.slot.load()[0].is_of_another_scan_than(Record.of_scan(self.case.id, self.case)):
            raise InputError("its id now names another scan than the one that its mask is of.")

    def restore(self, editor: Editor) -> None:
        """Give an editor the labels and the steps as they were left."""
        name, reviewed = self.mask_name, self.reviewed
        content = outputs.read(self.folder, name)
        is_ours = _digest(content) in reviewed.digest.split()
        if reviewed.steps and (is_ours or reviewed.position):
            steps = [self._step(n, editor) for n in range(reviewed.steps)]
            automatic = self._labels(self.folder / AUTOMATIC, name, editor.scan)
            editor.restart(automatic, steps, reviewed.position)
            if not is_ours and content is not None:  # Another program has changed the file.
                editor.replace(self._labels(self.folder, name, editor.scan))
            if not is_ours:
                self.change(digest=_digest(content))
        else:
            editor.restart(self._labels(self.folder, name, editor.scan))
            if reviewed.steps or (reviewed.digest and not is_ours):
                self.forget_steps()

    def forget_steps(self) -> None:
        """They, and any decision, were of a mask that is no longer there."""
        self.change(steps=0, position=0, digest="", automatic={}, decisions={})
        self._steps.clear()
        outputs.remove(self.folder / AUTOMATIC, self.mask_name)

    def keep(self, steps: Sequence[Step], position: int, step: Step) -> None:
        fields: dict[str, Any] = {}
        if not self.reviewed.steps:
            name = self.mask_name
            content = outputs.read(self.folder, name)
            _put(self.folder / AUTOMATIC, name, content)
            fields = {"automatic": asdict(self.slot.load()[0]), "digest": _digest(content)}
        if position > self.reviewed.position:
            if position == len(steps) < self.reviewed.steps:  # No step that was undone may follow.
                self.change(steps=position)
            self._steps.write(f"{position - 1}.step", step.to_bytes())
        decisions = self.reviewed.decisions
        decisions = {name: it for name, it in decisions.items() if name not in step.touched}
        self.change(steps=len(steps), position=position, decisions=decisions, **fields)

    def write(self, editor: Editor, model: Model | None) -> None:
        """Bring the mask's file and its record up to date."""
        name, id, steps = self.mask_name, self.case.id, editor.steps[: editor.position]
        record = Record(**self.reviewed.automatic) if editor.steps else self.slot.load()[0]
        content = outputs.read(self.folder, name)
        if editor.steps and _digest(content) not in self.reviewed.digest.split():
            self.restore(editor)
            return self.write(editor, model)
        if editor.steps and not steps:
            content = outputs.read(self.folder / AUTOMATIC, name)
        is_automatic = not steps and (
            _digest(content) in (record.files.get(name, _NO_FILE), *record.measured.split()[:1])
        )
        if is_automatic and not editor.steps:
            return self.change(digest=_digest(content))
        result = as_result(editor.labels, editor.scan, self.case, model, self.formats.structures)
        if steps:
            formats = replace(self.formats, mask=name.removeprefix(id), mesh="")
            content = formats.encode(id, result, self.case).get(name)
        if not is_automatic:
            own = record if record.key else replace(Record.of_scan(id, self.case), key="drawn")
            row = self._row(result_row(id, result, record.row.get("seconds")), record.row, steps)
            record = replace(own, row=row, measured=f"{_digest(content)} {own.scan}")
        if editor.steps:
            self.change(digest=f"{self.reviewed.digest} {_digest(content)}")
            _put(self.folder, name, content)
        if record.key:
            self.slot.save(record, picture_of(result))
        else:
            self.slot.forget()
        return self.change(digest=_digest(content))

    def saved_labels(self) -> Volume:
        """The block of the mask's file that is not empty."""
        name = self.mask_name
        scan = self.case.read_image() if segment_format(name) else None
        if (labels := self._labels(self.folder, name, scan)) is None:
            raise InputError("its mask was removed.")
        return labels.trimmed()

    def lines(self, otherwise: Row) -> list[Row]:
        """Its rows of results.csv. `otherwise` is the row of a case that has no result."""
        row = self.slot.load()[0].row or otherwise
        return [
            line | self.reviewed.cells(line.get("structure", ""))
            for line in rows_by_structure(row, self.formats.structures)
        ]

    def _row(self, fresh: Row, automatic: Row, steps: Sequence[Step]) -> Row:
        """A structure that no step has touched keeps its automatic row, with the verdict."""
        counts, id = Counter(name for it in steps for name in it.touched), self.case.id
        structures = self.formats.structures
        before = rows_by_structure(automatic or pending_row(id), structures)
        lines = []
        for old, new in zip(before, rows_by_structure(fresh, structures), strict=True):
            name = new.get("structure", "")
            if counts[name] or not steps:
                is_accepted = self.reviewed.decisions.get(name) == ACCEPTED
                status = "absent" if not new["volume_ml"] else "ok" if is_accepted else "review"
                message = f"it was {'corrected' if automatic else 'drawn'} by hand."
                old = new | {"status": status, "message": message, CORRECTIONS: counts[name]}
            lines.append(old)
        if not structures:
            return lines[0]
        status = "review" if any(it["status"] == "review" for it in lines) else "ok"
        return fresh | {"status": status, "message": "", "own_message": "", MEMBERS: lines}

    def _step(self, number: int, editor: Editor) -> Step:
        try:
            return Step.from_bytes(self._steps.read(f"{number}.step") or b"", editor.scan.grid)
        except Exception as error:
            raise InputError(
                f"its edits in {self._steps} are damaged. To go on from its mask as it is, remove "
                f"{self.folder}/{RECORDS}/review/{self.case.id}.json."
            ) from error

    def _labels(self, folder: Folder, name: str, scan: Volume | None) -> Volume | None:
        if (content := outputs.read(folder, name)) is None:
            return None
        return outputs.read_labels(folder, name, content, scan, self.formats.structures)


def _digest(content: outputs.Content | None) -> str:
    return _NO_FILE if content is None else outputs.digest(content)


def _put(folder: Folder, name: str, content: outputs.Content | None) -> None:
    if content is None:
        outputs.remove(folder, name)
    else:
        outputs.write(folder, name, content)

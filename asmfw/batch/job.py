"""What a worker does with one row: all of the reading and writing, and the picture."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from asmfw.batch import outputs
from asmfw.batch.measuring import as_result
from asmfw.batch.records import Record, Slot, alike
from asmfw.batch.reviewed import Reviewed, held_error
from asmfw.batch.sides import SIDES, require_search, segment_sides
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure
from asmfw.fingerprint import fingerprint
from asmfw.io.digests import digest_of
from asmfw.io.folder import Folder
from asmfw.io.ownership import refusal
from asmfw.model.model import CompositeModel, Model
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.failures import reason_for

Row = dict[str, Any]
COLUMNS = ("id", "status", "volume_ml", "seconds", "message")
MEMBERS, _MESHLESS, _IS_CHANGED = "structures", "without_mesh", "is_changed"
_NO_MESH = "It has no mesh, as the model's landmarks do not fit it."


@dataclass(frozen=True)
class AnotherScan:
    """The output holds another scan's result under a case's id."""

    path: str


@dataclass(frozen=True)
class SegmentJob:
    model: Model
    model_key: str
    folder: Folder
    formats: outputs.Formats
    both_sides: bool
    overwrite: bool
    label_digests: frozenset[str]
    accepted: frozenset[str] = frozenset()
    """The ids of the results that a reviewer has accepted."""

    @classmethod
    def of(
        cls,
        model: Model,
        folder: Folder,
        formats: outputs.Formats,
        *,
        both_sides: bool,
        overwrite: bool,
        **fields: Any,
    ) -> "SegmentJob":
        model.require_appearance()
        if both_sides:
            require_search(model)
        # The table beside a model may change or be left behind, and no result depends on it.
        training = [case for it in model.members.values() for case in it.training]
        learned: list[Any] = [replace(it, training=()) for it in model.members.values()]
        if isinstance(model, CompositeModel):
            learned.append(replace(model.contents, members={}))
            formats = replace(formats, structures=model.structures)
        cases = [(case.shape, case.mirror) for case in training]
        key = fingerprint([metadata.version("asmfw"), *learned, cases])
        labels = frozenset(case.label_digest for case in training)
        return cls(model, key, folder, formats, both_sides, overwrite, labels, **fields)

    def __call__(self, case: Case) -> list[Row]:
        try:
            return self._rows(case)
        except Exception as error:
            return self.fail(case, reason_for(error))

    def check(self, case: Case) -> list[Row] | list[Row | None] | AnotherScan:
        """The case's rows, with None for each that needs segmenting. No mask is touched."""
        try:
            news = [(slot, self.record(slot, case)) for slot in self.slots(case)]
            for slot, new in news:
                record = slot.load()[0]
                if record.is_of_another_scan_than(new) and (present := self._present(slot, record)):
                    if self.overwrite and Reviewed.load(self.folder, slot.id).is_held:
                        raise held_error("its id now names another scan")
                    return AnotherScan(str(self.folder / min(present)))
            return [self._kept(slot, case, new) for slot, new in news]
        except Exception as error:
            return self.fail(case, reason_for(error))

    def earlier(self, id: str) -> Row | None:
        """The row of a result as it stands, whatever its scan. None if it is no longer there."""
        try:
            return self._kept(self._slot(id), Case(id), None)
        except Exception as error:
            return blank_row(id, "failed", reason_for(error))

    def fail(self, case: Case, reason: str) -> list[Row]:
        reason = reason.removeprefix(f"case {case.id}: ")
        return [self._failed(slot, reason) for slot in self.slots(case)]

    def ids(self, case: Case) -> list[str]:
        return [f"{case.id}_{side}" for side in SIDES] if self.both_sides else [case.id]

    def slots(self, case: Case) -> list[Slot]:
        return list(map(self._slot, self.ids(case)))

    def record(self, slot: Slot, case: Case) -> Record:
        """What identifies a new result."""
        return replace(
            Record.of_scan(slot.id, case),
            key=digest_of(self.model_key, case.input_key(), self.both_sides),
            model=digest_of(self.model_key, case.mirror),
            mirror=SIDES[slot.id.rpartition("_")[2]] if self.both_sides else case.mirror,
        )

    def results(self, case: Case) -> list[Segmentation]:
        if self.both_sides:
            return [*segment_sides(self.model, case.read_image(), case.read_prompt()).values()]
        return [self.model.segment_case(case)]

    def _slot(self, id: str) -> Slot:
        return Slot(self.folder, id, self.label_digests, self.overwrite)

    def _rows(self, case: Case) -> list[Row]:
        start = time.perf_counter()
        self.formats.check(case)
        slots = self.slots(case)
        records = [self.record(slot, case) for slot in slots]
        rows = [self._kept(slot, case, new) for slot, new in zip(slots, records, strict=True)]
        if all(rows):
            return list(filter(None, rows))
        results = self.results(case)
        seconds = (time.perf_counter() - start) / len(slots)
        return [
            row or self.commit(slot, case, new, result, seconds)
            for slot, new, row, result in zip(slots, records, rows, results, strict=True)
        ]

    def commit(
        self, slot: Slot, case: Case, new: Record, result: Segmentation, seconds: float
    ) -> Row:
        start = time.perf_counter()
        try:
            files, picture = self.formats.encode(slot.id, result, case), picture_of(result)
            row = result_row(slot.id, result, round(seconds + time.perf_counter() - start, 3))
            if result.members and self.formats.mesh:
                names = self.formats.names(slot.id)[1:]
                row[_MESHLESS] = [name for name in names if name not in files]
                for name, own in zip(names, row[MEMBERS], strict=True):
                    if own["volume_ml"] and name not in files:
                        own["message"] = f"{own['message']} {_NO_MESH}".strip()
            slot.commit(slot.prepare(replace(new, row=row), result, files), files, picture)
            return row
        except Exception as error:
            return self._failed(slot, reason_for(error))

    def _failed(self, slot: Slot, reason: str) -> Row:
        if (earlier := self.earlier(slot.id)) and earlier["volume_ml"] is not None:
            note = "The mask and the measures are from an earlier run."
            return earlier | {"status": "failed", "message": f"{reason} {note}"}
        return blank_row(slot.id, "failed", reason)

    def _present(self, slot: Slot, record: Record) -> dict[str, outputs.Content]:
        """With any mask that a person drew where we had found nothing."""
        drawn = self.formats.names(slot.id)[:1] if record.key and not record.files else []
        return slot.present(record, drawn)

    def _kept(self, slot: Slot, case: Case, new: Record | None) -> Row | None:
        """The row of the files that are there, unless the result `new` is to replace them."""
        record = slot.load()[0]
        present = self._present(slot, record)
        is_current = new is None or new.key == record.key
        mask = next((name for name in present if not outputs.is_mesh(name)), None)
        if is_held := Reviewed.load(self.folder, slot.id).is_held:
            if new and record.is_of_another_scan_than(new):
                raise held_error("its id now names another scan")
            if mask is None and record.row.get("volume_ml"):
                raise held_error("its mask was removed. Open the case in `asmfw review`")
            is_measured = mask is None or record.measured.startswith(outputs.digest(present[mask]))
            if record.row and is_measured and (new is None or new.scan == record.scan):
                return record.row
        if mask is None or (new and record.is_of_another_scan_than(new)):
            return record.row if is_current and record.row.get("status") == "absent" else None

        edited = [name for name, content in present.items() if not record.owns(name, content)]
        mask = next((name for name in edited if not outputs.is_mesh(name)), mask)
        whole = {
            name for name, it in present.items() if outputs.digest(it) == record.files.get(name)
        }
        if mask not in (*whole, *edited):  # A crash came before it was written, or cut it short.
            return None
        if is_current and whole == present.keys() and not record.measured:
            wanted, *meshes = self.formats.names(slot.id)
            meshes = [it for it in meshes if it not in record.row.get(_MESHLESS, ())]
            return record.row if new is None or whole >= {wanted, *meshes} else None

        label = next((name for name, it in present.items() if slot.is_label(name, it)), None)
        may_replace = bool(new and self.overwrite and not is_held)
        if edited and (label or not may_replace):
            note = f"{' and '.join(edited)} has been changed since it was written, and is kept."
        elif label:
            note = f"{label} is a training label, and is kept."
        elif is_held:
            note = ""
        elif new is None or (slot.id in self.accepted and not may_replace):
            note = f"{mask} has been accepted, and is kept." if new else ""
        else:
            return None
        if new and (wanted := self.formats.names(slot.id)[0]) not in present:
            note += f" So {wanted} was not written."
        row = record.row
        has_other_scan = new is not None and new.scan != record.scan
        if mask in edited or record.measured or has_other_scan:
            row = self._measured(slot, case, new, mask, present[mask])
        if has_other_scan and record.scan:
            note += " Its scan has changed since."
        if edited or (has_other_scan and record.scan):
            row = row | {"status": "review"} | ({_IS_CHANGED: True} if MEMBERS in row else {})
        return row | {"message": f"{row['message']} {note}".strip()}

    def _measured(
        self, slot: Slot, case: Case, new: Record | None, name: str, content: outputs.Content
    ) -> Row:
        """The row of a mask as it now is. The record gets it, and the picture."""
        record, digest = slot.load()[0], outputs.digest(content)
        measured = f"{digest} {new.scan if new else ''}"
        if record.measured.startswith(measured):
            return record.row
        scan = None if new is None else case.read_image()
        mask = outputs.read_labels(self.folder, name, content, scan, self.formats.structures)
        if new is not None and scan is not None:
            if new.scan != record.scan and not alike(mask.grid, scan.grid):
                raise refusal(self.folder / name, "it does not lie on this scan")
            record = record if record.scan else replace(record, scan=new.scan, origin=new.origin)
        result = as_result(mask, scan, case, self.model, self.formats.structures)
        row = record.row
        if record.is_corrected or digest != record.files.get(name):
            row = result_row(slot.id, result, record.row.get("seconds"))
        slot.save(replace(record, row=row, measured=measured), picture_of(result))
        return row


def blank_row(id: str, status: str, message: str) -> Row:
    return dict.fromkeys(COLUMNS) | {"id": id, "status": status, "message": message}


def rows_by_structure(row: Row, structures: Sequence[Structure]) -> list[Row]:
    """A result's rows of results.csv. What befell its file is said in each."""
    members = row.get(MEMBERS) or [
        blank_row(row["id"], "absent", "") | {"structure": it.name} for it in structures
    ]
    note, status = row["message"].removeprefix(row.get("own_message", "")), row["status"]
    common = {"status": status} if status in ("failed", "pending") or _IS_CHANGED in row else {}
    return [
        {"id": row["id"], "structure": own["structure"]}
        | own
        | common
        | {"message": f"{own['message']} {note.strip()}".strip()}
        for own in members
    ] or [row]


def result_row(id: str, result: Segmentation, seconds: float | None) -> Row:
    measures = {name: float(f"{value:.7g}") for name, value in result.measures.items()}
    row = blank_row(id, result.status, result.message) | measures | {"seconds": seconds}
    if result.verdict and result.verdict.place is not None:
        row |= {
            f"look_{it}": round(float(at), 1)
            for it, at in zip("xyz", result.verdict.place, strict=True)
        }
    if result.members:
        own = [
            result_row(id, own, seconds) | {"structure": it.name}
            for it, own in result.members.items()
        ]
        row |= {MEMBERS: own, "own_message": result.message}
    return row


def picture_of(result: Segmentation) -> bytes:
    """With several structures, a line of hex digits for each."""
    from asmfw.report.pictures import case_picture

    if result.members:
        return "\n".join(picture_of(it).hex() for it in result.members.values()).encode()
    return picture.to_bytes() if (picture := case_picture(result)) else b""

"""What a worker does with one row: all of the reading and writing, and the picture."""

import time
from dataclasses import dataclass
from typing import Any

from asmfw.batch import outputs
from asmfw.batch.records import Slot
from asmfw.batch.sides import SIDES, segment_sides
from asmfw.cohort.case import Case
from asmfw.io.digests import digest_of
from asmfw.io.folder import Folder
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.failures import reason_for

Row = dict[str, Any]


@dataclass(frozen=True)
class SegmentJob:
    model: Model
    model_key: str
    folder: Folder
    mask_suffix: str
    mesh_suffix: str
    """Empty if no meshes are wanted."""
    both_sides: bool

    def __call__(self, case: Case) -> list[Row]:
        try:
            return self._rows(case)
        except Exception as error:
            return self.fail(case, reason_for(error))

    def slots(self, case: Case) -> list[Slot]:
        ids = [f"{case.id}_{side}" for side in SIDES] if self.both_sides else [case.id]
        return [Slot(self.folder, name) for name in ids]

    def names(self, slot: Slot) -> list[str]:
        return [slot.id + suffix for suffix in (self.mask_suffix, self.mesh_suffix) if suffix]

    def fail(self, case: Case, reason: str) -> list[Row]:
        return [
            _failed(slot, reason.removeprefix(f"case {case.id}: ")) for slot in self.slots(case)
        ]

    def _rows(self, case: Case) -> list[Row]:
        start = time.perf_counter()
        key = digest_of(self.model_key, case.input_key(), self.both_sides)
        slots = self.slots(case)
        rows = [slot.finished(key, self.names(slot)) for slot in slots]
        if all(rows):
            return list(filter(None, rows))
        if self.both_sides:
            results = [*segment_sides(self.model, case.read_image(), case.read_prompt()).values()]
        else:
            results = [self.model.segment_case(case)]
        seconds = (time.perf_counter() - start) / len(slots)
        return [
            row or self._keep(slot, key, result, seconds)
            for slot, row, result in zip(slots, rows, results, strict=True)
        ]

    def _keep(self, slot: Slot, key: str, result: Segmentation, seconds: float) -> Row:
        from asmfw.report.pictures import case_picture

        start = time.perf_counter()
        try:
            names = [] if result.status == "absent" else self.names(slot)
            files = {name: outputs.content_of(result, name) for name in names}
            picture = case_picture(result)
            row = _row(slot, result.status, result.message)
            row |= {name: float(f"{value:.7g}") for name, value in result.measures.items()}
            row["seconds"] = round(seconds + time.perf_counter() - start, 3)
            return slot.commit(key, row, files, picture.to_bytes() if picture else b"")
        except Exception as error:
            return _failed(slot, reason_for(error))


def _row(slot: Slot, status: str, message: str) -> Row:
    return {"id": slot.id, "status": status, "volume_ml": None, "seconds": None, "message": message}


def _failed(slot: Slot, reason: str) -> Row:
    try:
        slot.withdraw()
    except Exception as error:
        reason += f" An earlier mask may remain: {reason_for(error)}"
    return _row(slot, "failed", reason)

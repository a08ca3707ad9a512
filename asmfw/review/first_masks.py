"""A cohort's own label, as the mask that its review starts from."""

from collections.abc import Callable
from dataclasses import replace

from asmfw.batch.job import Row, picture_of, result_row
from asmfw.batch.measuring import as_result
from asmfw.batch.records import Record
from asmfw.cohort.structures import Structure, read_masks, with_own_value
from asmfw.geometry.overlap import painted, values_on
from asmfw.review.keeping import KeptCase

_GIVEN = "given"


def is_given(kept: KeptCase) -> bool:
    """Such a mask is someone's work, which no model's result replaces."""
    return kept.case.label is not None and kept.slot.load()[0].key in ("", _GIVEN)


def take_label(kept: KeptCase) -> Callable[[], Row] | None:
    """What puts a copy of the label in place. The label's own file is never written."""
    case, named, scan = kept.case, kept.formats.structures, kept.case.read_image()
    structures = named or [Structure("structure")]
    masks = dict(zip(structures, read_masks(case, structures)[0], strict=True))
    labels = painted(
        {it.values[0]: masks[it].mask_on(scan.grid).trimmed() for it in with_own_value(structures)}
    )
    result = as_result(values_on(labels, scan.grid), scan, case, None, named)
    result = replace(result, status="absent" if result.patch is None else "ok")
    files = kept.formats.encode(case.id, result, case)
    record = replace(
        Record.of_scan(case.id, case), key=_GIVEN, row=result_row(case.id, result, None)
    )

    def commit() -> Row:
        kept.slot.commit(kept.slot.prepare(record, result, files), files, picture_of(result))
        return record.row

    return commit

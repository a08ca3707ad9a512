"""The folder that `segment` wrote, read as a cohort whose labels are its masks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from asmfw.batch.job import COLUMNS, Row, rows_by_structure
from asmfw.batch.records import Record, Slot
from asmfw.batch.sides import SIDES
from asmfw.batch.summaries import RESULTS
from asmfw.cohort.case import Case
from asmfw.cohort.catalogue import MASK_SUFFIX
from asmfw.cohort.cohort import Cohort
from asmfw.cohort.structures import Structure
from asmfw.errors import InputError
from asmfw.io.folder import RECORDS, Folder, is_url
from asmfw.io.label_names import STRUCTURES
from asmfw.io.ownership import read_record, write_record
from asmfw.io.results_table import ResultsTable
from asmfw.io.segments import SEGMENT_SUFFIXES
from asmfw.io.sources import is_path
from asmfw.io.stored_volumes import StoredVolume

SEGMENT_STATUS = "segment_status"
_SUFFIXES = (".nii.gz", *SEGMENT_SUFFIXES.values(), MASK_SUFFIX)


def record_structures(folder: Folder, structures: Sequence[Structure]) -> None:
    """A label map does not say what its values are."""
    if structures:
        write_record(folder, STRUCTURES, {it.name: it.values for it in structures})


def is_segmented(source: Any) -> bool:
    if not is_path(source) or not (is_url(source) or Path(source).is_dir()):
        return False
    return None not in Folder.at(source).read_all([RESULTS, f"{RECORDS}/README"])


def segmented_cases(place: Any, scans: Cohort | None) -> tuple[Cohort, list[Structure]]:
    """Its cases, and its structures if they have names. A case without a mask has no label.

    The covariates are those of results.csv, with its status as ``segment_status``. The folder
    names no scans, so they come from the cohort that was segmented.
    """
    folder = Folder.at(place)
    values = read_record(folder, STRUCTURES)
    structures = [Structure(name, tuple(it), "+".join(map(str, it))) for name, it in values.items()]
    rows: dict[str, Row] = {}
    for row in ResultsTable(folder, RESULTS, "segment", COLUMNS).rows():
        # Of several structures, the most doubtful speaks for the case.
        if row["id"] not in rows or row["status"] == "review":
            rows[row["id"]] = row
    records = {id: Slot(folder, id).load()[0] for id in rows}
    lines = (line for it in records.values() if it.row for line in rows_by_structure(it.row, ()))
    own = {*COLUMNS, "subject", *(name for line in lines for name in line)}
    if "structure" in own and not structures:
        raise InputError(f"{folder}: its structures are not recorded. Run `asmfw segment` again.")
    sources = {f"{it.id}_{side}": it for it in scans or () for side in SIDES}
    sources |= {it.id: it for it in scans or ()}
    cases = []
    for id, row in rows.items():
        if row["status"] not in ("ok", "review", "absent", "failed", "pending", "accepted"):
            continue  # A person's own row.
        known = sources.get(id, Case(id))
        covariates = {name: cell for name, cell in row.items() if name not in own}
        case = Case(
            id,
            known.image,
            _mask(folder, id, [*records[id].files]),
            series=known.series,
            mirror=known.mirror if id in sources and known.id == id else _mirror(id, records[id]),
            subject=row.get("subject", ""),
            covariates={SEGMENT_STATUS: row["status"]} | covariates | dict(known.covariates),
        )
        cases.append(replace(case, subject=known.subject) if id in sources else case)
    if scans is not None and not any(it.image is not None for it in cases):
        raise InputError(f"none of the scans has the id of a result in {folder}.")
    return Cohort(cases, manifest=None if is_url(place) else Path(place, RESULTS)), structures


def _mirror(id: str, record: Record) -> bool:
    return SIDES.get(id.rpartition("_")[2], False) if record.mirror is None else record.mirror


def _mask(folder: Folder, id: str, recorded: Sequence[str]) -> Path | StoredVolume | None:
    names = sorted((id + suffix for suffix in _SUFFIXES), key=lambda it: it not in recorded)
    for name in names:
        if name.endswith(MASK_SUFFIX):
            if (folder / name).exists():
                return StoredVolume(folder, name, "")
        elif not is_url(folder.url) and Path(folder.url, name).is_file():
            return Path(folder.url, name)
    return None

"""Segmenting a cohort into a folder or a store."""

from collections.abc import Container, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from asmfw import io
from asmfw.batch.job import Row, SegmentJob
from asmfw.batch.records import RECORDS, Slot
from asmfw.batch.sides import SIDES, require_search
from asmfw.cohort import catalogue
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.fingerprint import fingerprint
from asmfw.io.folder import Folder
from asmfw.io.sources import PathLike, is_store, suffix_of
from asmfw.model.model import Model
from asmfw.parallel.executor import KILLED
from asmfw.parallel.run import Observer, Run, run_once
from asmfw.report.drawing import Picture

RESULTS, REPORT, MESHES = "results.csv", "report.html", "meshes.csv"


def segment_cohort(
    model: Model | PathLike,
    cohort: Any,
    output: PathLike,
    *,
    mesh: Literal["ply", "stl", "vtk"] | None = None,
    sides: Literal["both"] | None = None,
    workers: Any = None,
    progress: Observer | None = None,
) -> list[Row]:
    """Write a mask for each case, results.csv and report.html. Returns the rows of results.csv.

    `output` is a folder, a store or a URL of either. A bad case gets the status "failed" and
    stops nothing. Results already there are kept if their scan, prompt and model are unchanged.
    `workers` is a number of threads, or a ``distributed.Client``.
    """
    if sides not in (None, "both"):
        raise InputError(f"sides is {sides!r}. Give 'both', or leave it out.")
    if suffix_of(output) in (".nii.gz", ".nii", ".nrrd", ".mha", ".csv"):
        raise InputError(f"{output}: a cohort's results go in a folder. Name one.")
    mask_suffix = catalogue.MASK_SUFFIX if is_store(output) else ".nii.gz"
    mesh_suffix = "" if mesh is None else f".{mesh}"
    if mesh_suffix:
        io.check_mesh_path(f"mesh{mesh_suffix}")
    cases = Cohort.open(cohort, needs=("image",), check_files=False)
    inputs = cases.files()
    if not isinstance(model, Model):
        inputs.append(Path(model))
        model = Model.load(model)
    model.require_appearance()
    if sides:
        require_search(model)
    folder = results_folder(output)
    key = fingerprint([metadata.version("asmfw"), model])
    job = SegmentJob(model, key, folder, mask_suffix, mesh_suffix, both_sides=sides == "both")
    names = [name for case in cases for slot in job.slots(case) for name in job.names(slot)]
    folder.check_writable([*names, *_summaries(job)], inputs)
    if is_store(output):
        catalogue.create(Folder.at(output), catalogue.MASKS)
    # This also makes the folder, which every worker must be able to see.
    folder.write(f"{RECORDS}/README", b"These records let `asmfw segment` resume.\n")
    return run_once(partial(_segment_all, job, cases), workers, progress)


def results_folder(output: PathLike) -> Folder:
    return Folder.at(output) / catalogue.MASKS if is_store(output) else Folder.at(output)


def _segment_all(job: SegmentJob, cases: Cohort, run: Run) -> list[Row]:
    from asmfw.report.cohort import write_cohort_report

    # If this run is stopped, they would describe other masks.
    for name in _summaries(job):
        job.folder.remove(name)
    results = run.map("segmenting", if_killed=partial(job.fail, reason=KILLED))(job, cases)
    by_case = list(zip(cases, results, strict=True))

    columns = dict.fromkeys(name for rows in results for row in rows for name in row)
    table = [columns | row | _covariates(case, columns) for case, rows in by_case for row in rows]
    run.report("writing the report", 0, 1)
    job.folder.write_table(RESULTS, table)
    if job.mesh_suffix:
        meshes = [mesh for case, rows in by_case for mesh in _meshes(job, case, rows)]
        job.folder.write_table(MESHES, meshes)
    pictures = (_picture(job.folder, row) for row in table)
    job.folder.write_with(REPORT, lambda path: write_cohort_report(path, table, pictures))
    return table


def _summaries(job: SegmentJob) -> list[str]:
    """The files that describe the whole cohort."""
    return [RESULTS, REPORT, MESHES] if job.mesh_suffix else [RESULTS, REPORT]


def _meshes(job: SegmentJob, case: Case, rows: list[Row]) -> Iterator[Row]:
    """A case's rows in the manifest of meshes, which `asmfw import` reads."""
    for row, mirror in zip(rows, SIDES.values() if job.both_sides else [case.mirror], strict=True):
        if row["status"] in ("ok", "review"):
            known = {"id": row["id"], "label": row["id"] + job.mesh_suffix}
            yield known | {"subject": case.subject, "mirror": mirror} | dict(case.covariates)


def _covariates(case: Case, taken: Container[str]) -> Row:
    return {
        f"manifest_{name}" if name in taken else name: value
        for name, value in case.covariates.items()
    }


def _picture(folder: Folder, row: Row) -> Picture | None:
    content = b"" if row["status"] == "failed" else Slot(folder, row["id"]).picture()
    return Picture.from_bytes(content) if content else None

"""Segmenting a cohort into a folder or a store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from asmfw import io
from asmfw.batch.job import Row, SegmentJob
from asmfw.batch.records import RECORDS, Slot
from asmfw.batch.sides import SIDES, require_search
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.io.sources import PathLike, suffix_of
from asmfw.model.model import Model
from asmfw.parallel.executor import KILLED
from asmfw.pipeline.filter import Filter, Observer, Run
from asmfw.pipeline.fingerprint import fingerprint
from asmfw.store import catalogue
from asmfw.store.folder import Folder, is_store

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
    suffixes = [catalogue.MASK_SUFFIX if is_store(output) else ".nii.gz"]
    if mesh is not None:
        io.check_mesh_path(f"mesh.{mesh}")
        suffixes.append(f".{mesh}")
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
    job = SegmentJob(model, key, folder, tuple(suffixes), sides == "both")
    names = [name for case in cases for slot in job.slots(case) for name in job.names(slot)]
    folder.check_writable([*names, *_tables(job), REPORT], inputs)
    if is_store(output):
        catalogue.create(Folder.at(output), catalogue.MASKS)
    # This also makes the folder, which every worker must be able to see.
    folder.write(f"{RECORDS}/README", b"These records let `asmfw segment` resume.\n")
    return _SegmentCohort(job, cases).observe(progress).update(workers)


def results_folder(output: PathLike) -> Folder:
    return Folder.at(output) / catalogue.MASKS if is_store(output) else Folder.at(output)


@dataclass(eq=False)
class _SegmentCohort(Filter[list[Row]]):
    job: SegmentJob
    cases: Cohort

    def identity(self, run: Run) -> Any:
        return None  # It runs once. What is stale is decided case by case, by the workers.

    def generate(self, run: Run) -> list[Row]:
        from asmfw.report.cohort import write_cohort_report

        job, cases = self.job, self.cases
        results: dict[int, list[Row]] = {}

        def done(index: int, rows: list[Row]) -> None:
            results[index] = rows
            run.report("segmenting", len(results), len(cases))

        # If this run is stopped, they would describe other masks.
        for name in (*_tables(job), REPORT):
            job.folder.remove(name)
        run.report("segmenting", 0, len(cases))
        run.executor.run(job, cases, done, lambda n: done(n, job.fail(cases[n], KILLED)))

        columns = dict.fromkeys(name for n in sorted(results) for it in results[n] for name in it)
        rows = [
            columns | row | {_free(name, columns): it for name, it in case.covariates.items()}
            for index, case in enumerate(cases)
            for row in results[index]
        ]
        run.report("writing the report", 0, 1)
        job.folder.write_table(RESULTS, rows)
        if MESHES in _tables(job):
            meshes = [it for n, case in enumerate(cases) for it in _meshes(job, case, results[n])]
            job.folder.write_table(MESHES, meshes)
        pictures = _Pictures(job.folder, rows)
        job.folder.write_with(REPORT, lambda path: write_cohort_report(path, rows, pictures))
        return rows


def _tables(job: SegmentJob) -> list[str]:
    return [RESULTS, MESHES] if job.suffixes[1:] else [RESULTS]


def _meshes(job: SegmentJob, case: Case, rows: list[Row]) -> Iterator[Row]:
    """A case's rows in the manifest of meshes, which `asmfw import` reads."""
    for row, mirror in zip(rows, SIDES.values() if job.both_sides else [case.mirror], strict=True):
        if row["status"] in ("ok", "review"):
            known = {"id": row["id"], "label": row["id"] + job.suffixes[1]}
            yield known | {"subject": case.subject, "mirror": mirror} | dict(case.covariates)


def _free(covariate: str, taken: dict[str, None]) -> str:
    return f"manifest_{covariate}" if covariate in taken else covariate


@dataclass(frozen=True)
class _Pictures(Sequence[Any]):
    """Each is read only when the report asks for it."""

    folder: Folder
    rows: Sequence[Row]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        from asmfw.report.pictures import Picture

        row = self.rows[index]
        content = row["status"] != "failed" and Slot(self.folder, row["id"]).picture()
        return Picture.from_bytes(content) if content else None

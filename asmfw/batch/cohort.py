"""Segmenting a cohort into a folder or a store."""

from collections.abc import Callable, Container
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from asmfw.batch.job import AnotherScan, Row, SegmentJob
from asmfw.batch.outputs import Formats
from asmfw.batch.records import OTHER_SCAN, mark_labels, recorded_ids
from asmfw.batch.reviewed import remember
from asmfw.batch.segmented import record_structures
from asmfw.batch.summaries import REPORT, RESULTS, Summaries, mesh_table
from asmfw.cohort import catalogue
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.io.folder import RECORDS, Folder
from asmfw.io.locks import locked
from asmfw.io.ownership import refusal
from asmfw.io.segments import SegmentFormat
from asmfw.io.sources import PathLike, as_path, is_store
from asmfw.model.model import Model
from asmfw.parallel.executor import KILLED
from asmfw.parallel.run import Observer, Run, run_once


def segment_cohort(
    model: Model | PathLike,
    cohort: Any,
    output: PathLike,
    *,
    format: SegmentFormat | None = None,
    mesh: Literal["ply", "stl", "vtk"] | None = None,
    sides: Literal["both"] | None = None,
    overwrite: bool = False,
    workers: Any = None,
    progress: Observer | None = None,
) -> list[Row]:
    """Write a mask for each case, results.csv and report.html.

    A bad case gets the status "failed" and stops nothing. Results that are already there are
    kept if their scan, prompt and model are unchanged, or if someone has corrected them.

    Parameters
    ----------
    model : Model or path
    cohort : path or sequence of Case
        A manifest, a folder, a store or a list of cases.
    output : path or URL
        A folder or a store.
    format : {"seg", "rtstruct", "seg.nrrd"}, optional
        Write each mask as DICOM SEG, RTSTRUCT or Slicer's segmentation, instead of NIfTI.
    mesh : {"ply", "stl", "vtk"}, optional
        Also write each surface, in this format.
    sides : {"both"}, optional
        Find the left and the right organ in each scan.
    overwrite : bool
        Also replace files that were edited, or are not these cases'. Never a training label.
    workers : int or distributed.Client, optional
        A number of threads, or a cluster.
    progress : callable, optional
        Is told of each step.

    Returns
    -------
    list of dict
        This cohort's rows of results.csv: one for each case, or each case and structure.

    Examples
    --------
    >>> [(row["id"], row["status"]) for row in asmfw.segment_cohort(model, [case], "results")]
    [('kidney_000', 'ok')]
    """
    if sides not in (None, "both"):
        raise InputError(f"sides is {sides!r}. Give 'both', or leave it out.")
    formats = Formats.of(output, format, mesh)
    cases = Cohort.open(cohort, needs=("image",), check_files=False)
    make = partial(SegmentJob.of, both_sides=bool(sides), overwrite=overwrite)
    labels = mark_labels(cases)  # These may be our masks, which are then kept.
    return fill_folder(make, model, cases, output, formats, labels, workers, progress)


def fill_folder(
    make_job: Callable[[Model, Folder, Formats], SegmentJob],
    model: Model | PathLike,
    cases: Cohort,
    output: PathLike,
    formats: Formats,
    labels: Container[Path],
    workers: Any,
    progress: Observer | None,
) -> list[Row]:
    """Of the cases' files, only these `labels` may lie where a result goes."""
    inputs, given = cases.files(), model
    if not isinstance(model, Model):
        inputs.append(as_path(model))
        formats = replace(formats, structure=Path(model).stem)
        model = Model.load(model)
    folder = results_folder(output)
    job = make_job(model, folder, formats)
    names = [name for case in cases for id in job.ids(case) for name in job.formats.names(id)]
    names += [RESULTS, REPORT, *(mesh_table(it) for it in job.formats.infixes if formats.mesh)]
    folder.check_writable(names, [path for path in inputs if path not in labels])
    if is_store(output):
        catalogue.create(Folder.at(output), catalogue.MASKS)
    with locked(folder) as require_lock:
        summaries = Summaries(job)
        covariates = {name for case in cases for name in case.covariates}
        job = replace(job, accepted=summaries.accepted(covariates))
        # Every worker must be able to see the folder.
        folder.write(f"{RECORDS}/README", b"These records let `asmfw segment` resume.\n")
        record_structures(folder, job.formats.structures)

        def segment_all(run: Run) -> list[Row]:
            observers = [*run.observers, lambda _: require_lock()]
            return _segment_all(job, cases, summaries, replace(run, observers=observers), given)

        return run_once(segment_all, workers, progress)


def results_folder(output: PathLike) -> Folder:
    return Folder.at(output) / catalogue.MASKS if is_store(output) else Folder.at(output)


def _segment_all(
    job: SegmentJob, cases: Cohort, summaries: Summaries, run: Run, model: Any
) -> list[Row]:
    def each(task: str, function: Any, chosen: list[Case]) -> dict[str, Any]:
        mapped = run.map(task, if_killed=partial(job.fail, reason=KILLED))
        results = mapped(function, chosen) if chosen else []
        return {case.id: rows for case, rows in zip(chosen, results, strict=True)}

    recorded = dict.fromkeys(recorded_ids(job.folder))
    known = [case for case in cases if any(id in recorded for id in job.ids(case))]
    rows = each("checking earlier results", job.check, known)
    taken = [case for case in known if isinstance(rows[case.id], AnotherScan)]
    if taken and not job.overwrite:
        count = f", as are those of {len(taken) - 1} more of these ids" if taken[1:] else ""
        raise refusal(rows[taken[0].id].path, OTHER_SCAN + count)
    rows |= {case.id: [None] for case in taken}
    remember(job.folder, cases.source, model, formats=asdict(job.formats), sides=job.both_sides)

    due = [case for case in cases if not all(rows.get(case.id, [None]))]
    kept = {row["id"] for found in rows.values() for row in found if row}
    summaries.withdraw(
        (id for case in due for id in job.ids(case) if id not in kept),
        anew={id for case in taken for id in job.ids(case)},
    )
    rows |= each("segmenting", job, due)

    own = {id for case in cases for id in job.ids(case)}
    others = [id for id in recorded if id not in own]
    earlier = run.map("checking other results")(job.earlier, others) if others else []
    run.report("writing the report", 0, 1)
    by_case = [(case, rows[case.id]) for case in cases]
    return summaries.write(by_case, dict(zip(others, earlier, strict=True)))

"""Judging a cohort's masks that were made elsewhere."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from asmfw.batch.cohort import fill_folder
from asmfw.batch.job import Row, SegmentJob
from asmfw.batch.outputs import Formats
from asmfw.batch.records import Record, Slot
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.io.digests import digest_of
from asmfw.io.sources import PathLike
from asmfw.model.given import as_given
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.run import Observer


@dataclass(frozen=True)
class ScoreJob(SegmentJob):
    """Its results are copies of the cases' labels, which can then be reviewed like any other."""

    wanted: Any = None

    def __post_init__(self) -> None:
        as_given(self.model.structures, self.wanted)

    def record(self, slot: Slot, case: Case) -> Record:
        own, label = super().record(slot, case), replace(case, subject="", covariates={}).key()
        return replace(own, key=digest_of(own.key, label, repr(self.wanted)))

    def results(self, case: Case) -> list[Segmentation]:
        return [self.model.score_case(case, structures=self.wanted)]


def score_cohort(
    model: Model | PathLike,
    cohort: Any,
    output: PathLike,
    *,
    value: str | int | None = None,
    structures: Any = None,
    mesh: Literal["ply", "stl", "vtk"] | None = None,
    overwrite: bool = False,
    workers: Any = None,
    progress: Observer | None = None,
) -> list[Row]:
    """Judge each case's `label`, and write results.csv, report.html and a copy of each mask.

    `value` and `structures` say what the model's structures are in these labels, as in
    :meth:`Model.score`. The other arguments and the rows are as in :func:`segment_cohort`.

    Examples
    --------
    >>> [(row["id"], row["status"]) for row in asmfw.score_cohort(model, [case], "scores")]
    [('kidney_000', 'ok')]
    """
    formats = Formats.of(output, None, mesh)
    cases = Cohort.open(cohort, value=value, needs=("image", "label"), check_files=False)
    make = partial(ScoreJob.of, both_sides=False, overwrite=overwrite, wanted=structures)
    return fill_folder(make, model, cases, output, formats, (), workers, progress)

"""Reading a cohort's labels, and placing landmarks on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from asmfw import io
from asmfw.arrays import Array, Arrays, group, joined
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.fingerprint import fingerprint, random_stream
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.io.sources import pass_over
from asmfw.limits import MAX_LANDMARKS, check_limit
from asmfw.model.cases import TrainingCase
from asmfw.model.contents import TrainingShape
from asmfw.parallel.run import Run
from asmfw.pipeline.filter import Filter
from asmfw.plugin import guard
from asmfw.plugin.interfaces import CorrespondenceMethod
from asmfw.plugin.recipe import topology_of
from asmfw.plugin.values import Correspondence
from asmfw.training.folds import subject_names


@dataclass(frozen=True)
class CheckedCase:
    """A case that has been read once without fault."""

    reference: TrainingCase
    cleaning: tuple[str, ...]
    voxel: float | None
    """The image's finest spacing, if there is an image."""
    key: str
    """A digest of all its files and settings."""
    label_digest: str


def training_shapes(
    cases: Sequence[CheckedCase], shapes: Sequence[Shape]
) -> tuple[TrainingShape, ...]:
    rows = [case.reference.case for case in cases]
    return tuple(
        TrainingShape(
            row.id,
            subject,
            shape.mirrored() if row.mirror else shape,
            row.mirror,
            row.covariates,
            case.cleaning,
            case.label_digest,
        )
        for case, row, subject, shape in zip(cases, rows, subject_names(rows), shapes, strict=True)
    )


def whole_shapes(
    method: CorrespondenceMethod, cases: Sequence[TrainingCase], run: Run
) -> tuple[Shape, ...]:
    """What stages learn from. Empty, if that is the landmarks themselves."""
    found = method.whole([it.without_crop() for it in cases], run.map("covering the labels"))
    return () if found is None else tuple(guard.checked_shapes(method, found, len(cases)))


def check_cases(
    cases: Sequence[Case],
    run: Run,
    *,
    parts: int,
    method: CorrespondenceMethod,
    lenient: str = "",
    drawn: Mapping[str, Volume] = {},
) -> list[CheckedCase]:
    """Read every case, so that a bad one stops the work before it is long. See `Correspond`."""
    check = partial(_check_case, parts, method, topology_of(method).closed, len(cases), lenient)
    checked = run.map("reading cases")(check, [(it, drawn.get(it.id)) for it in cases])
    _leave_out(lenient, [it for it in checked if isinstance(it, str)], len(cases))
    return [it for it in checked if isinstance(it, CheckedCase)]


def _check_case(
    parts: int,
    method: CorrespondenceMethod,
    closed: bool,
    cases: int,
    lenient: str,
    item: tuple[Case, Volume | None],
) -> CheckedCase | str:
    case, drawn = item
    reference = TrainingCase(case, parts, closed).opened()
    if drawn is not None:
        reference.kept["drawn"] = drawn.mirrored() if case.mirror else drawn, None
    try:
        reference.drawn()
        reference.prompt()
        if closed and reference.is_mesh:
            reference.surface()
        cleaning = (*(reference.cleaning() if closed else ()), *method.cleaning(reference))
    except InputError as error:
        if lenient:
            return str(error)
        raise
    voxel = None if case.image is None or lenient else float(reference.crop().spacing.min())
    return CheckedCase(reference.keeping(cases), cleaning, voxel, case.key(), io.digest(case.label))


def check_shapes(
    cases: Sequence[CheckedCase],
    shapes: Sequence[Shape],
    run: Run,
    *,
    remedy: str,
    lenient: str = "",
) -> Array:
    """(cases,): whether the landmarks fit each closed surface. Unless `lenient`, all do."""
    labels = [case.reference.without_crop() for case in cases]
    each = run.map("checking landmarks")(_faults, zip(labels, shapes, strict=True))
    if (faults := list(filter(None, each))) and not lenient:
        raise InputError(
            "\n  ".join([f"the landmarks do not fit {len(faults)} of {len(cases)} cases:", *faults])
            + "\nCheck that each is the same whole structure as the others, with the right "
            f"`value` and `mirror`, or leave it out. If they are right, {remedy}"
        )
    _leave_out(lenient, faults, len(cases))
    return np.array([not it for it in each])


def _faults(pair: tuple[TrainingCase, Shape]) -> str:
    label, shape = pair
    faults = label.faults(shape) if label.closed else []
    return f"case {label.id}: {'; '.join(faults)}." if faults else ""


def _leave_out(structure: str, faults: Sequence[str], cases: int) -> None:
    if len(faults) > cases / 2:
        raise InputError(f"landmarks do not fit {len(faults)} of {cases} labels, as in {faults[0]}")
    ids = [it.removeprefix("case ").partition(": ")[0] for it in faults]
    pass_over(f"the shape model of {structure}", "its landmarks do not fit", ids)


@dataclass(frozen=True, eq=False)
class Landmarked:
    """A cohort with its landmarks in correspondence."""

    cases: Sequence[CheckedCase]
    correspondence: Correspondence
    method: CorrespondenceMethod
    parts: int


@dataclass(eq=False)
class Correspond(Filter[Landmarked]):
    """Places landmarks on a cohort's labels, and checks that they fit each one.

    Parameters
    ----------
    cohort : path or sequence of Case
        Anything that `Cohort.open` takes. It needs no images.
    method : CorrespondenceMethod
    parts : int
        How many separate pieces the structure has.
    random_state : int
    lenient : str
        The name of a structure that a segmenter finds. Cases that do not fit are then named and
        left out, unless most are.
    drawn : dict
        By id, the masks that have been read already, as `Case.read_label` gives them.

    Raises
    ------
    InputError
        Naming every case whose landmarks lie off its surface, or leave a part of it bare.

    Examples
    --------
    >>> landmarked = asmfw.Correspond(cases, recipe.correspondence).update()
    >>> [len(shape.points) for shape in landmarked.correspondence.shapes]
    [300, 300, 300, 300]
    """

    cohort: Any
    method: CorrespondenceMethod
    parts: int = 1
    random_state: int = 0
    lenient: str = ""
    drawn: Mapping[str, Volume] = field(default_factory=dict, repr=False)

    def identity(self, run: Run) -> Any:
        keys = run.map("checking files")(Case.key, Cohort.open(self.cohort, needs=("label",)))
        return keys, self.method, self.parts, self.random_state, self.lenient

    def generate(self, run: Run) -> Landmarked:
        cohort, method = Cohort.open(self.cohort, needs=("label",)), self.method
        if len(cohort) < 2:
            raise InputError(f"case {cohort[0].id} is the only one. Training needs two or more.")
        cases = check_cases(
            cohort, run, parts=self.parts, method=method, lenient=self.lenient, drawn=self.drawn
        )
        labels = [case.reference.without_crop() for case in cases]

        def place() -> Arrays:
            found = method.fit(
                labels, run.map("placing landmarks"), random_stream(self.random_state)
            )
            found = guard.checked_correspondence(method, found, len(labels))
            check_limit("landmarks", len(found.shapes[0].points), MAX_LANDMARKS, "Ask for fewer.")
            remedy = "ask for more with `--set correspondence.landmarks=N`, or try another recipe."
            fits = check_shapes(cases, found.shapes, run, remedy=remedy, lenient=self.lenient)
            groups = {"topology": found.shapes[0].topology.to_arrays(), "state": found.state}
            points = np.array([it.points for it in found.shapes])
            return {"points": points[fits], "fits": fits, **joined(groups)}

        key = fingerprint([[case.key for case in cases], method, self.parts, self.random_state])
        placed = run.resumed(key, place)
        topology = topology_of(method).from_arrays(group(placed, "topology"))
        shapes = tuple(Shape(points, topology) for points in placed["points"])
        found = Correspondence(shapes, group(placed, "state"))
        return Landmarked(list(compress(cases, placed["fits"])), found, method, self.parts)

"""Checks for correspondence methods."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.geometry.volume import Volume
from asmfw_datasets.bodies import Form
from asmfw_datasets.phantoms import Phantom, phantom, rigid
from asmfw_specs.checks import difference, rms
from asmfw_specs.trials.shapes import CorrespondenceTrial


def off_surface(trial: CorrespondenceTrial) -> float:
    """The RMS distance in mm from the landmarks to the true surface, in the worst case."""
    return max(rms(case.body.distance(shape.points)) for case, shape in _pairs(trial))


def uncovered(trial: CorrespondenceTrial) -> float:
    """The greatest distance in mm from the true surface to the landmarks' mesh."""
    return max(shape.distance_to(case.shape.points).max() for case, shape in _pairs(trial))


def bad_faces(trial: CorrespondenceTrial) -> float:
    """Counts triangles that face inward, are folded over or have no area."""
    shapes = trial.result.shapes
    bad = [Surface(it.topology.faces).folded(it.points) | (it.volume <= 0) for it in shapes]
    return int(np.sum(bad))


def mismatch(trial: CorrespondenceTrial) -> float:
    """The RMS distance in mm from each landmark to the true match of its mean place."""
    return _mismatch(_pairs(trial))


def extension(trial: CorrespondenceTrial) -> float:
    """As `mismatch`, for a further label against the mean places of the training labels."""
    return _mismatch(_pairs(trial), [(trial.test, trial.result.shapes[-1])])


def copies(trial: CorrespondenceTrial) -> float:
    """How far apart, RMS in mm, the landmarks of shifted and reordered copies of one label lie."""
    shifts = np.outer(range(3), [31.4, -15.9, 26.5])
    cases = [
        replace(trial.test.transformed(rigid(np.zeros(3), shift)), id=f"copy_{n}")
        for n, shift in enumerate(shifts)
    ]
    cases[1] = cases[1].reordered((1, 2, 0), (1,))
    return _mismatch(_pairs(replace(trial, training=tuple(cases))))


def other_form(trial: CorrespondenceTrial, *, form: Form) -> float:
    """The RMS distance in mm, both ways, between mesh and truth for a "pair" or a "ring"."""
    return _both_ways(replace(trial, training=tuple(phantom(n, form) for n in (1, 2))))


def sparse(trial: CorrespondenceTrial, *, every: int) -> float:
    """As `other_form`, for labels drawn only on both end slices and on one in `every` between."""

    def thinned(case: Phantom) -> Phantom:
        voxels = case.label.array.copy()
        slices = np.moveaxis(voxels, case.label.grid.slice_axis, 0)
        drawn = np.flatnonzero(slices.any(axis=(1, 2)))
        slices[np.setdiff1d(drawn, [*drawn[::every], drawn[-1]])] = False
        return replace(case, label=Volume(voxels, case.label.grid))

    return _both_ways(trial.with_all(thinned))


def on_workers(trial: CorrespondenceTrial) -> float:
    """The largest difference when `map` works on pickled copies, and in reverse order."""
    return difference(trial.result, replace(trial, map=_distant_map).result)


def _distant_map(function: Callable[[Any], Any], items: Iterable[Any], /) -> list[Any]:
    import cloudpickle

    def sent(value: Any) -> Any:
        return cloudpickle.loads(cloudpickle.dumps(value))

    return [sent(sent(function)(sent(item))) for item in list(items)[::-1]][::-1]


Pairs = Sequence[tuple[Phantom, Shape]]


def _pairs(trial: CorrespondenceTrial) -> Pairs:
    return list(zip(trial.training, trial.found.shapes, strict=True))


def _mismatch(pairs: Pairs, judged: Pairs = ()) -> float:
    own = np.mean([case.body.own(shape.points) for case, shape in pairs], axis=0)
    errors = [shape.points - case.body.place(own) for case, shape in judged or pairs]
    return rms(np.linalg.norm(errors, axis=-1))


def _both_ways(trial: CorrespondenceTrial) -> float:
    missed = max(rms(shape.distance_to(case.shape.points)) for case, shape in _pairs(trial))
    return max(missed, off_surface(trial))

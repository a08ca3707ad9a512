"""Compactness, generalisation and specificity, against the number of modes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.model.model import Model
from asmfw.stats.distances import probe_distances
from asmfw.stats.sampling import sample
from asmfw.stats.training import (
    group_means,
    held_out_folds,
    mean_and_interval,
    subjects_of,
    training_cases,
)

_PROBES = 250
_SHORTLIST = 2


@dataclass(frozen=True, eq=False)
class Curve:
    """One measure of a shape model, against its number of modes.

    Examples
    --------
    >>> asmfw.stats.compactness(model).modes
    array([1, 2, 3])
    """

    modes: Array
    """(n,): how many leading modes the model was given."""
    mean: Array
    low: Array
    """With `high`, the 95% interval of the mean. Compactness has none: all three are equal."""
    high: Array


def compactness(model: Model) -> Curve:
    """The share, from 0 to 1, of the model's variance that its leading modes hold.

    Examples
    --------
    >>> round(float(asmfw.stats.compactness(model).mean[-1]), 6)
    1.0
    """
    expect(model, Model)
    variances = model.shape_model.variances
    share = np.cumsum(variances) / variances.sum()
    return Curve(np.arange(1, len(share) + 1), share, share, share)


def generalisation(
    model: Model,
    *,
    modes: Sequence[int] | None = None,
    folds: int = 10,
    most_cases: int = 100,
    random_state: int = 0,
) -> Curve:
    """The mean distance, in mm, from a left-out shape to its reconstruction.

    The landmarks stay those of the whole cohort: to compare correspondence methods, use
    :func:`asmfw.evaluate`.

    Parameters
    ----------
    modes : sequence of int
        By default up to eight counts, dense at the start.
    folds : int
        Of subjects. Principal components are found anew without each.
    most_cases : int
        Folds stop once so many have been tested.

    Examples
    --------
    >>> asmfw.stats.generalisation(model, modes=[0, 2]).mean.shape
    (2,)
    """
    held_out = held_out_folds(model, "generalisation", folds, random_state)
    aligned, subjects = model.alignment[0], subjects_of(model.training)
    tested = np.zeros(len(aligned), bool)
    others: dict[LinearModel, Array] = {}
    for held in held_out:
        if tested.sum() < most_cases:
            rest = LinearModel.from_shapes([aligned[row] for row in np.flatnonzero(~held)])
            others[rest] = np.flatnonzero(held)
            tested |= held
    counts = mode_counts(modes, min(len(rest.variances) for rest in others))
    errors = np.zeros((len(aligned), len(counts)))
    for rest, rows in others.items():
        truncated = [rest.truncated(count) for count in counts]
        for row in rows.tolist():
            shape = model.training[row].modelled
            fits = [it.fit(shape) for it in truncated]
            errors[row] = probe_distances(fits, shape, _PROBES).mean(axis=1)
    return Curve(counts, *mean_and_interval(group_means(errors[tested], subjects[tested])))


def specificity(
    model: Model, *, modes: Sequence[int] | None = None, samples: int = 30, random_state: int = 0
) -> Curve:
    """The mean distance, in mm at the mean size, from a random shape to the nearest real one.

    The two real shapes that are nearest along the normals are measured in full.

    Parameters
    ----------
    modes : sequence of int
    samples : int
        Random shapes for each count of modes.

    Examples
    --------
    >>> bool(asmfw.stats.specificity(model, modes=[3], samples=5).mean < 2)
    True
    """
    training_cases(model, "specificity")
    if samples < 1:
        raise InputError("specificity needs at least one sample.")
    aligned = model.alignment[0]
    points = np.array([shape.points for shape in aligned], dtype=np.float32)
    counts = mode_counts(modes, len(model.shape_model.variances))

    def shortlist(shape: Shape) -> Array:
        """Gaps along the normals pick the few cases that are worth measuring in full."""
        change = points - shape.points.astype(np.float32)
        gaps = np.abs(np.einsum("clx,lx->cl", change, shape.normals.astype(np.float32)))
        return np.argsort(gaps.mean(axis=1))[:_SHORTLIST]

    def to_nearest(shapes: Sequence[Shape]) -> Array:
        rows = np.array(list(map(shortlist, shapes)))
        distances = np.empty(rows.shape)
        for row in np.unique(rows):
            near = [shapes[n] for n in np.nonzero(rows == row)[0].tolist()]
            distances[rows == row] = probe_distances(near, aligned[row], _PROBES).mean(axis=1)
        return distances.min(axis=1)

    # Every count gets the same draws, so that chance does not bend the curve.
    drawn = (sample(model, samples, modes=count, random_state=random_state) for count in counts)
    return Curve(counts, *mean_and_interval(np.transpose(list(map(to_nearest, drawn)))))


def mode_counts(modes: Sequence[int] | None, available: int) -> Array:
    """Those asked for, as far as there are modes; by default up to eight, dense at the start."""
    if modes is None:
        modes = np.geomspace(1, max(available, 1), 8).round().astype(int).tolist()
    if not len(modes) or min(modes) < 0:
        raise InputError("give at least one number of modes, and none that is negative.")
    return np.unique(np.minimum(modes, available))

"""The whole shape, given points on a part of it: the posterior over modes and pose."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import softmax

from asmfw import io
from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.geometry.grid import MIRROR, transform
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.probes import area_vectors, spread_points
from asmfw.model.model import Model
from asmfw.stats.point_fit import PointFit
from asmfw.stats.ranking import held_out_fits
from asmfw.stats.training import held_out_folds

_MOST_POINTS = 2000
_BUMPS = 60


def complete(
    model: Model,
    points: Any,
    *,
    landmarks: ArrayLike | None = None,
    noise: float = 1.0,
    mirror: bool = False,
) -> LinearModel:
    """The shapes that pass through `points`, to within `noise` mm, in the patient's coordinates.

    Up to 2,000 points are used. Smooth local modes are added, as large as what the model misses of
    left-out shapes, so that detail in the known part does not bend the rest. Without `landmarks`,
    the uncertainty is that near the best placement.

    Parameters
    ----------
    points : path or (n, 3) array_like
        In LPS mm.
    landmarks : (n,) array_like of int
        Which landmark, from 0, each point is. Without it the points may lie anywhere on the
        surface, and the patient must lie roughly as the training cases did; a tube then ends at its
        highest and lowest points.
    mirror : bool
        For the side that training mirrored.

    Returns
    -------
    LinearModel
        Its ``mean`` is the likeliest shape. Its modes are the uncertainty that remains, that of the
        pose included.

    Examples
    --------
    >>> whole = asmfw.stats.complete(model, shape.points[:100], landmarks=range(100)).mean
    >>> asmfw.stats.surface_distance(whole, shape) < 2
    True
    """
    expect(model, Model)
    reflection = MIRROR if mirror else np.eye(4)
    seen = transform(reflection, io.read_points(points))
    if len(seen) < 3 or not np.ptp(seen, axis=0).any():
        raise InputError("it takes three or more separate points to place a shape.")
    if not 0 < noise < np.inf:
        raise InputError("the points' noise must be above zero, in mm.")
    linear, poses = _loosened(model), model.alignment[1]
    if landmarks is None:
        seen = seen[:: -(-len(seen) // _MOST_POINTS)]
        problem = PointFit.of(linear, poses, seen)
        unknowns = problem.search(noise)
    else:
        problem = PointFit.of(linear, poses, seen, _checked(landmarks, len(seen), model))
        unknowns = np.zeros(len(problem.spread))
    unknowns, precision, _ = problem.solve(unknowns, seen, np.full(30, noise))
    shape, modes = problem.posterior(unknowns, precision)
    modes = (reflection[:3, :3] @ modes).reshape(-1, len(unknowns))
    return LinearModel.from_modes(shape.transformed(reflection), modes)


def _loosened(model: Model) -> LinearModel:
    """With smooth bumps for what the modes miss of a new shape.

    Without them the modes would be forced to explain it, and would bend the unseen part to do so.
    """
    linear, mean = model.shape_model, model.shape_model.mean
    if len({case.subject for case in model.training}) >= 3:
        residuals = held_out_fits(model.alignment[0], held_out_folds(model, "completion", 10, 0))[0]
        variance = np.mean(np.einsum("clx,lx->cl", residuals, mean.normals) ** 2)
    else:
        variance = 0.1 * linear.variances.sum() / mean.points.size
    cell = np.linalg.norm(area_vectors(mean), axis=1).sum() / _BUMPS
    nearness = -cdist(mean.points, spread_points(mean, _BUMPS), "sqeuclidean") / (0.6 * cell)
    bumps = np.sqrt(variance * softmax(nearness, axis=1))  # The same variance at every landmark.
    modes = np.kron(bumps, np.eye(3)[:, : mean.topology.free_axes])
    return LinearModel.from_modes(mean, np.c_[linear.modes, modes])


def _checked(landmarks: ArrayLike, count: int, model: Model) -> Array:
    numbers, available = np.asarray(landmarks), len(model.shape_model.mean.points)
    if numbers.shape != (count,) or not np.isin(numbers, np.arange(available)).all():
        raise InputError(
            f"give one landmark number, from 0 to {available - 1}, for each of the {count} points."
        )
    return numbers.astype(int)

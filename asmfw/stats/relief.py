"""Local relief: what is left of a change in shape once its smooth part is taken away.

Whole bones bend and thicken by millimetres from person to person, which hides a small bump.
"""

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.probes import area_of
from asmfw.geometry.shape import Shape

_SOURCES, _BLOCK = 3000, 250


def relief_width(mean: Shape) -> float:
    """A neighbourhood's radius in mm: two thirds of that of the ball that has the shape's area."""
    return float(np.sqrt(area_of(mean) / (4 * np.pi))) * 2 / 3


def relief(mean: Shape, points: Array) -> Array:
    """(shapes, landmarks): how far each landmark stands out of the affine map that best carries
    the mean's neighbourhood of it, under biweights, to `points` (shapes, landmarks, 3)."""
    count, places = len(mean.points), mean.points / relief_width(mean)
    sources = np.sort(np.random.default_rng(0).permutation(count)[:_SOURCES])
    moves = (points - mean.points).swapaxes(0, 1)
    known, parts = moves[sources].reshape(len(sources), -1), mean.topology.parts
    left = np.empty((count, len(points)))
    for own in np.array_split(np.arange(count), count // _BLOCK + 1):
        offsets = places[sources] - places[own, None]
        weights = np.square(np.maximum(1 - np.square(offsets).sum(axis=2), 0))
        weights *= parts[sources] == parts[own, None]
        basis = np.dstack([np.ones(weights.shape), offsets])
        weighted = basis.swapaxes(1, 2) * weights[:, None]
        # A flat neighbourhood does not fix the map across itself.
        inverse = np.linalg.inv(weighted @ basis + np.diag([1e-12, 1e-6, 1e-6, 1e-6]))
        smooth = ((inverse[:, :1] @ weighted)[:, 0] @ known).reshape(moves[own].shape)
        left[own] = np.einsum("lcx,lx->lc", moves[own] - smooth, mean.normals[own])
    return left.T

"""Surfaces as points with normals, and the pairs of them that are nearest.

Normals count in the distance, so that one side of a thin plate is never paired with the other.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asmfw import Array, Shape, spread_weights, unit


@dataclass(frozen=True, eq=False)
class Cloud:
    points: Array
    """(n, 3)"""
    normals: Array

    @classmethod
    def of(cls, shape: Shape, count: int) -> "Cloud":
        """Points that each stand for an equal area, shuffled so that the first few do too."""
        order = np.argsort(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1)
        corners, weights = (it[order] for it in spread_weights(shape, count))
        return cls.at(shape.points[corners], weights)

    @classmethod
    def at(cls, triangles: Array, weights: Array) -> "Cloud":
        a, b, c = triangles.swapaxes(0, 1)
        return cls(np.einsum("nc,ncx->nx", weights, triangles), unit(np.cross(b - a, c - a)))

    def first(self, count: int) -> "Cloud":
        return Cloud(self.points[:count], self.normals[:count])

    @cached_property
    def centre(self) -> Array:
        return self.points.mean(axis=0)

    @cached_property
    def radius(self) -> float:
        return float(np.sqrt(self.points.var(axis=0).sum()))

    def pairs(self, other: "Cloud", normal_weight: float) -> tuple[Array, Array]:
        """Indices here and in `other`: each point here with its nearest, then each point there."""
        a, b = (np.c_[it.points - other.centre, normal_weight * it.normals] for it in (self, other))
        return np.r_[np.arange(len(a)), nearest(b, a)], np.r_[nearest(a, b), np.arange(len(b))]


def nearest(points: Array, among: Array) -> Array:
    """For each of the points (n, d), the index of the nearest among (m, d)."""
    # For a thousand points with normals, comparing all is faster than a tree.
    doubled = np.c_[-2 * among, (among**2).sum(axis=1)].T.astype(np.float32)
    return (np.c_[points, np.ones(len(points))].astype(np.float32) @ doubled).argmin(axis=1)


def plane_fit(
    basis: Array, pairs: Array, gaps: Array, normals: Array, stiffness: Array, sliding: float = 0.05
) -> Array:
    """The weights (m, 3) of a basis (n, m) whose shifts best close the gaps of points `pairs`.

    Gaps count along the normals, and only by the share `sliding` across them.
    """
    count, size = basis.shape
    metrics = (normals[:, :, None] * normals[:, None] + sliding * np.eye(3)) / len(pairs)
    pulls = np.einsum("pxy,py->px", metrics, gaps)
    system = np.empty((3, size, 3, size))
    for x, y in zip(*np.triu_indices(3), strict=True):
        weighted = basis.T * np.bincount(pairs, metrics[:, x, y], count).astype(basis.dtype)
        system[x, :, y] = system[y, :, x] = weighted @ basis + (x == y) * stiffness
    right = np.array([np.bincount(pairs, pull, count) for pull in pulls.T]) @ basis
    return np.linalg.solve(system.reshape(3 * size, -1), right.ravel()).reshape(3, size).T


def far_apart(points: Array, count: int) -> tuple[Array, float]:
    """Indices of points that are each the farthest from those before, and the widest gap left."""
    chosen = [np.linalg.norm(points - points.mean(axis=0), axis=1).argmax()]
    gaps = np.full(len(points), np.inf)
    for _ in range(count):
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
        chosen.append(gaps.argmax())
    return np.array(chosen[:-1]), float(gaps.max())

"""Drawn contours and boundary points, as every optimizer receives them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from asmfw.arrays import Array

if TYPE_CHECKING:
    from asmfw.geometry.shape import Shape


@dataclass(frozen=True, eq=False)
class Constraints:
    """Places that the fitted surface must pass through. False when there are none.

    Examples
    --------
    >>> held = asmfw.Constraints(points=np.array([[22.0, 0, 0]])).hold(ball)
    >>> float(held.points[:, 0].max())
    22.0
    """

    contours: tuple[Array, ...] = ()
    points: Array = field(default_factory=lambda: np.empty((0, 3)))

    def __bool__(self) -> bool:
        return bool(self.contours) or len(self.points) > 0

    def pins(self, shape: "Shape") -> tuple[Array, Array]:
        """Which of this shape's landmarks (n,) are held, and where (n, 3)."""
        if not self:
            return np.empty(0, int), np.empty((0, 3))
        return shape.topology.pins(shape.points, self)

    def hold(self, shape: "Shape") -> "Shape":
        """With its pinned landmarks put in place. On a surface, their neighbours follow."""
        return shape.with_points(shape.topology.hold(shape.points, *self.pins(shape)))

    def nearest_landmarks(self, landmarks: Array) -> tuple[Array, Array]:
        """Give each point a landmark of its own, and each contour the landmarks along it."""
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial import cKDTree
        from scipy.spatial.distance import cdist

        targets = np.full(landmarks.shape, np.nan)
        if self.contours:
            drawn = np.concatenate([evenly_spaced(contour, 200) for contour in self.contours])
            distance, nearest = cKDTree(landmarks).query(drawn)
            order = np.argsort(distance, kind="stable")
            chosen, first = np.unique(nearest[order], return_index=True)
            targets[chosen] = drawn[order[first]]
        clicks, chosen = linear_sum_assignment(cdist(self.points, landmarks, "sqeuclidean"))
        targets[chosen] = self.points[clicks]
        pinned = np.flatnonzero(np.isfinite(targets[:, 0]))
        return pinned, targets[pinned]


def evenly_spaced(polygon: Array, count: int) -> Array:
    """`count` points at equal distances along a closed polygon, from its first vertex.

    Examples
    --------
    >>> asmfw.evenly_spaced(square, 8)[:3, 0]
    array([0., 1., 2.])
    """
    closed = np.concatenate([polygon, polygon[:1]])
    travelled = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    stops = np.linspace(0, travelled[-1], count, endpoint=False)
    return np.stack([np.interp(stops, travelled, coordinate) for coordinate in closed.T], axis=1)

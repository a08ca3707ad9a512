"""Landmarks on a closed triangle mesh, of any genus and any number of parts."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from asmfw.arrays import Array, Arrays, frozen
from asmfw.geometry.topology import Topology


@dataclass(frozen=True, eq=False)
class Surface(Topology):
    """A closed triangle mesh, whose pose is a 3D similarity.

    Examples
    --------
    >>> tetrahedron = asmfw.Surface([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
    >>> asmfw.Shape([[0, 0, 0], [3, 0, 0], [0, 2, 0], [0, 0, 1]], tetrahedron).volume
    1.0
    """

    kind: ClassVar[str] = "surface"
    faces: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "faces", frozen(self.faces, np.int32))

    def hold(self, points: Array, landmarks: Array, targets: Array) -> Array:
        if len(landmarks):
            points = dragged(points, landmarks, targets, self.radius(points))
        return super().hold(points, landmarks, targets)

    def reflected(self) -> Self:
        return type(self)(self.faces[:, ::-1])

    def to_arrays(self) -> Arrays:
        return {"faces": self.faces}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["faces"])

    def folded(self, points: Array) -> Array:
        """Which faces (faces,) have no area, or face away from the surface round them."""
        from asmfw.geometry.triangles import facing_areas

        facing = facing_areas(points, self.faces, self.normals(points))
        return facing <= 1e-4 * np.abs(facing).mean()

    def opened(self, points: Array) -> Array:
        """The points, moved as little as opens folded faces. A tangle may remain."""
        from asmfw.geometry.triangles import opened

        starts, ends = points[self.faces.T[:2]]
        edge = np.linalg.norm(ends - starts, axis=1).mean()
        return opened(points, self.faces, 0.03 * edge**2, 8)

    def unfolded(self, points: Array, attempts: int = 60, *, like: Array | None = None) -> Array:
        """The points, relaxed round folded faces until none is left or the attempts run out.

        Given the points of a similar shape without folds, it is the difference from them that
        is relaxed. That also mends a thin fin, which relaxing the points would only flatten.
        """
        base = np.zeros(3) if like is None else like
        offsets = points - base
        for attempt in range(attempts):
            loose = np.zeros(len(points), np.float32)
            loose[self.faces[self.folded(base + offsets)]] = 1
            if not loose.any():
                break
            for _ in range(attempt // 10):  # A stubborn fold needs more room.
                loose += self.neighbour_mean @ loose
            for _ in range(1 + attempt // 10):
                offsets += 0.5 * (loose > 0)[:, None] * (self.neighbour_mean @ offsets - offsets)
        return base + offsets


def dragged(points: Array, landmarks: Array, targets: Array, radius: float) -> Array:
    """The points, as they follow the `landmarks` (n,) towards their `targets` (n, 3)."""
    from scipy.spatial.distance import cdist

    moves = targets - points[landmarks]
    widths = np.maximum(np.linalg.norm(moves, axis=1), 0.1 * radius)
    shares = np.exp(-cdist(points, points[landmarks], "sqeuclidean") / (2 * widths**2))
    return points + shares @ moves / np.maximum(shares.sum(axis=1, keepdims=True), 1)

"""Landmarks on a stack of evenly spaced, parallel rings: a tube."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from asmfw.arrays import Array, Arrays, frozen, unit
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import Grid
from asmfw.geometry.pose import similarity
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.topology import Topology, TopologyKind


@dataclass(frozen=True, eq=False)
class Rings(Topology):
    """`count` rings from first to last, each of `points` landmarks.

    Seen from the last ring, each runs anticlockwise, unless the shape is a mirror image. The
    pose is a similarity within the rings' planes; the end rings fix it along the tube.
    """

    kind: ClassVar[TopologyKind] = "rings"
    free_axes: ClassVar[int] = 2
    count: int
    points: int
    clockwise: bool = False

    @cached_property
    def faces(self) -> Array:  # type: ignore[override]
        here = np.arange(self.count * self.points).reshape(self.count, self.points)
        ahead = np.roll(here, 1 if self.clockwise else -1, axis=1)
        lower = np.stack([here[:-1], ahead[:-1], ahead[1:]], axis=-1)
        upper = np.stack([here[:-1], ahead[1:], here[1:]], axis=-1)
        return frozen(np.concatenate([lower, upper]).reshape(-1, 3), np.int32)

    def rings(self, points: Array) -> Array:
        """The landmarks as (rings, points, 3)."""
        return points.reshape(self.count, self.points, 3)

    def frame(self, points: Array) -> Array:
        """Rows: two axes in the rings' planes, and the normal towards the last ring."""
        rings = self.rings(points)
        ring = rings[0] - rings[0].mean(axis=0)
        normal = np.linalg.eigh(ring.T @ ring)[1][:, 0]
        return plane_frame(normal if (rings[-1, 0] - rings[0, 0]) @ normal > 0 else -normal)

    def normals(self, points: Array) -> Array:
        rings = self.rings(points)
        tangents = (np.roll(rings, -1, axis=1) - np.roll(rings, 1, axis=1)).reshape(-1, 3)
        u, v, _ = self.frame(points)
        quarter_turn = np.outer(v, u) - np.outer(u, v)
        return unit(tangents @ (-quarter_turn if self.clockwise else quarter_turn))

    def pose(self, source: Array, target: Array, weights: Array | None = None) -> Array:
        into, out_of = np.eye(4), np.eye(4)
        into[:3, :3], out_of[:3, :3] = self.frame(source), self.frame(target).T
        a, b = source @ into[:3, :3].T, target @ out_of[:3, :3]
        between = np.eye(4)
        between[np.ix_([0, 1, 3], [0, 1, 3])] = similarity(a[:, :2], b[:, :2], weights)
        between[2, 2] = (b[-1, 2] - b[0, 2]) / (a[-1, 2] - a[0, 2])
        between[2, 3] = b[0, 2] - between[2, 2] * a[0, 2]
        return out_of @ between @ into

    def upright(self, points: Array) -> Array:
        return (points - points.mean(axis=0)) @ self.frame(points).T

    def radius(self, points: Array) -> float:
        rings = self.rings(points)
        spokes = rings - rings.mean(axis=1, keepdims=True)
        return float(np.linalg.norm(spokes) / np.sqrt(len(points)))

    def prompt(self, points: Array) -> Prompt:
        rings = self.rings(points)
        middle = rings[(self.count - 1) // 2 : self.count // 2 + 1]
        return Prompt(seed=middle.mean(axis=(0, 1)), contours=(rings[0], rings[-1]))

    def pins(self, points: Array, constraints: Constraints) -> tuple[Array, Array]:
        landmarks, targets = constraints.nearest_landmarks(points)
        normal = self.frame(points)[2]
        return landmarks, targets - np.outer((targets - points[landmarks]) @ normal, normal)

    def reflected(self) -> Self:
        return replace(self, clockwise=not self.clockwise)

    def to_arrays(self) -> Arrays:
        return {"layout": np.array([self.count, self.points, self.clockwise])}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        count, points, clockwise = map(int, arrays["layout"])
        return cls(count, points, bool(clockwise))

    def mesh(self, points: Array) -> tuple[Array, Array]:
        here = np.arange(self.points)
        ahead = np.roll(here, 1 if self.clockwise else -1)
        last, centre = len(points) - self.points, np.full(self.points, len(points))
        caps = [np.c_[ahead, here, centre], np.c_[last + here, last + ahead, centre + 1]]
        centres = self.rings(points)[[0, -1]].mean(axis=1)
        return np.concatenate([points, centres]), np.concatenate([self.faces, *caps])

    def solid(self, points: Array, grid: Grid) -> tuple[Array, Array]:
        # The end rings lie on slices' centres, and those slices belong to the tube.
        normal = self.frame(points)[2]
        overhang = 0.25 * normal / np.abs(grid.inverse[:3, :3] @ normal).max()
        ends = points[: self.points] - overhang, points[-self.points :] + overhang
        return replace(self, count=self.count + 2).mesh(np.concatenate([ends[0], points, ends[1]]))


def plane_frame(normal: Array) -> Array:
    """Rows of a right-handed frame: nearest to the patient's left, across it, and `normal`."""
    left = np.eye(3)[0 if abs(normal[0]) < 0.95 else 1]
    u = unit(left - (left @ normal) * normal)
    return np.array([u, np.cross(normal, u), normal])

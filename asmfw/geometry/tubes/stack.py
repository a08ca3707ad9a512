"""What the topologies of tubes share: a stack of rings, each joined to the next."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from asmfw.arrays import Array, Arrays, frozen
from asmfw.geometry.topology import Topology


@dataclass(frozen=True, eq=False)
class RingStack(Topology):
    closed: ClassVar[bool] = False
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

    def straightened(self, points: Array, like: Array) -> Array:
        """Each ring (rings, points, 3) about its own centre, and facing as that of `like` does."""
        rings = self.rings(points)
        return rings - rings.mean(axis=1, keepdims=True)

    def radius(self, points: Array) -> float:
        spokes = self._spokes(points, np.ones(len(points)))
        return float(np.linalg.norm(spokes) / np.sqrt(len(points)))

    def joins(self, landmarks: int) -> bool:
        return min(self.count, self.points) > 0 and self.count * self.points == landmarks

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

    def _spokes(self, points: Array, weights: Array) -> Array:
        """Each landmark less its ring's weighted centre."""
        rings, weights = self.rings(points), weights.reshape(self.count, 1, self.points)
        totals = np.maximum(weights.sum(axis=2, keepdims=True), 1e-30)
        return (rings - weights @ rings / totals).reshape(-1, 3)

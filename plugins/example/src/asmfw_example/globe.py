"""A topology. What it leaves out, such as the pose, is that of any closed mesh."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from asmfw import Array, Arrays, Rings, Topology


@dataclass(frozen=True, eq=False)
class Globe(Topology):
    """Circles of latitude from the lowest up, and then the lower and the upper pole."""

    kind = "globe"

    circles: int
    meridians: int
    clockwise: bool = False

    @cached_property
    def faces(self) -> Array:
        # A capped tube, with the poles for its caps' centres.
        _, faces = Rings(self.circles, self.meridians).mesh(self.directions()[:-2])
        return faces[:, ::-1] if self.clockwise else faces

    def directions(self) -> Array:
        """The landmarks (landmarks, 3) of the unit sphere."""
        down = np.linspace(np.pi, 0, self.circles + 2)[1:-1].repeat(self.meridians)
        around = 2 * np.pi * np.arange(len(down)) / self.meridians
        circles = np.c_[np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)]
        return np.r_[circles, [[0, 0, -1], [0, 0, 1]]]

    def measures(self, points: Array) -> dict[str, float]:
        return {"pole_to_pole_mm": float(np.linalg.norm(points[-1] - points[-2]))}

    def reflected(self) -> Self:
        return replace(self, clockwise=not self.clockwise)

    def to_arrays(self) -> Arrays:
        return {"layout": np.array([self.circles, self.meridians, self.clockwise])}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        circles, meridians, clockwise = map(int, arrays["layout"])
        return cls(circles, meridians, bool(clockwise))

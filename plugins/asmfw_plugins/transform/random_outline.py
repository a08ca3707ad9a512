"""Another person's way of drawing a wall.

The networks see the profile through a tube's end contours. When half of the copies are drawn a
little more or less generously, they learn to draw the whole wall as the user drew the ends.
"""

import numpy as np
from pydantic import Field

from asmfw import LabelledScan, Transform


class RandomOutline(Transform):
    """Draws a tube's whole wall more or less generously, which its end contours then show."""

    name = "random-outline"
    topologies = ("rings",)

    probability: float = Field(0.5, ge=0, le=1)
    """The share of the augmented copies that it changes."""
    spread: float = Field(0.06, ge=0)
    """The standard deviation of the wall's move, as a share of the radius."""

    def apply(self, case: LabelledScan, rng: np.random.Generator) -> LabelledScan:
        move = rng.normal(0, self.spread * case.shape.radius)
        shape, grid = case.shape.displaced(np.full(len(case.shape.points), move)), case.mask.grid
        return LabelledScan(
            case.image, shape, shape.mask(grid.crop(grid.box(shape.points, clip=False)))
        )

"""Another patient's pose and build."""

import numpy as np
from pydantic import Field

from asmfw import LabelledScan, Transform


class RandomPose(Transform):
    """Turns, stretches and shears the case a little about its centre."""

    name = "random-pose"

    turn: float = Field(0.11, ge=0)
    """The standard deviation of the turn about each axis is √2 times this, in radians."""
    strain: float = Field(0.03, ge=0)
    """Likewise of each shear."""
    size: float = Field(0.1, ge=0)
    """The standard deviation of the logarithm of the size."""

    def apply(self, case: LabelledScan, rng: np.random.Generator) -> LabelledScan:
        from scipy.linalg import expm

        turn, strain = rng.normal(0, self.turn, (3, 3)), rng.normal(0, self.strain, (3, 3))
        centre, affine = case.shape.points.mean(axis=0), np.eye(4)
        growth = rng.normal(0, self.size) * np.eye(3)
        affine[:3, :3] = expm(turn - turn.T + strain + strain.T + growth)
        affine[:3, 3] = centre - affine[:3, :3] @ centre
        return case.transformed(affine)

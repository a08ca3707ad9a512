"""A transform. It changes only greys, so the landmarks and the mask stay as they are."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from asmfw import LabelledScan, Transform, Volume


class RandomGamma(Transform):
    """Raises the greys, within their range, to a random power."""

    name = "random-gamma"

    spread: float = Field(0.2, gt=0)
    """The standard deviation of the power's logarithm."""

    def apply(self, case: LabelledScan, rng: np.random.Generator) -> LabelledScan:
        greys = case.image.array.astype(np.float32)
        low, span = greys.min(), np.ptp(greys) or 1
        bent = low + span * ((greys - low) / span) ** rng.lognormal(0, self.spread)
        return replace(case, image=Volume(bent, case.image.grid))

"""What the profile classifiers share: raw profiles on the boundary and beside it (section 2.3)."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from asmfw import AppearanceModel, Arrays, Example
from asmfw_plugins._references import DE_BRUIJNE

LEAST_POSTERIOR = 1e-3
"""A posterior of zero is raised to this, so that its logarithm is finite."""


def _odd(length: int) -> int:
    if length % 2 == 0:
        raise ValueError("a profile is centred on its landmark, so its length is odd")
    return length


OddLength = Annotated[int, AfterValidator(_odd)]


class ShiftedProfiles(AppearanceModel):
    reference = DE_BRUIJNE
    capabilities = frozenset({"posterior", "incremental"})

    length: OddLength = Field(7, ge=3, le=31)
    """Samples in a profile. An odd number."""
    shift: int = Field(2, ge=1, le=20)
    """Steps between the boundary and a non-boundary example: the paper's d_shift."""
    shifts: int = Field(1, ge=1, le=5)
    """Non-boundary examples on each side: the paper's n_shift."""
    shared: bool = True
    """One model for all landmarks, instead of one each."""

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        """Profiles (landmarks, 2 shifts + 1, length), from inside to outside."""
        windows = example.scene.profiles(example.shape, self.length, self.shift * self.shifts)
        return {"profiles": windows[:, :: self.shift].copy()}

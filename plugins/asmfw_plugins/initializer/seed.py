"""A start from one click."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveFloat

from asmfw import Arrays, FitState, Initializer, LinearModel, Prompt, Volume
from asmfw_plugins._references import SPIEGEL
from asmfw_plugins.initializer._frames import enlarged, half_turned


class Seed(Initializer):
    """The mean shape, at its mean size and orientation, with its centroid on the seed."""

    name = "seed"
    reference = SPIEGEL
    topologies = ("closed",)
    needs = "a seed near the structure's centre (--seed X,Y,Z)"

    other_sizes: tuple[PositiveFloat, ...] = ()
    """Multiples of the mean size to start from next, if the first fit is doubtful."""
    magnifications: tuple[PositiveFloat, ...] = ()
    """Then, multiples too large for the stages: the scan is shrunk by as much while they run."""
    prone: bool = False
    """Then, whether to try the patient turned over."""

    def accepts(self, prompt: Prompt) -> bool:
        return prompt.seed is not None

    def start(self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt) -> FitState:
        return FitState(model.mean_at(np.asarray(prompt.seed)))

    def alternatives(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> Iterator[FitState]:
        seed = np.asarray(prompt.seed)
        yield from (FitState(model.mean_at(seed, size)) for size in self.other_sizes)
        yield from (enlarged(model, seed, it) for it in self.magnifications)
        if self.prone:
            yield half_turned(model, seed)

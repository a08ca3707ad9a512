"""A start from one click."""

from asmfw import Arrays, FitState, Initializer, LinearModel, Prompt, Volume
from asmfw_plugins._references import SPIEGEL


class Seed(Initializer):
    """The mean shape, at its mean size and orientation, with its centroid on the seed."""

    name = "seed"
    reference = SPIEGEL
    topologies = ("surface",)
    needs = "a seed near the structure's centre (--seed X,Y,Z)"

    def accepts(self, prompt: Prompt) -> bool:
        return prompt.seed is not None

    def start(self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt) -> FitState:
        mean = model.mean
        return FitState(mean.with_points(mean.points - mean.centroid + prompt.seed))

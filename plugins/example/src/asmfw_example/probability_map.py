"""A stage for someone else's probability map, which is given in place of the scan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asmfw import Arrays, Example, FitState, LinearModel, Optimizer, Scene, Stage, Volume


class ProbabilityMap(Stage):
    """Reads the image as another program's probability of being inside, in any units."""

    name = "probability-map"
    capabilities = frozenset({"voxelwise"})

    optimizer: Optimizer | None = None
    """Moves the shape onto the probability. With none, the shape stays where it is."""

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        lines = example.scene.along_normals(example.shape, 3)
        return {"levels": np.median(lines[:, [0, -1]], axis=0)}

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        # Programs write 0 to 1, percentages or bytes, and some map the background instead.
        return {"levels": np.median([it["levels"] for it in samples], axis=0)}

    def apply(self, state: Arrays, scene: Scene, model: LinearModel, start: FitState) -> FitState:
        inside, outside = state["levels"]
        shares = np.clip((scene.image.array - outside) / (inside - outside), 0, 1)
        scene = replace(scene, probability=Volume(shares, scene.image.grid))
        if self.optimizer is None:
            return replace(start, probability=scene.probability)
        return self.search(self.optimizer, state, scene, model, start)

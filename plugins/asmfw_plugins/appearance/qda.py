"""The quadratic discriminant that the paper's discussion proposes in place of kNN.

It suits a boundary with one kind of look, such as that of a contrast-filled aorta or a kidney. It
does not suit thrombus. There one Gaussian must span lumen against fat in the necks and thrombus
against fat in the sac, so it takes in the lumen's own edge, and the fit ends worse than it began.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import Array, Arrays, Scene, Shape
from asmfw_plugins.appearance._gaussians import added, mean_of, no_sums, whitening_of
from asmfw_plugins.appearance._shifted_profiles import LEAST_POSTERIOR, ShiftedProfiles


class QDA(ShiftedProfiles):
    """A Gaussian for the boundary's raw profiles and one for each shift, joined by Bayes' rule."""

    name = "qda"

    shrinkage: float = Field(0.01, gt=0, le=1)
    """How far covariances move towards a sphere."""

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        return self.update(no_sums(), samples)

    def update(self, state: Arrays, samples: Sequence[Arrays]) -> Arrays:
        # (models, classes, examples, length)
        g = np.stack([sample["profiles"] for sample in samples], axis=2).astype(np.float64)
        if self.shared:
            g = g.swapaxes(0, 1).reshape(1, g.shape[1], -1, self.length)
        sums = added(state, g)
        mean = mean_of(sums)
        # Images without noise have no variance at all: the floor follows their grey scale.
        floor = 1e-6 * np.ptp(mean) ** 2 + 1e-12 * np.mean(mean**2) + 1e-30
        return {**sums, "mean": mean, "whitening": whitening_of(sums, self.shrinkage, floor)}

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        g, whitening = scene.profiles(shape, self.length, reach), state["whitening"]
        white = (g[:, None] - state["mean"][:, :, None]) @ whitening.swapaxes(2, 3)
        log_density = -0.5 * np.einsum("nkcx,nkcx->nkc", white, white)
        log_density += np.log(np.diagonal(whitening, axis1=2, axis2=3)).sum(axis=2)[..., None]
        density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
        return np.log(np.maximum(density[:, self.shifts] / density.sum(axis=1), LEAST_POSTERIOR))

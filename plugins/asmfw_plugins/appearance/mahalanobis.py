"""The linear appearance model of the original active shape model.

Each landmark, at each level, has a Gaussian of first-derivative profiles g, which are normalised by
their absolute sum. The score is −½ (g − ḡ)ᵀ S⁻¹ (g − ḡ). With 20 cases and 11 samples the
covariance S is nearly singular, so it is shrunk towards a sphere. The state keeps sums and
products, which lets it be updated exactly.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import AppearanceModel, Array, Arrays, Example, Scene, Shape
from asmfw_plugins._references import SPIEGEL
from asmfw_plugins.appearance._gaussians import added, mean_of, no_sums, whitening_of
from asmfw_plugins.appearance._shifted_profiles import OddLength


class Mahalanobis(AppearanceModel):
    """The Mahalanobis distance of a normalised derivative profile from the training mean."""

    name = "mahalanobis"
    reference = SPIEGEL
    capabilities = frozenset({"incremental", "grey-invariant"})

    length: OddLength = Field(7, ge=3, le=63)
    """Samples in a profile. An odd number."""
    shared: bool = False
    """One model for all landmarks, instead of one each."""
    shrinkage: float = Field(0.3, gt=0, le=1)
    """How far covariances move towards a sphere: from 20 cases they are nearly singular."""

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        g = self._derivatives(example.scene, example.shape, 0)
        return {"profiles": g / (np.abs(g).sum(axis=1, keepdims=True) + 1e-30)}

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        return self.update(no_sums(), samples)

    def update(self, state: Arrays, samples: Sequence[Arrays]) -> Arrays:
        g = np.stack([sample["profiles"] for sample in samples], axis=1).astype(np.float64)
        if self.shared:
            g = g.reshape(1, -1, self.length)
        sums = added(state, g)
        return {
            **sums,
            "mean": mean_of(sums).astype(np.float32),
            "whitening": whitening_of(sums, self.shrinkage, floor=1e-6).astype(np.float32),
        }

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        from asmfw_plugins.appearance._mahalanobis_kernel import squared_distances

        lines = self._derivatives(scene, shape, reach)
        return -0.5 * squared_distances(lines, state["mean"], state["whitening"])  # (16)

    def _derivatives(self, scene: Scene, shape: Shape, reach: int) -> Array:
        line = scene.along_normals(shape, reach + self.length // 2 + 1)
        return line[:, 2:] - line[:, :-2]

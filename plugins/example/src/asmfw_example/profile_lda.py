"""An appearance model that learns what sets the boundary apart from the places beside it."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import AppearanceModel, Array, Arrays, Example, Scene, Shape


class ProfileLDA(AppearanceModel):
    """Fisher's linear discriminant at each landmark, between its profile and shifted ones."""

    name = "profile-lda"
    reference = "Fisher (1936), The use of multiple measurements in taxonomic problems"
    capabilities = frozenset({"grey-invariant"})

    half_length: int = Field(2, ge=1, le=15)
    """Samples on each side of a candidate."""
    shift: int = Field(4, ge=1, le=10)
    """Candidates up to this many steps from the boundary are the counterexamples."""
    pooling: int = Field(3, ge=0)
    """Rounds of sharing statistics between neighbouring landmarks."""
    ridge: float = Field(0.01, gt=0)
    """Added to each feature's variance."""

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        x = self._features(example.scene, example.shape, self.shift)
        contrast = x[:, self.shift, None] - np.delete(x, self.shift, axis=1)
        moments = {"first": contrast.mean(axis=1), "second": contrast.mT @ contrast}
        for name, moment in moments.items():
            flat = moment.reshape(len(x), -1)
            for _ in range(self.pooling):
                flat = example.shape.topology.neighbour_mean @ flat
            moments[name] = flat.reshape(moment.shape)
        return moments

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        mean = sum(it["first"] for it in samples)[..., None] / len(samples)
        second = sum(it["second"] for it in samples) / (2 * self.shift * len(samples))
        covariance = second - mean @ mean.mT + self.ridge * np.eye(mean.shape[1])
        return {"weights": np.linalg.solve(covariance, mean)}

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        return (self._features(scene, shape, reach) @ state["weights"])[..., 0]

    def _features(self, scene: Scene, shape: Shape, reach: int) -> Array:
        """(landmarks, candidates, features), whatever the scanner's units."""
        around = scene.along_normals(shape, 3)
        inside, spread = np.median(around[:, :2]), around.std() + 1e-20
        greys = np.tanh((scene.profiles(shape, 2 * self.half_length + 1, reach) - inside) / spread)
        return np.concatenate([greys, np.abs(greys), np.abs(np.diff(greys))], axis=-1)

"""A learned classifier of the voxels round the current surface."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import AppearanceModel, Array, Arrays, Example, Scene, Shape, Volume
from asmfw_plugins.appearance._context import log_softmax

_BLOCK = 4096  # Voxels whose features are held at a time.


class VoxelNet(AppearanceModel):
    """A small neural network that says, voxel by voxel, what is inside."""

    name = "voxel-net"
    capabilities = frozenset({"cascade", "voxelwise", "grey-invariant"})

    band: float = Field(5.0, gt=0, le=15)
    """How many steps from the surface voxels are classified."""
    memory: float = Field(0.4, ge=0, lt=1)
    """The weight of an earlier stage's probability. Two networks' errors partly cancel."""
    examples: int = Field(160, ge=0)
    """Augmented copies are added until there are this many examples."""
    samples: int = Field(800_000, ge=1000)
    """The most voxels that it learns from."""
    hidden: tuple[int, ...] = (96, 48)
    """The widths of the hidden layers."""
    epochs: float = Field(4.0, gt=0)

    def wanted_examples(self) -> int:
        return self.examples

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import packed
        from asmfw_plugins.appearance._band import Band

        band = Band(example.scene, example.start or example.shape, self.band)
        count = min(int(self.samples * example.share) + 1, len(band.voxels))
        voxels = np.sort(rng.choice(band.voxels, count, replace=False))
        inside = example.mask.padded(1).sample(band.points(voxels))
        return {"features": packed(band.features(voxels)), "inside": inside[:, None]}

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import sigmoid, train

        def gradient(logits: Array, inside: Array) -> Array:
            return sigmoid(logits) - inside

        features, inside = (
            np.concatenate([it[key] for it in samples]) for key in ("features", "inside")
        )
        return train(
            features, inside, gradient, widths=(*self.hidden, 1), epochs=self.epochs, rng=rng
        )

    def classify(self, state: Arrays, scene: Scene, shape: Shape) -> Volume:
        from asmfw_plugins._network import predict, sigmoid
        from asmfw_plugins.appearance._band import Band

        band = Band(scene, shape, self.band)
        probability = np.clip(band.prior, 0, 1)
        kept = 0.0 if scene.probability is None else self.memory
        for at in range(0, len(band.voxels), _BLOCK):
            voxels = band.voxels[at : at + _BLOCK]
            own = sigmoid(predict(state, band.features(voxels)))[:, 0]
            np.put(probability, voxels, own + kept * (probability.take(voxels) - own))
        return Volume(probability, band.grid)

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        """The likelihood that the line is inside up to each candidate, and outside beyond it."""
        probability = scene.probability or self.classify(state, scene, shape)
        p = np.clip(scene.along_normals(shape, reach, volume=probability), 0.02, 0.98)
        odds = np.log(p / (1 - p))
        return log_softmax(np.cumsum(odds, axis=1) - odds / 2)

"""A learned classifier of the voxels round the current surface.

For each voxel in a band round the surface, the network sees about 50 samples in the frame of the
nearest landmark, the voxel's signed distance, that landmark's place, an organ's size, and the
earlier probability. Voxels of which the earlier stage was sure are skipped. Grey values are read,
and the network is trained and updated, as in `profile-net`.

The stage's optimizer then moves the surface onto the classified voxels. A candidate's score is the
likelihood that the line through it is inside up to there, and outside beyond.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from asmfw import (
    Array,
    Arrays,
    Example,
    FitState,
    LinearModel,
    Optimizer,
    Scene,
    Shape,
    Stage,
    Volume,
)

_BLOCK = 4096  # Voxels whose features are held at a time.


class VoxelNet(Stage):
    """A small neural network that says, voxel by voxel, what is inside."""

    name = "voxel-net"
    capabilities = frozenset({"out-of-fold", "voxelwise", "tunable", "grey-invariant"})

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
    optimizer: Optimizer | None = None
    """Moves the shape onto the probability. With none, the shape stays where it is."""

    def wanted_examples(self) -> int:
        return self.examples

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import packed
        from asmfw_plugins.stage._band import Band

        band = Band(example.scene, example.start or example.shape, self.band)
        count = min(int(self.samples * example.share) + 1, len(band.voxels))
        voxels = np.sort(rng.choice(band.voxels, count, replace=False))
        inside = example.mask.padded(1).sample(band.points(voxels))
        return {"features": packed(band.features(voxels)), "inside": inside[:, None]}

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        return self._train(samples, rng)

    def tune(
        self, state: Arrays, samples: Sequence[Arrays], share: float, rng: np.random.Generator
    ) -> Arrays:
        return self._train(samples, rng, known=state, share=share)

    def _train(self, samples: Sequence[Arrays], rng: np.random.Generator, **tuning: Any) -> Arrays:
        from asmfw_plugins._network import sigmoid, train

        def gradient(logits: Array, inside: Array) -> Array:
            return sigmoid(logits) - inside

        features, inside = (
            np.concatenate([it[key] for it in samples]) for key in ("features", "inside")
        )
        widths = (*self.hidden, 1)
        return train(
            features, inside, gradient, widths=widths, epochs=self.epochs, rng=rng, **tuning
        )

    def apply(self, state: Arrays, scene: Scene, model: LinearModel, start: FitState) -> FitState:
        scene = replace(scene, probability=self.classify(state, scene, start.shape))
        if self.optimizer is None:
            return replace(start, probability=scene.probability)
        return self.search(self.optimizer, state, scene, model, start)

    def classify(self, state: Arrays, scene: Scene, shape: Shape) -> Volume:
        """The probability that each voxel is inside."""
        from asmfw_plugins._network import predict, sigmoid
        from asmfw_plugins.stage._band import Band

        band = Band(scene, shape, self.band)
        probability = np.clip(band.prior, 0, 1)
        kept = 0.0 if scene.probability is None else self.memory
        for at in range(0, len(band.voxels), _BLOCK):
            voxels = band.voxels[at : at + _BLOCK]
            own = sigmoid(predict(state, band.features(voxels)))[:, 0]
            np.put(probability, voxels, own + kept * (probability.take(voxels) - own))
        return Volume(probability, band.grid)

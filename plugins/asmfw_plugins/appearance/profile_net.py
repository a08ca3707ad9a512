"""A learned detector of the boundary along each landmark's normal.

For each landmark the network sees 19 samples along the normal, the same averaged over nearer and
over farther neighbours, and the landmark's distances from ten others, which say where on the shape
it is. It gives a distribution over 13 offsets.

With m the median inside the current shape, a sample x is shown as (x − m) / c, where c is the
typical difference between m and the surroundings. It is shown again against the interior's own
spread, which brings out faint edges. Both are squashed, so that air and bone do not dominate, and
neither changes when a scan is scaled or shifted.

The network has two hidden layers. It is trained by AdamW in NumPy and Numba, and stored as plain
arrays. An update tunes it on a quarter of a training's examples, made from the new cases. That
alone would forget the old ones, so the weights move only √s of the way to the tuned ones, where s
is the new cases' share of all. The rate is kept low, since weights between two distant networks are
worse than either.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from asmfw import AppearanceModel, Array, Arrays, Example, Scene, Shape
from asmfw_plugins._context import (
    Greys,
    drawing_style,
    log_softmax,
    situation,
    spread,
)

_SEEN = 9  # Steps each way that the network sees.
_FOUND = 6  # Steps each way within which it places the boundary.
_STARTS = 4  # Shapes tried in each example.


class ProfileNet(AppearanceModel):
    """A small neural network on each landmark's profile, and on those round it."""

    name = "profile-net"
    capabilities = frozenset({"cascade", "tunable", "grey-invariant"})

    examples: int = Field(160, ge=0)
    """Augmented copies are added until there are this many examples."""
    samples: int = Field(400_000, ge=1000)
    """The most profiles that it learns from."""
    hidden: tuple[int, ...] = (128, 64)
    """The widths of the hidden layers."""
    epochs: float = Field(4.0, gt=0)

    def wanted_examples(self) -> int:
        return self.examples

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import packed

        truth, step = example.shape, example.scene.step
        start, solid = example.start or truth, example.mask.padded(1).smoothed(0.0)
        count = min(int(self.samples * example.share / _STARTS) + 1, len(truth.points))
        features, offsets = [], []
        # The search passes from its start to near the truth, so it is shown that whole way.
        for progress in (0.0, *rng.uniform(0, 0.8, _STARTS - 1)):
            points = start.points + progress * (truth.points - start.points)
            shape = start.with_points(points)
            wobble = np.sin(
                points @ rng.normal(0, 1.2 / truth.radius, 3) + rng.uniform(0, 2 * np.pi)
            )
            shift = shape.normals @ rng.normal(0, 0.7, 3) + rng.normal(0, 0.8) * wobble
            shift += rng.normal(0, 0.3)
            shift[shape.topology.drawn] = 0
            shape = shape.displaced(step * shift)
            chosen = rng.choice(len(points), count, replace=False)
            inside = example.scene.along_normals(shape, _FOUND + 1, volume=solid)
            expected = np.einsum("nx,nx->n", truth.points - shape.points, shape.normals) / step
            features.append(packed(_features(example.scene, shape)[chosen]))
            offsets.append(_boundary_offsets(inside[chosen], expected[chosen]))
        return {"features": np.concatenate(features), "offsets": np.concatenate(offsets)}

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        return self._train(samples, rng)

    def tune(
        self, state: Arrays, samples: Sequence[Arrays], share: float, rng: np.random.Generator
    ) -> Arrays:
        return self._train(samples, rng, known=state, share=share)

    def _train(self, samples: Sequence[Arrays], rng: np.random.Generator, **tuning: Any) -> Arrays:
        from asmfw_plugins._network import train

        features, offsets = (
            np.concatenate([it[key] for it in samples]) for key in ("features", "offsets")
        )
        widths = (*self.hidden, 2 * _FOUND + 1)
        return train(
            features, offsets, _gradient, widths=widths, epochs=self.epochs, rng=rng, **tuning
        )

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        from asmfw_plugins._network import predict

        scores = log_softmax(predict(state, _features(scene, shape)))
        offsets = np.arange(-reach, reach + 1)
        beyond = np.maximum(np.abs(offsets) - _FOUND, 0)
        return scores[:, np.clip(offsets, -_FOUND, _FOUND) + _FOUND] - beyond


def _features(scene: Scene, shape: Shape) -> Array:
    greys, raw = Greys.of(scene, shape), scene.along_normals(shape, _SEEN)
    own, narrow = greys.wide(raw), greys.narrow(raw)
    near = spread(shape, own, 1)
    unevenness = spread(shape, np.abs(own - near)[:, ::2], 1)
    wider = spread(shape, np.hstack([near[:, ::2], narrow[:, ::2]]), 5)
    overall = np.broadcast_to(own[:, 1::3].mean(axis=0), (len(own), 6))
    context = drawing_style(shape, own[:, _SEEN - 2 : _SEEN + 2]), situation(scene, shape)
    return np.hstack([own, narrow[:, 2:-2], near, 3 * unevenness, wider, overall, *context])


def _boundary_offsets(inside: Array, expected: Array) -> Array:
    """Where each line leaves the mask, nearest to where its true landmark is."""
    inner, outer = inside[:, :-1] - 0.5, inside[:, 1:] - 0.5
    crossings = np.arange(-_FOUND - 1, _FOUND + 1) + inner / np.maximum(inner - outer, 1e-6)
    crossings = np.where((inner >= 0) & (outer < 0), crossings, np.inf)
    nearest = crossings[
        np.arange(len(inside)), np.abs(crossings - expected[:, None]).argmin(axis=1)
    ]
    offsets = np.where(np.abs(nearest - expected) < 3, nearest, expected)
    return np.clip(offsets, -_FOUND, _FOUND).astype(np.float32)


def _gradient(logits: Array, offsets: Array) -> Array:
    """Of the cross-entropy with a target shared between the two nearest candidates."""
    candidates = np.arange(-_FOUND, _FOUND + 1, dtype=np.float32)
    return np.exp(log_softmax(logits)) - np.maximum(1 - np.abs(candidates - offsets[:, None]), 0)

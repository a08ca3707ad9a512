"""A start without a click."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from asmfw import Array, Arrays, FitState, Initializer, LinearModel, Prompt, Shape, Volume

if TYPE_CHECKING:
    from asmfw_plugins.initializer._coarse_view import View

_NEAR = 0.55  # In radii: places this close to the centre count as the structure.
_BLOCK = 4096
_COPIES = 12
_HIDDEN = (128, 64)


class Auto(Initializer):
    """A small neural network looks over a coarse copy of the whole scan for the centre.

    It sees far enough round each place to tell left from right.
    """

    name = "auto"
    topologies = ("surface",)
    capabilities = frozenset({"trained"})
    needs = "nothing"

    threshold: float = Field(0.05, gt=0, lt=1)
    """Below this probability at the best place, the structure is absent."""
    batches: int = Field(10_000, ge=1)
    """How long it trains, however many cases there are."""

    def accepts(self, prompt: Prompt) -> bool:
        return True

    def sample(self, scan: Volume, shape: Shape, radius: float, rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import packed
        from asmfw_plugins.initializer._coarse_view import View, coarse_copy

        coarse, centre = coarse_copy(scan, radius), shape.centroid
        features, offsets = [], []
        for copy in range(_COPIES):
            # Every other copy is cut short, as scans of a smaller region are.
            view = View(_cut(coarse, rng) if copy % 2 else coarse, radius)
            near = centre + radius * rng.normal(0, 1, (500, 3)) * rng.choice(
                [0.25, 0.5, 1.2], (500, 1)
            )
            # The same organ on the other side is the likeliest mistake, so it is shown often.
            across = near[:250] + np.outer(rng.uniform(-6, 6, 250), (radius, 0, 0))
            points = np.vstack([near, across, rng.choice(view.places(), 750)])
            points = points[view.grid.contains(points)]
            greys, axes = view.varied_features(points, rng)
            features.append(packed(greys))
            aim = np.linalg.solve(axes.transpose(0, 2, 1), (centre - points)[..., None])[..., 0]
            offsets.append(aim)
        return {
            "features": np.concatenate(features),
            "offsets": (np.concatenate(offsets) / radius).astype(np.float32),
            "radius": np.array(radius),
        }

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import BATCH, sigmoid, train

        def gradient(outputs: Array, offsets: Array) -> Array:
            distance = np.linalg.norm(offsets, axis=1, keepdims=True)
            aim = np.clip(4 * (outputs[:, 1:] - offsets), -1, 1) * (distance < 2 * _NEAR)
            # Places at the edge of "near" may go either way.
            clear = (distance < _NEAR) | (distance > 1.5 * _NEAR)
            return np.hstack([(sigmoid(outputs[:, :1]) - (distance < _NEAR)) * clear, aim])

        features, offsets = (
            np.concatenate([it[key] for it in samples]) for key in ("features", "offsets")
        )
        epochs = BATCH * self.batches / len(features)
        network = train(features, offsets, gradient, widths=(*_HIDDEN, 4), epochs=epochs, rng=rng)
        return {**network, "radius": samples[0]["radius"]}

    def start(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> FitState | None:
        return next(self._starts(state, scan, model, prompt), None)

    def alternatives(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> Iterator[FitState]:
        starts = self._starts(state, scan, model, prompt)
        next(starts, None)
        return starts

    def _starts(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> Iterator[FitState]:
        from scipy.spatial.distance import cdist

        from asmfw_plugins.initializer._coarse_view import View, coarse_copy

        radius = float(state["radius"])
        view = View(coarse_copy(scan, radius), radius)
        places, drawn = view.places(), np.concatenate([prompt.points, *prompt.contours])
        if len(drawn):  # What the user drew is on the structure, so it is there, and near.
            distance = cdist(places, drawn[:: len(drawn) // 50 + 1]).max(axis=1)
            places = places[distance <= max(1.7 * radius, distance.min() + 0.5 * radius)]
        probability, centres = _look(state, view, places)
        best = np.argsort(-probability, kind="stable")[:60]
        probability, centres = probability[best], centres[best]
        # A true centre gets the votes of the places round it, and is itself convincing.
        votes = (cdist(centres, centres) < _NEAR * radius) * (probability + 1e-9)
        centres = votes @ centres / votes.sum(axis=1, keepdims=True)
        belief, refined = _look(state, view, centres)
        belief *= view.grid.contains(centres)
        centres = (centres + refined) / 2
        untried = (belief >= self.threshold) | (len(drawn) > 0)
        for n in np.argsort(-belief * votes.sum(axis=1), kind="stable"):
            if untried[n]:
                untried &= np.linalg.norm(centres - centres[n], axis=1) > _NEAR * radius
                confidence = np.full(len(model.mean.points), float(belief[n]))
                # A start that is too large slides onto a neighbour more often than a small one.
                for size in (1.0, 0.7) if belief[n] > 0.5 else (1.0,):
                    yield FitState(model.mean_at(centres[n], size), confidence=confidence)


def _look(state: Arrays, view: "View", points: Array) -> tuple[Array, Array]:
    """For each point: the probability that the centre is near, and where it would be."""
    from asmfw_plugins._network import predict, sigmoid

    blocks = [points[at : at + _BLOCK] for at in range(0, len(points), _BLOCK)]
    outputs = np.concatenate([predict(state, view.features(block)) for block in blocks])
    return sigmoid(outputs[:, 0]), points + view.radius * outputs[:, 1:]


def _cut(volume: Volume, rng: np.random.Generator) -> Volume:
    axis = volume.grid.slice_axis if rng.random() < 0.6 else int(rng.integers(3))
    box = [slice(None)] * 3
    size = volume.grid.shape[axis]
    length = int(np.ceil(rng.uniform(0.15, 0.8) * size))
    first = int(rng.integers(size - length + 1))
    box[axis] = slice(first, first + length)
    return volume.crop(tuple(box))

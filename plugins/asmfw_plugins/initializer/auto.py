"""A start without a click.

The network looks at places half a radius apart. From 162 samples within about two radii, it says
whether the centre is near, and where. Every place, however far, also votes for the centre and says
how sure it is: a rib or a vertebra knows roughly where the kidney lies. The belief in a candidate
is its own probability, reduced if fewer than five places round it point to it, or if it has under
half of the votes. That removes chance likenesses, and look-alikes elsewhere in the body.

The best candidate is the start, if its belief is at least a half. If that fit is doubtful, other
sizes, the next candidate and places to each side are offered. The other side's organ is learned as
a wrong answer, so `mirror` chooses the side. Points or contours confine the search to their
neighbourhood. It learns from at most 120 scans, and an update tunes it for 15% of its batches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from asmfw import (
    Array,
    Arrays,
    FitState,
    Initializer,
    LinearModel,
    Prompt,
    Shape,
    Volume,
    random_appearance,
    unit,
)
from asmfw_plugins._prone import HALF_TURN
from asmfw_plugins.initializer._frames import enlarged, half_turned

if TYPE_CHECKING:
    from asmfw_plugins.initializer._coarse_view import View

_SMALL = 0.7  # A start that is too large slides onto a neighbour more often than a small one.
_USUAL_MISS = 0.6  # In radii, where a fit from the centre itself fails.
_MAGNIFICATIONS = (1.5, 2.2)
_UNUSUAL = 0.8  # What a belief is worth, in a patient turned over or a far larger structure.
_COPIES = 24
_TUNING = 0.15  # Of the batches.
_HIDDEN = (128, 64)


class Auto(Initializer):
    """A small neural network looks over a coarse copy of the whole scan for the centre.

    Each place says whether the centre is near, and votes for where it is. A look-alike in the
    wrong part of the body, or on the wrong side, lacks the votes.
    """

    name = "auto"
    topologies = ("closed",)
    capabilities = frozenset({"trained", "tunable"})
    needs = "nothing"

    threshold: float = Field(0.5, ge=0.5, lt=1)
    """Below this belief in the best place, the structure is absent. Raise it to be stricter."""
    batches: int = Field(20_000, ge=1)
    """How long it trains, however many cases there are."""

    def accepts(self, prompt: Prompt) -> bool:
        return True

    def sample(self, scan: Volume, shape: Shape, radius: float, rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import packed
        from asmfw_plugins.initializer._coarse_view import View, coarse_copy

        coarse, centre = coarse_copy(scan, radius), shape.centroid
        mask = shape.mask(coarse.grid)
        features, offsets = [], []
        for copy in range(_COPIES):
            varied = random_appearance(coarse, mask, shape, rng, neighbours=4) if copy else coarse
            # Scans of a smaller region are cut short, or padded.
            varied = _padded(varied, centre, radius, rng) if copy % 4 == 2 else varied
            view = View(_cut(varied, rng) if copy % 2 else varied, radius)
            points = _training_places(view, centre, rng)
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
        return self._train(samples, self.batches, rng)

    def tune(
        self, state: Arrays, samples: Sequence[Arrays], share: float, rng: np.random.Generator
    ) -> Arrays:
        return self._train(samples, _TUNING * self.batches, rng, known=state, share=share)

    def _train(
        self, samples: Sequence[Arrays], batches: float, rng: np.random.Generator, **tuning: Any
    ) -> Arrays:
        from asmfw_plugins._network import BATCH, train
        from asmfw_plugins.initializer._votes import OUTPUTS, gradient

        features, offsets = (
            np.concatenate([it[key] for it in samples]) for key in ("features", "offsets")
        )
        widths, epochs = (*_HIDDEN, OUTPUTS), BATCH * batches / len(features)
        network = train(
            features, offsets, gradient, widths=widths, epochs=epochs, rng=rng, **tuning
        )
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
        from asmfw_plugins.initializer._coarse_view import View, coarse_copy
        from asmfw_plugins.initializer._votes import candidates

        radius, drawn = float(state["radius"]), np.concatenate([prompt.points, *prompt.contours])
        coarse = coarse_copy(scan, radius)
        found = list(candidates(state, View(coarse, radius), drawn))
        # What the user drew is on the structure, so then it is there however unlikely it looks.
        likely = [it for it in found if it[1] >= self.threshold] or found[: 1 if len(drawn) else 0]
        surest = max((belief for _, belief in found), default=0.0)

        def prone(least: float) -> Iterator[FitState]:
            view = View(coarse.transformed(HALF_TURN), radius)
            for centre, belief in islice(candidates(state, view, drawn), 0 if len(drawn) else 1):
                if _UNUSUAL * belief > max(least, self.threshold):
                    yield _believed(half_turned(model, HALF_TURN[:3, :3] @ centre), belief)

        yield from (first := list(prone(surest)) if surest < _UNUSUAL else [])
        for centre, belief in likely[:2]:
            for size in (1.0, _SMALL):
                yield _believed(FitState(model.mean_at(centre, size)), belief)
        yield from () if first else prone(0)
        # A far larger structure holds the best place, but has its centre elsewhere.
        held = np.array([centre for centre, _ in likely[:1]]).reshape(-1, 3)
        for times in _MAGNIFICATIONS:
            view = View(coarse_copy(coarse, times * radius), times * radius)
            for centre, own in islice(candidates(state, view, np.r_[drawn, held]), 1):
                if (belief := likely[0][1] if likely else _UNUSUAL * own) >= self.threshold:
                    yield _believed(enlarged(model, centre, times), belief)
        for centre, belief in likely[:1]:
            for aside in _USUAL_MISS * model.mean.radius * np.r_[np.eye(3), -np.eye(3)]:
                yield _believed(FitState(model.mean_at(centre + aside, _SMALL)), belief)


def _believed(start: FitState, belief: float) -> FitState:
    return replace(start, confidence=np.full(len(start.shape.points), belief))


def _training_places(view: "View", centre: Array, rng: np.random.Generator) -> Array:
    spreads = view.radius * rng.choice([0.25, 0.5, 1.2], (170, 1))
    near = centre + spreads * rng.normal(size=(len(spreads), 3))
    # The same organ on the other side is the likeliest mistake, so it is shown often.
    across = near[::2] + np.outer(rng.uniform(-6, 6, len(near[::2])), (view.radius, 0, 0))
    points = np.vstack([near, across, rng.choice(view.places(), 4 * len(near))])
    return points[view.grid.contains(points)]


def _padded(volume: Volume, centre: Array, radius: float, rng: np.random.Generator) -> Volume:
    """Beyond a plane that passes through the structure or near it."""
    grid, way = volume.grid, unit(rng.normal(size=3))
    heights = (grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre) @ way
    is_seen = heights < radius * rng.uniform(0, 1.2)
    return Volume(np.where(is_seen, volume.array, volume.array.min()), grid)


def _cut(volume: Volume, rng: np.random.Generator) -> Volume:
    axis = volume.grid.slice_axis if rng.random() < 0.6 else int(rng.integers(3))
    box = [slice(None)] * 3
    size = volume.grid.shape[axis]
    length = int(np.ceil(rng.uniform(0.15, 0.8) * size))
    first = int(rng.integers(size - length + 1))
    box[axis] = slice(first, first + length)
    return volume.crop(tuple(box))

"""A start along a vessel, without a contour."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from pydantic import Field

from asmfw import (
    Array,
    Arrays,
    Centreline,
    FitState,
    Initializer,
    LinearModel,
    Prompt,
    Shape,
    Vessel,
    Volume,
    area_and_centroid,
)

_TUNING = 0.25  # Of the batches.
_UPSTREAM = np.array([-0.05, -0.3, 1])  # It starts at the end that is higher, or else in front.
_SHORTEST = 0.15  # Of the usual length. A shorter find is something else, unless it is pointed at.


class Follow(Initializer):
    """One small network finds the vessel in a coarse copy of the scan. Another reads a section
    at a time, at that section's own size and tilt, and follows the vessel to its ends."""

    name = "follow"
    topologies = ("centreline",)
    capabilities = frozenset({"trained", "tunable"})
    needs = "nothing"

    batches: int = Field(9000, ge=1)
    """How long it trains, however many cases there are."""

    def accepts(self, prompt: Prompt) -> bool:
        return True

    def sample(self, scan: Volume, shape: Shape, radius: float, rng: np.random.Generator) -> Arrays:
        from asmfw_plugins.initializer._following.lessons import Lesson
        from asmfw_plugins.initializer._following.view import greys_of

        greys = greys_of(scan, radius)
        inside = np.zeros(greys.grid.shape, np.float32)
        box = greys.grid.box(shape.points, margin=radius)
        mask = shape.mask(scan.grid.crop(scan.grid.box(shape.points, margin=radius)))
        inside[box] = mask.resampled(greys.grid.crop(box)).array
        walls = cast(Centreline, shape.topology).vessel(shape.points).wall[:, ::2]
        return Lesson(greys, Volume(inside, greys.grid), walls, radius).to_arrays()

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        from asmfw_plugins.initializer._following.learning import learn

        return learn(samples, self.batches, rng)

    def tune(
        self, state: Arrays, samples: Sequence[Arrays], share: float, rng: np.random.Generator
    ) -> Arrays:
        from asmfw_plugins.initializer._following.learning import learn

        return learn(samples, _TUNING * self.batches, rng, state, share)

    def start(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> FitState | None:
        topology = cast(Centreline, model.mean.topology)
        is_prompted = prompt.seed is not None or prompt.contours or len(prompt.points)
        shortest = 0 if is_prompted else _SHORTEST * topology.vessel(model.mean.points).length
        vessel, chance = _vessel(state, scan, prompt) or (None, 0.0)
        if vessel is None or vessel.length < shortest:
            return None
        is_upstream = (vessel.centres[0] - vessel.centres[-1]) @ _UPSTREAM > 0
        points = topology.landmarks(
            vessel, np.array([0, vessel.length])[:: 1 if is_upstream else -1]
        )
        return FitState(Shape(points, topology), confidence=np.full(len(points), chance))

    def imitate(self, truth: Shape, error: float, rng: np.random.Generator) -> FitState:
        topology = cast(Centreline, truth.topology)
        vessel = topology.vessel(truth.points)
        radii = vessel.area_radii[:, None]
        frequencies = rng.uniform(0, 0.8 / truth.radius, 6)
        waves = np.sin(np.outer(vessel.along, frequencies) + rng.uniform(0, 2 * np.pi, 6))
        misses = waves @ rng.normal(0, 0.06 * rng.choice([0.6, 1, 2]), (6, 6))
        angles = np.linspace(0, 4 * np.pi, vessel.radii.shape[1], endpoint=False)
        harmonics = np.array([np.ones_like(angles), np.cos(angles), np.sin(angles)])
        # As with its own starts, the sections are ellipses.
        sizes = np.linalg.lstsq(harmonics.T, np.log(vessel.radii).T)[0].T
        sizes += min(error, 4) * misses[:, 3:] * (0.7, 0.5, 0.5)
        rough = Vessel(
            vessel.centres + min(error, 3) * radii * misses[:, :3],
            np.exp(sizes @ harmonics),
            vessel.cuts,
        )
        lost = np.minimum(rng.exponential(0.015 * error, 2), 0.35) * (rng.random(2) < 0.5)
        points = topology.landmarks(rough, rough.length * np.array([lost[0], 1 - lost[1]]))
        aside = 0.1 * (error - 1) * truth.radius * rng.normal(size=3)
        return FitState(truth.with_points(points + aside))


def _vessel(state: Arrays, scan: Volume, prompt: Prompt) -> tuple[Vessel, float] | None:
    from asmfw_plugins.initializer._following.belief import Belief
    from asmfw_plugins.initializer._following.course import Follower
    from asmfw_plugins.initializer._following.learning import network_of
    from asmfw_plugins.initializer._following.view import View, greys_of

    radius, main = float(state["radius"]), state["main"]
    view = View(greys_of(scan, radius), radius)
    pins = [_as_a_circle(it) for it in prompt.contours]
    inner = [*([] if prompt.seed is None else [prompt.seed]), *(centre for centre, _ in pins)]
    anchors = np.reshape([*inner, *prompt.points], (-1, 3))
    belief = Belief(network_of(state, "places"), view, anchors)
    odds: Volume | None = belief.odds
    path = belief.path(prompt.seed)
    if prompt.seed is None and pins and not (path and _continues(path[0], inner[0])):
        path = belief.path(inner[0])
    if len(anchors) and (path is None or len(path[0]) < 3):
        line = anchors[: 1 if inner else None].mean(axis=0) + np.outer(
            np.linspace(-1, 1, 5), radius * main
        )
        path, odds = (line, np.full(5, radius)), None
    follower = Follower(network_of(state, "sections"), main, view, scan.grid, odds, anchors, pins)
    return follower.follow(*path) if path and len(path[0]) > 2 else None


def _continues(path: Array, place: Array) -> bool:
    """Whether a place lies past an end of a path, across a gap that is short beside the path."""
    distances = np.linalg.norm(path - place, axis=1)
    length = np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
    return bool(distances[[0, -1]].min() <= min(1.05 * distances.min(), length / 2))


def _as_a_circle(contour: Array) -> tuple[Array, float]:
    area, centre = area_and_centroid(contour)
    return centre, float(np.sqrt(np.linalg.norm(area) / np.pi))

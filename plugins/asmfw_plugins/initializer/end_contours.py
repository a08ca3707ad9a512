"""A tube's start from its two end contours and a centre point (section 3, initialization).

The outermost two contours are the ends. The point may be on any slice between them, or be left out.
Further contours and boundary points are met too. Two choices are ours: the model may miss a drawn
ring by `slack`, and what it misses is spread linearly over the rings in between.

These are refused, with the slice named: one contour only, two on one slice, ends that are not
parallel, a speck among the contours, and a point beyond the ends.
"""

import itertools
from collections.abc import Iterator
from typing import cast

import numpy as np
from pydantic import Field

from asmfw import (
    Array,
    Arrays,
    Constraints,
    FitState,
    Grid,
    Initializer,
    InputError,
    LinearModel,
    Prompt,
    Rings,
    Shape,
    TubeEnds,
    Volume,
    name_slice,
    ring_on,
)
from asmfw_plugins._references import DE_BRUIJNE


class EndContours(Initializer):
    """Fit the model, put the drawn slices back, move the middle onto the point, and repeat."""

    name = "end-contours"
    reference = DE_BRUIJNE
    topologies = ("rings",)
    needs = "the top and bottom contours (--contours FILE), best with a centre point (--seed X,Y,Z)"

    iterations: int = Field(5, ge=1, le=1000)
    slack: float = Field(0.4, gt=0)
    """How far the model may miss a drawn ring, in radii. Made to meet three rings exactly, a
    model of a few tubes swings wide between them."""
    bend: float = Field(0.0, ge=0)
    """If the first fit is doubtful, each half in turn starts this many radii to each side."""

    def accepts(self, prompt: Prompt) -> bool:
        return bool(prompt.contours)

    def start(self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt) -> FitState:
        ends = TubeEnds.of(prompt.contours, scan.grid)
        topology = cast(Rings, model.mean.topology)
        first, last = (ring_on(line, ends.normal, topology.points) for line in ends.contours)
        # Slightly tilted contours are laid flat, so that all rings are parallel.
        for ring, centre in zip((first, last), ends.centres, strict=True):
            ring -= np.outer((ring - centre) @ ends.normal, ends.normal)
        shape = Shape(np.linspace(first, last, topology.count).reshape(-1, 3), topology)
        _check_between(prompt, ends, shape, scan.grid)

        drawn = Constraints(prompt.contours, prompt.points)
        noise = self.slack * shape.radius * np.sqrt(topology.points)
        # The first fit leaves the point out, so that the ring moved onto it is the model's own.
        for seed in [None, *[prompt.seed] * self.iterations]:
            target, known = _put_back(shape, drawn, seed)
            shape = model.fit(target, known.astype(float), noise=noise, limit=3.0)
        return FitState(_put_back(shape, drawn, prompt.seed)[0])

    def alternatives(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> Iterator[FitState]:
        if not self.bend:
            return
        shape = self.start(state, scan, model, prompt).shape
        topology = cast(Rings, shape.topology)
        wave = np.sin(np.linspace(0, 2 * np.pi, topology.count)).repeat(topology.points)
        sideways = self.bend * shape.radius * topology.frame(shape.points)[:2]
        for aside, half in itertools.product((*sideways, *-sideways), (wave, -wave)):
            yield FitState(shape.with_points(shape.points + np.outer(half.clip(0), aside)))


def _put_back(shape: Shape, drawn: Constraints, seed: Array | None) -> tuple[Shape, Array]:
    """The shape through all that the user gave, and which landmarks (landmarks,) that fixes.

    Rings in between follow linearly, so a model too stiff to reach the contours leaves no step.
    """
    topology = cast(Rings, shape.topology)
    pinned, places = drawn.pins(shape)
    known, moves = np.zeros(len(shape.points), bool), np.zeros(shape.points.shape)
    known[pinned], moves[pinned] = True, places - shape.points[pinned]
    by_ring = known.reshape(topology.count, -1)
    whole = np.flatnonzero(by_ring.all(axis=1))
    rings = topology.rings(shape.points) + _spread(topology.rings(moves), whole)
    if seed is not None:
        shares = topology.shares(topology.place(shape.points, seed[None]))[0]
        middle = shares.argmax()
        if middle not in whole:
            hat = _spread(np.eye(topology.count)[middle], np.union1d(whole, [middle]))
            rings += hat[:, None, None] * (seed - shares @ rings.mean(axis=1)) / (shares @ hat)
            by_ring[middle] = True
    points = rings.reshape(-1, 3)
    points[pinned] = places
    return shape.with_points(points), known


def _spread(moves: Array, given: Array) -> Array:
    """Moves (rings, ...) of the rings `given`, interpolated over the others."""
    hats = [np.interp(range(len(moves)), given, hat) for hat in np.eye(len(given))]
    return np.tensordot(hats, moves[given], (0, 0))


def _check_between(prompt: Prompt, ends: TubeEnds, tube: Shape, grid: Grid) -> None:
    topology = cast(Rings, tube.topology)
    # The slices that the contours are drawn on belong to the tube.
    slack = 0.5 * (topology.count - 1) / np.ptp(ends.slices)
    seeds = [] if prompt.seed is None else [("the centre point", prompt.seed)]
    for what, point in [*seeds, *(("a boundary point", point) for point in prompt.points)]:
        if not -slack <= topology.place(tube.points, point) <= topology.count - 1 + slack:
            low, high = (name_slice(grid, centre) for centre in ends.centres)
            raise InputError(
                f"{what} is on {name_slice(grid, point)}, outside the end contours on {low} and "
                f"{high}. Place it between them."
            )

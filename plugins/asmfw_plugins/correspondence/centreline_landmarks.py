"""Landmarks on a vessel's perpendicular sections, at the same places in every patient."""

import logging
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import (
    Array,
    Arrays,
    Centreline,
    Correspondence,
    CorrespondenceMethod,
    Label,
    Map,
    Shape,
    Vessel,
    about,
    match_axes,
    trace_vessel,
    unit,
)

_Match = tuple[float, float, Array]
"""A place on the mean axis lies at shift + scale * place on a vessel, which is turned so."""

_ROUNDS, _SECTIONS = 3, 200
_MOST_LOST = 0.3  # Of the usual length, at each end, for the sake of a few short labels.
_SAME_END = 1.25  # In radii: ends that all lie so near each other are a place in the anatomy.


class CentrelineLandmarks(CorrespondenceMethod):
    """Rings along the stretch that all the labels cover, aligned by their bends and widths.

    Side branches are left out, and so is where each scan happens to end.
    """

    name = "centreline-landmarks"
    topologies = ("centreline",)
    capabilities = frozenset({"incremental"})

    rings: int = Field(80, ge=5, le=500)
    points: int = Field(24, ge=8, le=200)
    """Landmarks on a ring."""
    stretch: float = Field(0.1, gt=0, le=0.3)
    """How much the same stretch differs in length between patients, as a share."""
    turn: float = Field(0.15, gt=0)
    """How differently it lies in them, in radians."""
    same_ends: float = Field(4.0, ge=0)
    """The log-odds that two labels end at one place in the anatomy. Bends can outweigh them."""

    def fit(self, labels: Sequence[Label], map: Map, rng: np.random.Generator) -> Correspondence:
        vessels = map(_traced, labels)
        usual = vessels[np.argsort([it.length for it in vessels], kind="stable")[len(labels) // 2]]
        state: Arrays = {"centres": usual.centres, "radii": usual.area_radii}
        for _ in range(_ROUNDS):
            state = _mean_axis(vessels, [self._match(state, it) for it in vessels])
        matches = [self._match(state, it) for it in vessels]
        reaches = _reaches(vessels, matches)
        typical, inward = np.median(reaches, axis=0), np.array([1, -1])
        losses = ((reaches - typical) * inward).max(axis=0)
        ends = typical + inward * np.minimum(losses, _MOST_LOST * np.ptp(typical))
        mean = Vessel(state["centres"], state["radii"][:, None].repeat(self.points, axis=1))
        rings = self._topology.rings(self._topology.landmarks(mean, ends))
        state = {
            **state,
            "ends": ends,
            "anatomical": np.ptp(reaches, axis=0) < _SAME_END * np.median(state["radii"]),
            "starts": rings[:, 0] - rings.mean(axis=1),
        }
        return Correspondence(tuple(self._placed(state, labels, vessels)), state)

    def extend(self, state: Arrays, labels: Sequence[Label], map: Map) -> Sequence[Shape]:
        return self._placed(state, labels, map(_traced, labels))

    def whole(self, labels: Sequence[Label], map: Map) -> Sequence[Shape]:
        return [Shape(self._topology.landmarks(it), self._topology) for it in map(_traced, labels)]

    @property
    def _topology(self) -> Centreline:
        return Centreline(self.rings, self.points)

    def _match(self, state: Arrays, vessel: Vessel) -> _Match:
        own = vessel.centres, vessel.area_radii
        usual = state["centres"], state["radii"]
        return match_axes(
            usual, own, stretch=self.stretch, turn=self.turn, same_ends=self.same_ends
        )[:3]

    def _placed(
        self, state: Arrays, labels: Sequence[Label], vessels: Sequence[Vessel]
    ) -> list[Shape]:
        shapes, short = [], []
        for label, vessel in zip(labels, vessels, strict=True):
            shift, scale, turn = self._match(state, vessel)
            near, wanted = _SAME_END * np.median(vessel.area_radii), shift + scale * state["ends"]
            own = np.array([0, vessel.length])[:: 1 if scale > 0 else -1]
            snapped = state["anatomical"] & (np.abs(wanted - own) < 1.5 * near)
            ends = np.where(snapped, own, wanted.clip(0, vessel.length))
            if np.ptp(ends) < _MOST_LOST * vessel.length / 2:
                ends = own
            if (np.abs(wanted - ends) > near).any():
                short.append(label.id)
            points = self._topology.landmarks(vessel, ends, state["starts"] @ turn.T)
            shapes.append(Shape(points, self._topology))
        if short:
            logging.getLogger("asmfw").warning(
                "These labels cover less of the vessel than the shape model, so their landmarks "
                "are crowded together. Leave them out of shape statistics: %s",
                ", ".join(short),
            )
        return shapes


def _reaches(vessels: Sequence[Vessel], matches: Sequence[_Match]) -> Array:
    """(vessels, 2): where each begins and ends along the mean axis."""
    pairs = zip(vessels, matches, strict=True)
    return np.sort([(np.array([0, it.length]) - shift) / scale for it, (shift, scale, _) in pairs])


def _mean_axis(vessels: Sequence[Vessel], matches: Sequence[_Match]) -> Arrays:
    """Of the vessels that cover each place. No one patient's sac or kink is left in it."""
    low, high = np.median(_reaches(vessels, matches), axis=0)
    places = np.linspace(low, high, _SECTIONS)
    tangents, widths, counts = np.zeros((_SECTIONS, 3)), np.zeros(_SECTIONS), np.zeros(_SECTIONS)
    for vessel, (shift, scale, _) in zip(vessels, matches, strict=True):
        own = shift + scale * places
        weights = 1e-6 + ((own >= 0) & (own <= vessel.length))
        tangents += weights[:, None] * unit(np.gradient(vessel.centres_at(own), axis=0))
        widths += weights * np.interp(own, vessel.along, np.log(vessel.area_radii))
        counts += weights
    step = (places[1] - places[0]) * np.median([abs(scale) for _, scale, _ in matches])
    return {"centres": step * np.cumsum(unit(tangents), axis=0), "radii": np.exp(widths / counts)}


def _traced(label: Label) -> Vessel:
    with about(f"case {label.id}"):
        return trace_vessel(label.drawn())

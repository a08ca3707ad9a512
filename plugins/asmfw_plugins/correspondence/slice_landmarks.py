"""Landmarks on the outlines of a tube's slices (section 2.2, landmarking strategy)."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import (
    Array,
    Arrays,
    Correspondence,
    CorrespondenceMethod,
    Label,
    Map,
    Rings,
    Shape,
    about,
    plane_frame,
    ring_on,
)
from asmfw_plugins._references import DE_BRUIJNE


class SliceLandmarks(CorrespondenceMethod):
    """Evenly spaced rings of evenly spaced landmarks, each starting at its posterior point.

    The label may be drawn on only some slices. It is clipped to the case's end contours.
    """

    name = "slice-landmarks"
    reference = DE_BRUIJNE
    topologies = ("rings",)
    capabilities = frozenset({"incremental", "sparse"})

    rings: int = Field(30, ge=3, le=500)
    """Rings from one end to the other: the paper's n_z."""
    points: int = Field(50, ge=8, le=500)
    """Landmarks on a ring: the paper's n_xy."""

    def fit(self, labels: Sequence[Label], map: Map, rng: np.random.Generator) -> Correspondence:
        return Correspondence(tuple(self.extend({}, labels, map)))

    def extend(self, state: Arrays, labels: Sequence[Label], map: Map) -> Sequence[Shape]:
        topology = Rings(self.rings, self.points)
        return [Shape(points, topology) for points in map(self._landmarks, labels)]

    def _landmarks(self, label: Label) -> Array:
        from scipy.interpolate import PchipInterpolator

        from asmfw_plugins.correspondence._slice_outlines import slice_outlines

        with about(f"case {label.id}"):
            outlines, normal, (low, high) = slice_outlines(label.drawn(), label.prompt())
        frame = plane_frame(normal)
        drawn = np.array([ring_on(outline, normal, self.points) for outline in outlines]) @ frame.T
        centres = drawn.mean(axis=1, keepdims=True)
        levels, heights = centres[:, 0, 2], np.linspace(low, high, self.rings)
        # Monotone cubics follow a sac between distant slices, and never overshoot them.
        stops = heights.clip(levels[0], levels[-1])
        rings = PchipInterpolator(levels, drawn - centres)(stops)
        rings += PchipInterpolator(levels, centres)(stops)
        rings[..., 2] = heights[:, None]
        return np.concatenate([ring_on(ring, normal, self.points) for ring in rings @ frame])

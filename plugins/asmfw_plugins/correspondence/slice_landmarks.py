"""Landmarks on the outlines of a tube's slices (section 2.2, landmarking strategy).

The rings run from the feet up, and lie in the label's planes that are nearest to axial, which may
be oblique. Each starts at the posterior point straight behind its centre of mass. A slice's outline
is traced without the pixels' staircase, yet with every pixel's centre on its own side.

Between the end contours, a label is treated as follows. Errors name the case and the slice, counted
from 0 in the file's own order.

- A cavity is filled.
- An island under a fifth of the tube's cross-section is dropped, and `train` and the model's report
  say so. In a label drawn on separate slices, a small outline in line with the others is kept.
- Of two tubes side by side, the seed picks one. Without a seed, the label is refused.
- A second outline of a fifth of the first, or one of 3% on three slices running, is refused as a
  branch.
- Empty slices are refused as a gap, if three in four drawn slices adjoin the next.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from asmfw_plugins.correspondence._slice_outlines import Tube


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

    def cleaning(self, label: Label) -> list[str]:
        return _tube(label).cleaning

    def _landmarks(self, label: Label) -> Array:
        from scipy.interpolate import PchipInterpolator

        tube = _tube(label)
        frame = plane_frame(tube.normal)
        drawn = np.array([ring_on(it, tube.normal, self.points) for it in tube.outlines]) @ frame.T
        centres = drawn.mean(axis=1, keepdims=True)
        levels, heights = centres[:, 0, 2], np.linspace(tube.ends[0], tube.ends[1], self.rings)
        # Monotone cubics follow a sac between distant slices, and never overshoot them.
        stops = heights.clip(levels[0], levels[-1])
        rings = PchipInterpolator(levels, drawn - centres)(stops)
        rings += PchipInterpolator(levels, centres)(stops)
        rings[..., 2] = heights[:, None]
        return np.concatenate([ring_on(ring, tube.normal, self.points) for ring in rings @ frame])


def _tube(label: Label) -> "Tube":
    from asmfw_plugins.correspondence._slice_outlines import tube_of

    with about(f"case {label.id}"):
        return tube_of(label.drawn(), label.prompt())

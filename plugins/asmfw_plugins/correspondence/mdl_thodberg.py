"""Correspondence by minimum description length, over maps of each surface to the sphere."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

import asmfw
from asmfw import Correspondence, CorrespondenceMethod, InputError, Label, Map, Shape, about
from asmfw_plugins._references import SPIEGEL

if TYPE_CHECKING:
    from asmfw_plugins.correspondence._mdl_sphere import Chart

_FEWEST_SAMPLES = 1000  # Fewer points of the sphere would not resolve the narrowest kernels.
_REMEDY = "Use registration-cssd (`--recipe spiegel-cssd`), which takes such shapes."


class MDLThodberg(CorrespondenceMethod):
    """Landmarks slid over all surfaces together until their model is cheapest to describe."""

    name = "mdl-thodberg"
    reference = (
        "Thodberg (2003), Minimum description length shape and appearance models, with the "
        f"scheme of Heimann, Wolf, Williams and Meinzer (2005), as described by {SPIEGEL}"
    )
    topologies = ("surface",)

    landmarks: int = Field(2562, ge=100, le=50_000)
    iterations: int = Field(300, ge=0, le=10_000)
    """The most steps of the optimiser. 0 gives its start."""
    noise: float = Field(0.003, ge=1e-4, le=1)
    """The landmarks' expected error as a share of the radius. Its square is lambda_cut."""
    stiffness: float = Field(3.0, gt=0)
    """The cost of distorting a case's map, which keeps landmarks from avoiding its details."""

    def fit(self, labels: Sequence[Label], map: Map, rng: np.random.Generator) -> Correspondence:
        from asmfw_plugins.correspondence._mdl_descent import Objective, optimised
        from asmfw_plugins.correspondence._mdl_landmarks import even_landmarks
        from asmfw_plugins.correspondence._mdl_sphere import even_sphere
        from asmfw_plugins.correspondence._mdl_start import matched, typical
        from asmfw_plugins.correspondence._reference import lie_alike

        samples = max(self.landmarks, _FEWEST_SAMPLES)
        charts = map(partial(_chart, vertices=2 * samples), labels)
        reference = typical(charts)
        alike = lie_alike(reference.surface, labels, map)
        charts = map(partial(matched, reference=reference, alike=alike), charts)
        objective = Objective(charts, even_sphere(samples), self.noise**2, self.stiffness)
        warps = optimised(objective, self.iterations)
        shapes = even_landmarks(charts, warps, self.landmarks)
        return Correspondence(tuple(map(_finished, list(zip(labels, shapes, strict=True)))))


def _finished(pair: tuple[Label, Shape]) -> Shape:
    """Triangles can fold across a crevice or cut off a tip, although the map does neither."""
    from asmfw_plugins.correspondence._surface_match import finished

    label, shape = pair
    return finished(shape, shape, label.surface(), label.mask().grid)


def _chart(label: Label, vertices: int) -> "Chart":
    from asmfw_plugins.correspondence._mdl_sphere import chart_of
    from asmfw_plugins.correspondence._reference import meshed

    with about(f"case {label.id}"):
        surface = meshed(label, vertices)[1]
        pieces, euler = asmfw.pieces_of(surface)
        if pieces.any():
            raise InputError(
                f"mdl-thodberg cannot map several parts, or a shell, to one sphere. {_REMEDY}"
            )
        if euler != 1:
            raise InputError(
                "the label is a ring: it has a hole, so mdl-thodberg cannot map it to a sphere. "
                + _REMEDY
            )
        return chart_of(surface)

"""Correspondence by minimum description length, over maps of each surface to the sphere.

Shapes are centred, scaled to unit size and turned onto their mean. With the eigenvalues λ_m of
their covariance, and λ_cut = noise², the cost in equations 2 and 3 of Spiegel et al. is::

    F = Σ L_m,   L_m = 1 + log(λ_m / λ_cut)  if λ_m ≥ λ_cut,  else  λ_m / λ_cut

Let the rows of X be the n shapes' deviations from their mean, and X Xᵀ / (n − 1) = U Λ Uᵀ. Then::

    ∂F/∂X = 2 / (n − 1) · U diag(1 / max(λ_m, λ_cut)) Uᵀ X

This gradient is carried on exactly, through each shape's pose, its map and its warp. Time is linear
in landmarks. It is linear in cases too, until the n × n matrix begins to matter at about a
thousand. A `noise` of 0.01 or more puts a small bump's whole effect under λ_cut. The cost is then
plain variance, and landmarks no longer follow the bump.

The paper gives the cost and the number of landmarks. The other steps are our choice.

1. To map a surface to the sphere, a mesh with twice as many vertices as landmarks is collapsed to a
   tetrahedron. The vertices return level by level, and each level is relaxed to the least stretch,
   so no step can fold a face. A conformal map would crowd a hippocampus's ends into specks.
2. Each surface is matched rigidly to the case of most typical proportions, and its sphere is turned
   to agree. The orientation as scanned is kept unless another matches 30% better, because a kidney
   fits almost as well upside down.
3. The sphere is sampled on a Fibonacci spiral, at as many points as landmarks and at least 1000. A
   divided icosahedron, the source of the number 2562, would allow only a few counts.
4. Each case has a rotation of its sphere, and a tangent field of 262 Gaussian kernels that are 0.8,
   0.4 and 0.2 radians wide. L-BFGS moves all of them together. Kernels of 0.1 radians took longer
   and gave no better model.
5. The mean shape is meshed evenly, or by curvature if it is slender, and those places are carried
   to every case. That spreads the landmarks by area, and keeps their correspondence.
6. Each case's landmarks are landed on its surface, and settled if need be, since a triangle can
   fold across a crevice or cut off a tip although the map does neither.

F also falls when landmarks gather where all shapes are alike. Two guards prevent that collapse. The
warps of all cases sum to zero, so the landmarks cannot drift together. And each warp pays
`stiffness` times the relative rise in its symmetric Dirichlet energy, which is infinite at a fold.
"""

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

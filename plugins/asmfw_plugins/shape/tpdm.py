"""The tubular point distribution model (section 2.2).

Each aligned shape is split into its axis, which is the rings' centres, and its straightened
cross-sections. Each of the two gets a PCA, and the model's modes are the principal components of::

    ( Φ_cross W_cross | Φ_axis W_axis ),    W = diag(√λ)

So s shapes give up to 2(s − 1) modes.

Of parallel rings, only in-plane coordinates vary, since the end rings fix the length. The pose is
an in-plane similarity. We take its rotation and scale from each landmark's offset from its ring's
centre. Procrustes analysis of whole coordinates would let a long, leaning axis outvote the rings,
and would turn two tubes that lean opposite ways by half a turn against each other.
"""

from collections.abc import Sequence
from typing import ClassVar, cast

import numpy as np
from pydantic import Field

from asmfw import Centreline, LinearModel, Rings, Shape, ShapeModel, principal_axes
from asmfw_plugins._references import DE_BRUIJNE


class TPDM(ShapeModel):
    """Models a tube's axis and its cross-sections apart, then joins the two sets of modes."""

    name = "tpdm"
    reference = DE_BRUIJNE
    topologies: ClassVar[tuple[str, ...]] = ("rings", "centreline")

    variance: float = Field(0.99, gt=0, le=1)
    """The share of its variance that each of the two models keeps."""

    def fit(self, aligned: Sequence[Shape]) -> LinearModel:
        topology = cast(Rings | Centreline, aligned[0].topology)
        rings = np.array([topology.rings(shape.points) for shape in aligned])
        mean = rings.mean(axis=0)
        straight = np.array([topology.straightened(shape.points, mean) for shape in aligned])
        changes, sections = (
            (it - it.mean(axis=0)) / np.sqrt(max(len(it) - 1, 1)) for it in (rings, straight)
        )
        # Repeating the axis over each ring before its PCA keeps both variances in mm².
        weighted = []
        for part in (sections, changes - sections):
            eigenvalues, phi = principal_axes(part.reshape(len(part), -1).T, self.variance)
            weighted.append(phi * np.sqrt(eigenvalues))
        return LinearModel.from_modes(Shape(mean.reshape(-1, 3), topology), np.hstack(weighted))

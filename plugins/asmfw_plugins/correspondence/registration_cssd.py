"""Correspondence by non-rigid registration of masks to one reference."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import Field

import asmfw
from asmfw import (
    Array,
    Arrays,
    Correspondence,
    CorrespondenceMethod,
    Grid,
    Label,
    Map,
    Shape,
    Surface,
    Volume,
    about,
)
from asmfw_plugins._references import SPIEGEL


class RegistrationCSSD(CorrespondenceMethod):
    """Landmarks on a reference, carried to each label by curvature-regularised registration."""

    name = "registration-cssd"
    reference = SPIEGEL
    topologies = ("surface",)
    capabilities = frozenset({"incremental", "parts", "holes"})

    landmarks: int = Field(2000, ge=50, le=200_000)
    beta: float = Field(0.3, ge=0, lt=1)
    """The weight of surface curvature against the masks' difference. 0 is plain SSD."""
    alpha: float = Field(0.015, gt=0)
    """The weight of the smoother, in voxels of each level."""
    iterations: int = Field(20, ge=1, le=10_000)
    """At the coarsest level. Each finer one, which starts closer, gets two thirds as many."""
    reference_case: str | None = None
    """The id of the reference. By default, the case whose shape is nearest to the mean."""

    def fit(self, labels: Sequence[Label], map: Map, rng: np.random.Generator) -> Correspondence:
        ids = [label.id for label in labels]
        if self.reference_case is None:
            descriptions = np.array(map(_describe, labels))
            distances = np.linalg.norm(descriptions - descriptions.mean(axis=0), axis=1)
            chosen = int(distances.round(6).argmin())
        elif self.reference_case in ids:
            chosen = ids.index(self.reference_case)
        else:
            raise asmfw.InputError(f"the reference {self.reference_case} is not a training case.")
        (state,) = map(self._reference_state, [labels[chosen]])
        return Correspondence(tuple(self.extend(state, labels, map)), state)

    def extend(self, state: Arrays, labels: Sequence[Label], map: Map) -> Sequence[Shape]:
        return map(partial(self._carry, state), labels)

    def _reference_state(self, label: Label) -> Arrays:
        with about(f"case {label.id}"):
            mask = label.mask()
            shape = asmfw.even_surface(asmfw.smooth_field(mask), self.landmarks)
        return {
            "mask": mask.array,
            "affine": mask.grid.affine,
            "points": shape.points,
            "faces": shape.topology.faces,
        }

    def _carry(self, state: Arrays, label: Label) -> Shape:
        from asmfw_plugins.correspondence._registration import register

        reference = Volume(state["mask"], Grid(state["mask"].shape, state["affine"]))
        mask, surface = label.mask(), Surface(state["faces"])
        warp = register(
            reference, mask, alpha=self.alpha, beta=self.beta, iterations=self.iterations
        )
        shape = Shape(warp(state["points"]), surface)  # (14), (15)
        # The field is smoother than the surface, so the last fraction of a voxel is a projection.
        field = asmfw.smooth_field(mask)
        posed = asmfw.transform(warp.pose, state["points"])
        for _ in range(2):
            shape = asmfw.snapped(shape, field, 0.1 * shape.radius)
            shape = shape.with_points(surface.unfolded(shape.points, 200, like=posed))
        return shape


def _describe(label: Label) -> Array:
    """The mask, coarsely, at one place and size: near shapes have near descriptions."""
    from asmfw_plugins.correspondence._moments import Moments

    mask = label.mask()
    moments = Moments.of(mask)
    step = moments.radius / 4
    grid = Grid.around(moments.centre[None], step, margin=8 * step)
    return mask.smoothed(step / 3, spacing=step / 3).padded(1).resampled(grid).array.ravel()

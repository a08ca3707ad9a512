"""Correspondence by non-rigid registration of masks to one reference.

For the reference mask R and another mask T, the displacement field u minimises::

    D(R, T(x + u)) + α Σ_l ∫ (Δu_l)²
    D = (1 − β) ∫ (T − R)² / 2 + β ∫ w (κ_T − κ_R)² / 2

Here κ is the mean curvature of a mask's level sets. The recipe `spiegel-ssd` sets β = 0. The cosine
transform makes the smoother diagonal, so a semi-implicit step is one transform each way.

Where the paper is silent, we chose as follows.

- The start is a rigid turn, and then the least stretch that matches the masks' covariances, because
  the cosine transform's boundary conditions do not leave affine motion free.
- There are three levels. The finest has 26 voxels across a cube of the structure's volume, so a
  hippocampus costs the same as a liver.
- The grids span a box three voxels wider than the reference on each side. It follows the principal
  axes where that saves a tenth, since an oblique structure fills little of an upright box.
- u is kept as its lower 70% of cosines, as the smoother removes the rest anyway. Steps have
  momentum, so a dozen are enough at each level.
- κ is undefined where a mask is flat, and huge at a corner. So it is taken from the undeformed,
  blurred masks, spread a voxel from the surface, weighted by the gradient, and bounded by tanh. The
  weight w is 4R(1 − R).
- α is 0.015. A larger one keeps warped masks under 0.97 Dice, and a smaller one folds more
  triangles. β is 0.3. A larger one gains little at a bulge's tip, and costs overlap.
- The reference is the mask nearest to the mean, after centring and scaling, of those with the usual
  numbers of pieces and holes.
- Landmarks come from marching cubes, edge collapses and relaxation, which spread them evenly
  however many holes there are.
- The field is smoother than the surface, so carried landmarks then move along their normals onto
  the label. Round a folded triangle, their difference from the reference is relaxed.

These further steps make the landmarks fit. A shape is slender if its area is over 1.75 times that
of a ball of its volume: a kidney's is about 1.3 times, and a femur's 2.

- Meshing. A slender reference is decimated by quadric error (Garland and Heckbert 1997), which puts
  more landmarks on rims and tips.
- Turning. Closest points are iterated from the pose as scanned and from the 24 ways to lay
  principal axes on each other. If the cohort lies alike, as patients in a scanner do, a large turn
  must fit 30% better. Loose bones may lie in any pose.
- Bending, for slender shapes and others that fail without it. Before the registration, ever
  narrower Gaussians bend the reference onto the surface. Thin masks do not overlap until then.
- Landing. Each landmark is moved to within 1.8 mm of the surface, and folded triangles are opened.
- Settling, for slender shapes and others with a bare part or a fold. Landmarks are drawn to the
  surface, and the surface draws landmarks to its bare parts. Normals count in the distance, so the
  two sides of a plate stay apart.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from pydantic import Field

import asmfw
from asmfw import (
    Arrays,
    Correspondence,
    CorrespondenceMethod,
    Grid,
    Label,
    Map,
    Shape,
    Surface,
    Volume,
)
from asmfw_plugins._references import SPIEGEL


class RegistrationCSSD(CorrespondenceMethod):
    """Landmarks on a reference, carried to each label by curvature-regularised registration."""

    name = "registration-cssd"
    reference = SPIEGEL
    topologies = ("surface",)
    capabilities = frozenset({"incremental", "parts", "holes"})
    state_version = 2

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
        from asmfw_plugins.correspondence import _reference

        ids = [label.id for label in labels]
        if self.reference_case is None:
            chosen = _reference.most_typical(labels, map)
        elif self.reference_case in ids:
            chosen = labels[ids.index(self.reference_case)]
        else:
            raise asmfw.InputError(f"the reference {self.reference_case} is not a training case.")
        ((mask, shape),) = map(partial(_reference.meshed, landmarks=self.landmarks), [chosen])
        others = [label for label in labels if label is not chosen]
        state = {
            "mask": mask.array,
            "affine": mask.grid.affine,
            "points": shape.points,
            "faces": shape.topology.faces,
            "alike": np.array(_reference.lie_alike(shape, others, map)),
        }
        return Correspondence(tuple(self.extend(state, labels, map)), state)

    def extend(self, state: Arrays, labels: Sequence[Label], map: Map) -> Sequence[Shape]:
        return map(partial(self._carry, state), labels)

    def migrate(self, state: Arrays, version: int) -> Arrays:
        return {**state, "alike": np.array(True)}

    def _carry(self, state: Arrays, label: Label) -> Shape:
        from asmfw_plugins.correspondence._surface_match import first_sound

        mask, surface = label.mask(), label.surface()
        return first_sound(self._attempts(state, mask, surface), surface, mask.grid)

    def _attempts(self, state: Arrays, mask: Volume, surface: Shape) -> Iterator[Shape]:
        """Landmarks for one label, by ever more laborious means."""
        from asmfw_plugins.correspondence._reference import is_slender
        from asmfw_plugins.correspondence._registration import register
        from asmfw_plugins.correspondence._surface_match import bent, finished, settled
        from asmfw_plugins.correspondence._turns import posed, turn_to

        registered = partial(register, alpha=self.alpha, beta=self.beta, iterations=self.iterations)
        mesh = Surface(state["faces"])
        landmarks = Shape(state["points"], mesh)
        turn = turn_to(landmarks, surface, alike=bool(state["alike"]))
        if not is_slender(landmarks):
            reference = Volume(state["mask"], Grid(state["mask"].shape, state["affine"]))
            warp = registered(reference, mask, turn=None if turn.as_scanned else turn.rotation)
            shape = warped = landmarks.with_points(warp(landmarks.points))  # (14), (15)
            # The field is smoother than the surface, so the last fraction of a voxel is a snap.
            field, like = asmfw.smooth_field(mask), asmfw.transform(warp.pose, landmarks.points)
            for _ in range(2):
                shape = asmfw.snapped(shape, field, 0.1 * shape.radius)
                shape = shape.with_points(mesh.unfolded(shape.points, 200, like=like))
            yield finished(shape, warped, surface, mask.grid)

        # Masks pull only where they overlap, which thin ones do not until they are bent.
        start = posed(landmarks, surface, turn.rotation)
        shape = bent(start, surface)
        reference = shape.mask(mask.grid.crop(mask.grid.box(shape.points, clip=False)))
        warp = registered(reference, mask, turn=np.eye(3))
        yield settled(shape.with_points(warp(shape.points)), surface)
        for levels in (3, 2, 1):  # A stiffer start folds less.
            yield settled(bent(start, surface, levels), surface)

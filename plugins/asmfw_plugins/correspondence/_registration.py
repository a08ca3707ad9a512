"""Curvature-regularised registration of masks. Numbers are Spiegel's equations.

The field u is sought that minimises D(R, T(x + u)) + alpha S(u) (7), where S sums the squared
Laplacians of u's components (8). The cosine transform makes S diagonal, so u is kept as cosine
coefficients, and a semi-implicit step costs one transform each way.
"""

from dataclasses import dataclass

import numpy as np

from asmfw import Array, Grid, Volume, transform
from asmfw_plugins.correspondence._moments import Moments
from asmfw_plugins.correspondence._registration_kernel import forces
from asmfw_plugins.correspondence._registration_levels import level_grids, pyramid
from asmfw_plugins.correspondence._registration_operators import (
    analyse,
    blurred,
    laplacian_eigenvalues,
    synthesise,
)
from asmfw_plugins.correspondence._registration_start import start_pose

_TIME_STEP = 3.0  # Stable while below 1 / |grad T|², which the pyramid's blur bounds.
_MOMENTUM = 0.85


@dataclass(frozen=True, eq=False)
class Warp:
    """Carries points from the reference to the template."""

    pose: Array
    field: tuple[Volume, ...]
    """The shift along x, y and z, in mm, that comes before the pose."""

    def __call__(self, points: Array) -> Array:
        shifts = np.stack([component.sample(points) for component in self.field], axis=-1)
        return transform(self.pose, points + shifts)

    def pull(self, template: Volume, grid: Grid) -> Volume:
        """The template mask, warped onto a grid in the reference's space."""
        indices = np.indices(grid.shape, np.float32).reshape(3, -1)
        offsets = grid.affine[:3, :3].astype(np.float32) @ indices
        for offset, component in zip(offsets, self.field, strict=True):
            offset += component.resampled(grid).array.ravel()
        posed = template.padded(1).transformed(np.linalg.inv(self.pose))
        values = posed.sample(offsets.T + grid.origin)
        return Volume(values.reshape(grid.shape) >= 0.5, grid)


def register(
    reference: Volume,
    template: Volume,
    *,
    alpha: float,
    beta: float,
    iterations: int,
    turn: Array | None = None,
) -> Warp:
    reference, template = reference.trimmed(), template.trimmed()
    source, target = Moments.of(reference), Moments.of(template)
    grids = level_grids(reference, source)
    fixed = pyramid(reference, grids)
    pose = start_pose(fixed[0], template, source, target, turn)
    moving = pyramid(template.transformed(np.linalg.inv(pose)), grids)

    coefficients = np.zeros((3, 0, 0, 0), np.float32)
    for r, t in zip(fixed, moving, strict=True):
        # Lengths are in voxels, which have just halved.
        coefficients = _solve(r.array, t.array, 2 * coefficients, alpha, beta, iterations)
        iterations = max(2 * iterations // 3, 1)
    finest = grids[-1]
    in_millimetres = np.tensordot(finest.affine[:3, :3].astype(np.float32), coefficients, 1)
    return Warp(pose, tuple(Volume(u, finest) for u in synthesise(in_millimetres, finest.shape)))


def _solve(r: Array, t: Array, start: Array, alpha: float, beta: float, iterations: int) -> Array:
    """The coefficients of u on one level, by semi-implicit steps with momentum."""
    smoother = 1 / (1 + _TIME_STEP * alpha * laplacian_eigenvalues(r.shape) ** 2)
    kappa_r, kappa_t = (_curvature(r), _curvature(t)) if beta else (r, t)

    current = np.zeros((3, *smoother.shape), np.float32)
    current[tuple(map(slice, start.shape))] = start
    ahead = current
    for _ in range(iterations):
        force = forces(synthesise(ahead, r.shape), r, t, kappa_r, kappa_t, beta)
        previous, current = current, smoother * (ahead - _TIME_STEP * analyse(force))
        ahead = current + _MOMENTUM * (current - previous)
    return current


def _curvature(image: Array) -> Array:
    """The mean curvature of the level sets (11), spread from the surface to its surroundings."""
    slopes = dx, dy, dz = np.gradient(blurred(image))
    weight = dx**2 + dy**2 + dz**2
    steepness = np.sqrt(weight) + 1e-4
    kappa = -sum(np.gradient(slope / steepness, axis=axis) for axis, slope in enumerate(slopes))
    # It is undefined where the image is flat and huge at a corner: so weighted, and bounded.
    return np.tanh(3 * blurred(weight * kappa) / (blurred(weight) + 1e-5))

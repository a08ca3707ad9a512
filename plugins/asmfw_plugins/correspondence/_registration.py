"""Curvature-regularised registration of masks. Numbers are Spiegel's equations.

The field u is sought that minimises D(R, T(x + u)) + alpha S(u) (7), where S sums the squared
Laplacians of u's components (8). The cosine transform makes S diagonal, so u is kept as cosine
coefficients, and a semi-implicit step costs one transform each way.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.fft import idct

from asmfw import Array, Grid, Volume, sample_frames, transform
from asmfw_plugins.correspondence._registration_kernel import forces
from asmfw_plugins.correspondence._registration_start import Moments, start_pose

_LEVELS = (4, 2, 1)  # In voxels of the finest level.
_VOXELS_ACROSS = 26  # The finest level, across a cube of the structure's volume.
_FINEST = 0.8  # Of the reference's own voxel.
_MOST_VOXELS = 400_000
_BLUR = 0.55  # In voxels of each level.
_TIME_STEP = 3.0  # Stable while below 1 / |grad T|², which that blur bounds.
_MOMENTUM = 0.85
_FREQUENCIES = 0.7  # The share of each axis's cosines kept: the smoother removes the rest.


@dataclass(frozen=True, eq=False)
class Warp:
    """Carries points from the reference to the template."""

    pose: Array
    field: tuple[Volume, ...]

    def __call__(self, points: Array) -> Array:
        shifts = np.stack([component.sample(points) for component in self.field], axis=-1)
        return transform(self.pose, points + shifts)

    def pull(self, template: Volume, grid: Grid) -> Volume:
        """The template mask, warped onto a grid in the reference's space."""
        shifts = np.stack([component.resampled(grid).array.ravel() for component in self.field])
        shifts += grid.affine[:3, :3].astype(np.float32) @ np.indices(
            grid.shape, np.float32
        ).reshape(3, -1)
        posed = template.padded(1).transformed(np.linalg.inv(self.pose))
        values = sample_frames(posed, grid.origin[None], np.eye(3)[None], shifts.T)
        return Volume(values.reshape(grid.shape) >= 0.5, grid)


def register(
    reference: Volume, template: Volume, *, alpha: float, beta: float, iterations: int
) -> Warp:
    source, target = Moments.of(reference), Moments.of(template)
    grids = _grids(reference, source)
    fixed = _pyramid(reference, grids)
    blur = _BLUR * grids[0].spacing[0] * target.radius / source.radius
    rough = template.padded(1).smoothed(blur / 2, spacing=blur / 2).padded(4).smoothed(0.85 * blur)
    pose = start_pose(fixed[0], rough, source, target)
    moving = _pyramid(template.transformed(np.linalg.inv(pose)), grids)

    coefficients = np.zeros((3, 0, 0, 0), np.float32)
    for r, t in zip(fixed, moving, strict=True):
        # Lengths are in voxels, which have just halved.
        coefficients = _solve(r, t, 2 * coefficients, alpha, beta, iterations)
        iterations = max(2 * iterations // 3, 1)
    field = _synthesise(coefficients, grids[-1].shape) * np.float32(grids[-1].spacing[0])
    return Warp(pose, tuple(Volume(component, grids[-1]) for component in field))


def _solve(
    reference: Volume, template: Volume, start: Array, alpha: float, beta: float, iterations: int
) -> Array:
    shape = reference.grid.shape
    x, y, z = (2 - 2 * np.cos(np.pi * np.arange(len(_cosines(n))) / n) for n in shape)
    laplacian = x[:, None, None] + y[:, None] + z
    smoother = (1 / (1 + _TIME_STEP * alpha * laplacian**2)).astype(np.float32)
    r, t = reference.array, template.array
    kappa_r, kappa_t = (_curvature(reference), _curvature(template)) if beta else (r, t)

    current = np.zeros((3, *smoother.shape), np.float32)
    current[tuple(map(slice, start.shape))] = start
    ahead = current
    for _ in range(iterations):
        force = forces(_synthesise(ahead, shape), r, t, kappa_r, kappa_t, beta)
        previous, current = current, smoother * (ahead - np.float32(_TIME_STEP) * _analyse(force))
        ahead = current + np.float32(_MOMENTUM) * (current - previous)
    return current


def _curvature(image: Volume) -> Array:
    """The mean curvature of the level sets (12), spread from the surface to its surroundings."""
    voxel = image.spacing[0]
    smooth = image.smoothed(voxel).array
    slopes = np.gradient(smooth)
    steepness = np.sqrt(sum(slope**2 for slope in slopes))
    kappa = -sum(np.gradient(slope / (steepness + 1e-4), axis=a) for a, slope in enumerate(slopes))
    # It is undefined where the image is flat, so values are weighted by steepness.
    weight = steepness**2
    total, weights = (
        Volume(it, image.grid).smoothed(voxel).array for it in (weight * kappa, weight)
    )
    return np.tanh(3 * total / (weights + 1e-5))


def _grids(reference: Volume, moments: Moments) -> list[Grid]:
    """Cell-centred grids over one box, so that cosines mean the same at every level."""
    corners = reference.grid.corners
    box = float(np.prod(np.ptp(corners, axis=0)))
    voxel = max(
        np.cbrt(moments.volume) / _VOXELS_ACROSS,
        np.cbrt(2 * box / _MOST_VOXELS),
        _FINEST * reference.spacing.min(),
    )
    coarse = Grid.around(corners, _LEVELS[0] * voxel, margin=0.5 * _LEVELS[0] * voxel)
    grids = []
    for level in _LEVELS:
        split = _LEVELS[0] // level
        cells = np.diag([1 / split] * 3 + [1.0])
        cells[:3, 3] = (1 / split - 1) / 2
        grids.append(Grid(tuple(split * n for n in coarse.shape), coarse.affine @ cells))
    return grids


def _pyramid(mask: Volume, grids: list[Grid]) -> list[Volume]:
    voxel = grids[-1].spacing[0]
    # Interpolation blurs too, by about 0.4 of the mask's own voxel.
    sigma = np.sqrt(np.maximum((_BLUR * voxel) ** 2 - (0.4 * mask.spacing) ** 2, 0))
    border = int(np.ceil((2.5 * sigma / mask.spacing).max())) + 1
    blurred = mask.padded(border).smoothed(sigma, spacing=voxel / 2).padded(1)
    images = [blurred.resampled(grids[-1])]
    for grid in grids[-2::-1]:
        spacing = grid.spacing[0]
        images.insert(
            0, Volume(images[0].smoothed(0.8 * _BLUR * spacing, spacing=spacing).array, grid)
        )
    return images


@cache
def _cosines(size: int) -> Array:
    """Rows (frequencies, size) of the cosine transform, each with a mean square of one."""
    kept = np.eye(size)[: int(np.ceil(_FREQUENCIES * size))]
    return (idct(kept, norm="ortho") * np.sqrt(size)).astype(np.float32)


def _synthesise(coefficients: Array, shape: tuple[int, ...]) -> Array:
    x, y, z = map(_cosines, shape)
    field = x.T @ coefficients.reshape(3, len(x), -1)
    field = y.T @ field.reshape(-1, len(y), len(z))
    return (field.reshape(-1, len(z)) @ z).reshape(3, *shape)


def _analyse(field: Array) -> Array:
    x, y, z = map(_cosines, field.shape[1:])
    coefficients = field.reshape(-1, z.shape[1]) @ (z.T / np.float32(field[0].size))
    coefficients = y @ coefficients.reshape(-1, y.shape[1], len(z))
    return (x @ coefficients.reshape(3, x.shape[1], -1)).reshape(3, len(x), len(y), len(z))

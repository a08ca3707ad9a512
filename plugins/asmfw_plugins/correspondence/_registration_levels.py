"""The grids that a registration is solved on, and the blurred masks on them."""

import numpy as np

from asmfw import Array, Grid, Volume
from asmfw_plugins.correspondence._moments import Moments

BLUR = 0.55  # In voxels of each level.
_LEVELS = (4, 2, 1)  # In voxels of the finest level.
_VOXELS_ACROSS = 26  # The finest level, across a cube of the structure's volume.
_FINEST = 0.8  # Of the reference's own voxel.
_MOST_VOXELS = 400_000
_MARGIN = 3  # Voxels of the finest level, round the reference.


def level_grids(reference: Volume, moments: Moments) -> list[Grid]:
    """Cell-centred grids over one box, coarsest first: cosines mean the same on all of them."""
    axes, centre, sides = _tight_box(reference, moments)
    voxel = max(
        np.cbrt(moments.volume) / _VOXELS_ACROSS,
        np.cbrt(2 * sides.prod() / _MOST_VOXELS),
        _FINEST * reference.spacing.min(),
    )
    coarsest = np.ceil((sides / voxel + 2 * _MARGIN) / _LEVELS[0] - 1e-6).astype(int)
    grids = []
    for level in _LEVELS:
        shape, affine = coarsest * _LEVELS[0] // level, np.eye(4)
        affine[:3, :3] = level * voxel * axes
        affine[:3, 3] = centre - affine[:3, :3] @ (shape - 1) / 2
        grids.append(Grid(tuple(shape), affine))
    return grids


def _tight_box(mask: Volume, moments: Moments) -> tuple[Array, Array, Array]:
    """The axes (as columns), centre and sides of a box round a mask.

    The box follows the mask's principal axes where that makes it clearly smaller.
    """
    # The two ends of each row of voxels include every corner of the convex hull.
    i, j = np.nonzero(mask.array.any(axis=2))
    rows = mask.array[i, j]
    first, last = rows.argmax(axis=1), rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)
    ends = mask.grid.to_world(np.concatenate([[i, j, first], [i, j, last]], axis=1).T)

    def box(axes: Array) -> tuple[Array, Array, Array]:
        along = axes.T @ ends.T
        low, high = along.min(axis=1), along.max(axis=1)
        voxel_widths = np.abs(axes.T @ mask.grid.affine[:3, :3]).sum(axis=1)
        return axes, axes @ (low + high) / 2, high - low + voxel_widths

    upright, turned = box(np.eye(3)), box(np.linalg.eigh(moments.covariance)[1])
    return turned if turned[2].prod() < 0.9 * upright[2].prod() else upright


def pyramid(mask: Volume, grids: list[Grid]) -> list[Volume]:
    """The mask on each of the grids, blurred by `BLUR` of that grid's voxels."""
    voxel = grids[-1].spacing[0]
    # Interpolation blurs too, by about 0.4 of the mask's own voxel.
    sigma = np.sqrt(np.maximum((BLUR * voxel) ** 2 - (0.4 * mask.spacing) ** 2, 0))
    border = int(np.ceil((2.5 * sigma / mask.spacing).max())) + 1
    blurred = mask.padded(border).smoothed(sigma, spacing=voxel / 2).padded(1)
    images = [blurred.resampled(grids[-1])]
    for grid in grids[-2::-1]:
        spacing = grid.spacing[0]
        halved = images[0].smoothed(0.8 * BLUR * spacing, spacing=spacing)
        images.insert(0, Volume(halved.array, grid))
    return images

"""From a finished fit to a mask on the scan's own voxels, which passes through the prompts."""

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.constraints import Constraints, evenly_spaced
from asmfw.geometry.grid import Grid
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume


def make_mask(
    shape: Shape, probability: Volume | None, grid: Grid, constraints: Constraints
) -> Volume:
    """A block of `grid`: the inside of the shape, or else where `probability` is over a half."""
    corners = shape.points if probability is None else probability.grid.corners
    drawn = np.concatenate([corners, *constraints.contours, constraints.points])
    block = grid.crop(grid.box(drawn, margin=float(grid.spacing.max())))
    solid = shape.mask(block)
    mask = solid
    if probability is not None:
        inside = _attached(probability.resampled(block).array >= 0.5, solid.array)
        mask = shape.topology.clip(Volume(inside, block), shape.points).mask_on(block)
        if constraints:
            mask = _following(mask, solid, constraints)
    for contour in constraints.contours:
        mask = _with_contour(mask, contour, constraints.contours)
    return mask.trimmed()


def _attached(inside: Array, solid: Array) -> Array:
    """Without the pieces that lie mostly outside the fitted shape."""
    from scipy import ndimage

    pieces, count = ndimage.label(inside)
    if count < 2:
        return inside
    sizes, shared = (
        np.bincount(pieces[it], minlength=count + 1) for it in (inside, inside & solid)
    )
    kept = (2 * shared > sizes) | (shared == shared.max())
    kept[0] = False
    return kept[pieces]


def _following(mask: Volume, solid: Volume, constraints: Constraints) -> Volume:
    """Round each place that the mask misses, the fitted surface is taken: it was held there."""
    from scipy import ndimage
    from scipy.spatial import cKDTree

    grid, voxels = mask.grid, mask.array.copy()
    places = np.concatenate(
        [constraints.points, *(evenly_spaced(it, 40) for it in constraints.contours)]
    )
    edge = np.argwhere(voxels & ~ndimage.binary_erosion(voxels))
    if not len(edge):
        return solid
    misses = cKDTree(grid.to_world(edge)).query(places)[0]
    wrong = np.argwhere(voxels != solid.array)
    tree = cKDTree(grid.to_world(wrong))
    for place, miss in zip(places, misses, strict=True):
        near = tuple(wrong[tree.query_ball_point(place, 2 * miss)].T)
        voxels[near] = solid.array[near]
    return Volume(voxels, grid)


def _with_contour(mask: Volume, contour: Array, contours: tuple[Array, ...]) -> Volume:
    """If the contour lies in one of the grid's slices, that slice becomes what was drawn on it."""
    from skimage.measure import grid_points_in_poly

    grid = mask.grid
    indices = grid.to_index(contour)
    axis = int(np.ptp(indices, axis=0).argmin())
    level = round(float(indices[:, axis].mean()))
    if np.abs(indices[:, axis] - level).max() > 0.5 or not 0 <= level < grid.shape[axis]:
        return mask
    voxels = mask.array.copy()
    plane = np.moveaxis(voxels, axis, 0)[level]
    plane[:] = False
    for other in map(grid.to_index, contours):
        if np.abs(other[:, axis] - level).max() <= 0.5:
            plane |= grid_points_in_poly(plane.shape, np.delete(other, axis, axis=1))
    return Volume(voxels, grid)

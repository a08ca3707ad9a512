"""From a finished fit to a mask on the scan's own voxels."""

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import Grid
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.corrections import corrected, with_drawn_slices


def make_mask(
    shape: Shape, probability: Volume | None, grid: Grid, constraints: Constraints
) -> Volume:
    """A block of `grid`: the inside of the shape, or else where `probability` is over a half."""
    if probability is not None and (corrections := shape.topology.split(constraints)[1]):
        probability = corrected(probability, corrections)
    extent = (
        shape.points
        if probability is None
        else Volume(probability.array >= 0.5, probability.grid).trimmed().grid.corners
    )
    margin = max(grid.spacing.max(), (probability or grid).spacing.max())
    block = grid.crop(grid.box(np.concatenate([extent, *constraints.contours]), margin=margin))
    mask = shape.mask(block)
    if probability is not None:
        inside = _attached(probability.resampled(block).array >= 0.5, mask.array)
        mask = shape.topology.clip(Volume(inside, block), shape.points)
    return (
        with_drawn_slices(mask, constraints.contours) if constraints.contours else mask
    ).trimmed()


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

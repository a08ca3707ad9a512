"""Masks on one lattice, and their Dice overlap."""

from collections.abc import Mapping, Sequence

import numpy as np

from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume


def dice(result: Volume, reference: Volume) -> float:
    """2 |A ∩ B| / (|A| + |B|), on the reference's lattice."""
    a, b = on_one_grid(result, reference)
    return 2 * np.count_nonzero(a.array & b.array) / max(int(a.array.sum() + b.array.sum()), 1)


def on_one_grid(result: Volume, reference: Volume) -> tuple[Volume, Volume]:
    result, reference = result.trimmed(), reference.trimmed()
    corners = np.r_[result.grid.corners, reference.grid.corners]
    grid = reference.grid.crop(reference.grid.box(corners, clip=False))
    return result.mask_on(grid), reference.mask_on(grid)


def painted(masks: Mapping[int, Volume]) -> Volume:
    """One trimmed map of the masks, each with its value. Where they overlap, the smaller stays."""
    drawn = sorted(masks.items(), key=lambda item: -np.count_nonzero(item[1].array))
    drawn, first = [it for it in drawn if it[1].array.any()], drawn[0][1].grid
    corners = [it.grid.corners for _, it in drawn] or [first.corners]
    grid = first.crop(first.box(np.concatenate(corners), clip=False))
    voxels = np.zeros(grid.shape, np.min_scalar_type(max(masks)), order="F")
    for value, mask in drawn:
        box = grid.box(mask.grid.corners)
        voxels[box][mask.mask_on(grid.crop(box)).array] = value
    return Volume(voxels, grid)


def union(masks: Sequence[Volume]) -> Volume:
    numbered = painted(dict(enumerate(masks, 1)))
    return Volume(numbered.array > 0, numbered.grid)


def values_on(block: Volume, grid: Grid) -> Volume:
    """A mask as uint8, or a label map with its values, on a grid that shares its lattice."""
    if block.array.dtype == bool:
        return Volume(block.mask_on(grid).array.view(np.uint8), grid)
    voxels, box = np.zeros(grid.shape, block.array.dtype, order="F"), grid.box(block.grid.corners)
    voxels[box] = block.array[block.grid.box(grid.crop(box).corners)]
    return Volume(voxels, grid)

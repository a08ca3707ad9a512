"""What the corrections share: blocks of a scan, and distances on them."""

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.geometry.grid import Box, Grid
from asmfw.geometry.volume import Volume

_BINS = 24


def box_of(block: Grid) -> Box:
    """Where a block lies in the grid that it was cut from."""
    return tuple(slice(a, a + n) for a, n in zip(block.first_index, block.shape, strict=True))


def covering(scan: Grid, *blocks: Grid) -> Grid:
    """The smallest block of a scan that holds these, which were cut from it."""
    first = np.min([it.first_index for it in blocks], axis=0)
    stop = np.max([np.add(it.first_index, it.shape) for it in blocks], axis=0)
    return scan.crop(tuple(map(slice, first, stop)))


def pasted(volume: Volume, block: Grid) -> Array:
    """One block's values on another of the same scan, with zeros elsewhere."""
    voxels = np.zeros(block.shape, volume.array.dtype, order="F")
    offset = np.subtract(volume.grid.first_index, block.first_index)
    first, stop = np.maximum(offset, 0), np.minimum(offset + volume.grid.shape, block.shape)
    if (stop > first).all():
        source = tuple(map(slice, first - offset, stop - offset))
        voxels[tuple(map(slice, first, stop))] = volume.array[source]
    return voxels


def voxels_at(grid: Grid, points: Array) -> tuple[Array, ...]:
    """An index of the voxels nearest to points (n, 3)."""
    return tuple(np.clip(np.rint(grid.to_index(points)), 0, np.array(grid.shape) - 1).astype(int).T)


def thinned(grid: Grid, voxels: float) -> Box:
    """Every so many of a block's voxels, the finest axes first, so that it has no more."""
    steps = np.ones(3, int)
    while np.prod(np.ceil(grid.shape / steps)) > voxels:
        steps[np.argmin(np.where(steps < grid.shape, (steps + 1) * grid.spacing, np.inf))] += 1
    return tuple(
        slice((size - 1) % step // 2, None, step)
        for size, step in zip(grid.shape, steps.tolist(), strict=True)
    )


def distance_to(voxels: Array, spacing: Array) -> Array:
    """In mm, to the nearest that is set. Further than the block is wide, if none is."""
    if not voxels.any():
        return np.full(voxels.shape, np.linalg.norm(voxels.shape * spacing), np.float32)
    return ndimage.distance_transform_edt(~voxels, spacing).astype(np.float32)


def signed_distance(inside: Array, spacing: Array) -> Array:
    """In mm, and positive inside."""
    half = spacing.min() / 2
    return np.where(
        inside, distance_to(~inside, spacing) - half, half - distance_to(inside, spacing)
    ).astype(np.float32)


def likelihood_ratio(grey: Array, these: Array, those: Array) -> Array:
    """The log of how much more usual each grey value is among `these` than among `those`."""
    if not (these.size and those.size):
        return np.zeros(grey.shape, np.float32)
    low, high = np.percentile(np.r_[these, those], [0.5, 99.5])
    scale = (_BINS - 1) / (high - low or 1)

    def binned(values: Array) -> Array:
        return np.clip((values - low) * scale + 0.5, 0, _BINS - 1).astype(np.intp)

    def density(values: Array) -> Array:
        counts = np.bincount(binned(values), minlength=_BINS) / len(values)
        return ndimage.gaussian_filter1d(counts, 0.8) + 0.1 / _BINS

    return np.log(density(these) / density(those)).astype(np.float32)[binned(grey)]


def attached(voxels: Array, seeds: Array) -> Array:
    """The pieces that hold a seed."""
    pieces, count = ndimage.label(voxels)
    kept = np.zeros(count + 1, bool)
    kept[pieces[seeds]] = True
    kept[0] = False
    return kept[pieces]


def on_block(field: Volume, block: Grid) -> Array:
    """A field on thinned voxels, at all of them."""
    return field.array if field.grid.shape == block.shape else field.resampled(block).array

"""What each training label is like. The plan is derived from these facts alone."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from asmfw import IGNORED, Array, Grid, InputError, TrainingScan, Volume, about, finite

_AIR = -900  # Only Hounsfield units go this low.
_POINTS = 300


@dataclass(frozen=True, eq=False)
class Survey:
    grid: Grid
    labelled: Array
    volumes: Array
    """(structures,), in cubic mm."""
    points: list[Array]
    """A sample (n, 3) of each structure's voxels."""
    outline: Array
    """(n, 3): a sample of the outermost labelled voxels."""
    is_split: Array
    has_cavity: Array
    is_connected: bool
    """Whether the structures together make one piece."""
    greys: Array
    """(channels, 2): the darkest and brightest in the structures, outliers aside."""
    is_ct: Array

    @property
    def centroids(self) -> Array:
        return np.array([it.mean(axis=0) if len(it) else np.zeros(3) for it in self.points])


def survey(structures: int, scan: TrainingScan) -> Survey:
    with about(f"case {scan.id}"):
        channels, classes = scan.channels(), interpolated(scan.classes())
        voxels, grid = classes.array, channels[0].grid
        masks = [Volume(voxels == n + 1, classes.grid).trimmed() for n in range(structures)]
        points = [_points(mask, _POINTS) for mask in masks]
        inside = np.concatenate(points)
        if len(inside) and any(it.grid.contains(inside).mean() < 0.5 for it in channels):
            raise InputError(
                "its label lies outside its image. Check that they belong together, and that "
                "neither has lost its origin or orientation."
            )
        whole = voxels != 0
        return Survey(
            grid,
            np.asarray(scan.labelled),
            np.array([np.count_nonzero(it.array) for it in masks]) * classes.grid.voxel_volume,
            points,
            _points(Volume(whole & ~ndimage.binary_erosion(whole), classes.grid), 20 * _POINTS),
            np.array([_is_split(it.array) for it in masks]),
            np.array([cavities(it.array).sum() > 0.005 * it.array.sum() for it in masks]),
            not _is_split(whole),
            np.array([_greys(it, inside) for it in channels]),
            np.array([is_ct(it) for it in channels]),
        )


def interpolated(classes: Volume) -> Volume:
    """With the nearest drawn slice in place of each that was skipped, and no ignored voxel."""
    voxels, unknown = classes.array, classes.array == IGNORED
    if not unknown.any():
        return classes
    for axis in range(3):
        drawn = np.flatnonzero(~unknown.all(axis=tuple({0, 1, 2} - {axis})))
        if 0 < len(drawn) < voxels.shape[axis]:
            nearest = np.abs(np.arange(voxels.shape[axis])[:, None] - drawn).argmin(axis=1)
            voxels = voxels.take(drawn[nearest], axis)
    return Volume(np.where(voxels == IGNORED, np.uint8(0), voxels), classes.grid)


def is_ct(channel: Volume) -> bool:
    """Whether it shows air, at the level that Hounsfield units give it."""
    return bool(np.mean(channel.array[::4, ::4, ::2] < _AIR) > 0.001)


def cavities(mask: Array) -> Array:
    outside = ndimage.label(np.pad(~mask, 1, constant_values=True))[0]
    return (outside > 1)[1:-1, 1:-1, 1:-1]


def pieces(mask: Array) -> tuple[Array, Array]:
    """The pieces, numbered from 1, and their sizes. Voxels that share a corner are joined."""
    numbered = ndimage.label(mask, np.ones((3, 3, 3)))[0]
    return numbered, np.bincount(numbered[mask], minlength=2)[1:]


def _is_split(mask: Array) -> bool:
    sizes = pieces(mask)[1]
    return bool(sizes.max() < 0.95 * sizes.sum())


def _points(mask: Volume, count: int) -> Array:
    places = np.flatnonzero(mask.array)
    chosen = np.random.default_rng(0).choice(places, min(len(places), count), replace=False)
    return mask.grid.to_world(np.transpose(np.unravel_index(chosen, mask.grid.shape)))


def _greys(channel: Volume, points: Array) -> Array:
    if not len(points):
        return np.full(2, np.nan)
    near = channel.crop(channel.grid.box(points))
    values = Volume(finite(near.array), near.grid).sample(points)
    return np.percentile(values, [1, 99.5])

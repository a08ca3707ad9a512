"""A smooth closed surface through a few drawn slices, where there is no mask to start from.

Each slice's signed distances are interpolated by radial basis functions, as in Turk and O'Brien's
variational implicit surfaces. Away from the slices, the surface then moves towards where the
grey values change from those inside the contours to those outside.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.distance import cdist

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.review.blocks import (
    attached,
    box_of,
    distance_to,
    likelihood_ratio,
    on_block,
    pasted,
    signed_distance,
    thinned,
)

Section = tuple[int, Volume]
"""The axis across a slice, and the trimmed mask that was drawn on it."""

_SITES, _COARSE_VOXELS, _FINE_VOXELS = 600, 9000, 150_000
# Lengths are shares of the drawing's size.
_MARGIN, _BLUR = 0.25, 0.015
_SLACK = 0.02  # Contours that cross may disagree.
_PULL, _FREE = 0.12, 0.25  # How far a unit of log odds moves the surface, this far from a slice.


def interpolated(sections: Sequence[Section], scan: Volume) -> Volume:
    corners = np.concatenate([it.grid.corners for _, it in sections])
    size = float(np.ptp(corners, axis=0).max() + scan.spacing.min())
    block = scan.grid.crop(scan.grid.box(corners, margin=_MARGIN * size))
    few = thinned(block, _FINE_VOXELS)
    grid = block.crop(few)
    level = signed_distance(_field(sections, block, size).resampled(grid).array > 0, grid.spacing)

    away = np.full(grid.shape, np.inf, np.float32)
    for axis, section in sections:
        at = (section.grid.first_index[axis] - grid.first_index[axis]) / few[axis].step
        steps = np.indices(grid.shape, sparse=True)[axis]
        away = np.minimum(away, np.abs(steps - at) * grid.spacing[axis])
    grey = np.asarray(scan.array[box_of(block)][few], np.float32)
    grey = ndimage.gaussian_filter(grey, 0.6 * grid.spacing.min() / grid.spacing)
    is_drawn = (away <= grid.spacing.max() / 2) & (level > -0.15 * size)
    odds = likelihood_ratio(grey, grey[is_drawn & (level > 0)], grey[is_drawn & (level < 0)])
    odds = ndimage.gaussian_filter(np.clip(odds, -2, 2), _BLUR * size / grid.spacing)
    level += odds * _PULL * size * np.sqrt(np.minimum(away / (_FREE * size), 1))

    drawn = np.any([pasted(it, block) for _, it in sections], axis=0)
    return Volume(attached((on_block(Volume(level, grid), block) > 0) | drawn, drawn), block)


def _field(sections: Sequence[Section], block: Grid, size: float) -> Volume:
    """On a coarse grid, and above zero inside."""
    count = max(_SITES // len(sections), 30)
    samples = [*(_samples(*it, size, count) for it in sections), _caps(sections)]
    places, values = map(np.concatenate, zip(*samples, strict=True))

    def basis(at: Array) -> Array:
        return np.c_[cdist(at, places) / size, np.ones(len(at))]

    system = np.r_[basis(places), [[*np.ones(len(places)), 0]]]
    system[np.diag_indices(len(places))] -= _SLACK
    weights = linalg.solve(system, np.r_[values, 0], assume_a="sym")
    volume = np.prod(np.ptp(block.corners, axis=0) + 1)
    coarse = Grid.around(block.corners, np.cbrt(volume / _COARSE_VOXELS))
    at = coarse.to_world(np.indices(coarse.shape).reshape(3, -1).T)
    return Volume((basis(at) @ weights).reshape(coarse.shape).astype(np.float32), coarse)


def _samples(axis: int, section: Volume, size: float, count: int) -> tuple[Array, Array]:
    """Points on the slice, half of them on the outline, and their signed distances from it."""
    reach = (0.3 * size / section.spacing + 2).astype(int) * (np.arange(3) != axis)
    grid = section.grid.crop(tuple(map(slice, -reach, section.grid.shape + reach)))
    spacing = np.delete(grid.spacing, axis)
    distance = signed_distance(pasted(section, grid).squeeze(axis), spacing).ravel()
    indices = np.indices(grid.shape).reshape(3, -1).T
    zones = np.abs(distance) < spacing.max(), distance > 0.04 * size, distance < -0.08 * size
    rows = np.concatenate(
        [
            np.flatnonzero(zone)[_spread(indices[zone] * grid.spacing, int(share * count))]
            for zone, share in zip(zones, (0.5, 0.15, 0.35), strict=True)
        ]
    )
    return grid.to_world(indices[rows]), distance[rows]


def _spread(points: Array, count: int) -> Array:
    """Which of the points to take, each the furthest from those before."""
    step = len(points) // 1500 + 1
    chosen, gaps = [], np.full(len(points[::step]), np.inf)
    for _ in range(min(count, len(gaps))):
        chosen.append(step * int(gaps.argmax()))
        gaps = np.minimum(gaps, np.square(points[::step] - points[chosen[-1]]).sum(axis=1))
    return np.array(chosen, int)


def _caps(sections: Sequence[Section]) -> tuple[Array, Array]:
    """Parallel slices say nothing of the ends, so those are put half a gap beyond the outermost."""
    axis, *others = {axis for axis, _ in sections}
    if others:
        return np.empty((0, 3)), np.empty(0)
    stack = sorted((it for _, it in sections), key=lambda it: it.grid.first_index[axis])
    span = stack[-1].grid.first_index[axis] - stack[0].grid.first_index[axis]
    gap = span / (len(stack) - 1) if span else np.inf
    poles = []
    for section, sign in ((stack[0], -1), (stack[-1], 1)):
        outside = ~np.pad(section.array.squeeze(axis), 1)
        depth = distance_to(outside, np.delete(section.spacing, axis))
        deepest = np.array(np.unravel_index(depth.argmax(), depth.shape)) - 1.0
        beyond = max(min(gap / 2, depth.max() / section.spacing[axis]), 0.5)
        poles.append(section.grid.to_world(np.insert(deepest, axis, sign * beyond)))
    return np.array(poles), np.zeros(2)

"""How a mask follows a click or a drawing on one of its slices."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array, unit
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.review.blocks import distance_to, likelihood_ratio, pasted, voxels_at
from asmfw.review.spreading import Correction, spread

Pins = Callable[[Grid], Array]
"""On a block: above zero where the mask must be, and below where it must not."""


def clicked(
    mask: Volume, scan: Volume, point: Array, axis: int, start: Array | None, pins: Pins
) -> Volume:
    """The mask on a block round a point, through which its boundary now passes."""
    start = _likely_start(mask, scan, point, axis) if start is None else start
    miss, way = float(np.linalg.norm(point - start)), unit(point - start)
    block = scan.grid.crop(scan.grid.box([point, start], margin=_reach(mask, miss)))
    old, fine = pasted(mask, block), scan.spacing.min()
    if miss < 0.5 * fine:
        return Volume(old, block)
    steps = np.linspace(0, 1, 4 + int(4 * miss / fine))[1:-1, None]
    line = voxels_at(block, start + steps * (point - start))
    seeds, rim = np.zeros_like(old), np.zeros_like(old)
    seeds[line] = True
    rim[voxels_at(block, point + fine * np.array([[0.75], [1.5]]) * way)] = True
    seeds &= (old == (old[line].mean() > 0.5)) & ~rim
    beyond = point + fine * np.array([[1.5], [2.5]]) * way
    held = (pins(block) != 0) | rim | pasted(_midlines(mask, axis), block)
    correction = Correction(seeds, held, axis, miss, beyond)
    return Volume(old ^ spread(Volume(old, block), scan, correction, _radius(mask)), block)


def redrawn(mask: Volume, scan: Volume, section: Volume, axis: int, pins: Pins) -> Volume:
    """The mask on a block round the changes that make `section` one of its slices."""
    changed = Volume(section.array != pasted(mask, section.grid), section.grid).trimmed()
    if not changed.array.any():
        return section
    unchanged = ~np.pad(changed.array.squeeze(axis), 1)
    thickness = 2 * float(distance_to(unchanged, np.delete(scan.spacing, axis)).max())
    block = scan.grid.crop(scan.grid.box(changed.grid.corners, margin=_reach(mask, thickness)))
    old, seeds = pasted(mask, block), pasted(changed, block)
    drawn = pasted(Volume(np.ones(section.grid.shape, bool), section.grid), block)
    held, new = (pins(block) != 0) | drawn | pasted(_midlines(mask, axis), block), old.copy()
    for side in (seeds & old, seeds & ~old):
        correction = Correction(side, held, axis, thickness)
        new ^= spread(Volume(old, block), scan, correction, _radius(mask))
    return Volume(new, block)


def _likely_start(mask: Volume, scan: Volume, point: Array, axis: int) -> Array:
    """The other end of the error: the nearest outline, unless the greys speak for another way."""
    nearest = _nearest_boundary(mask, point, axis)
    miss, at = float(np.linalg.norm(nearest - point)), round(scan.grid.to_index(point)[axis])
    box = list(scan.grid.box([point], margin=3 * miss + 0.5 * _radius(mask)))
    at = min(max(at, 0), scan.grid.shape[axis] - 1)
    box[axis] = slice(at, at + 1)
    plane = scan.crop(tuple(box))
    old = pasted(mask, plane.grid)
    if not old.any() or miss < 2 * scan.spacing.min():
        return nearest
    same = old == old[voxels_at(plane.grid, (point + nearest)[None] / 2)][0]
    grey = plane.array.astype(np.float32)
    wrong = np.clip(likelihood_ratio(grey, grey[~same], grey[same]), -2, 2)
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ways = np.c_[np.cos(turns), np.sin(turns)] @ np.delete(scan.direction, axis, axis=1).T
    lengths = np.linspace(0, 3 * miss, 37)[1:]
    rays = voxels_at(plane.grid, (point + lengths[:, None, None] * ways).reshape(-1, 3))
    is_same = same[rays].reshape(len(lengths), -1) | (lengths < miss / 2)[:, None]
    is_open = np.cumprod(is_same, axis=0)
    odds, ends = wrong[rays].reshape(is_open.shape), np.maximum(is_open.sum(axis=0), 1)
    # The best ray is short and looks wrong up to the outline, and the opposite one looks right.
    behind = np.roll(odds[lengths <= 0.7 * miss].mean(axis=0), len(turns) // 2)
    gains = (odds * is_open).sum(axis=0) / ends - behind / 2 - np.log(lengths[ends - 1] / miss)
    best = int(gains.argmax())
    if ways[best] @ unit(nearest - point) > 0.7:
        return nearest
    return point + ways[best] * (lengths[ends[best] - 1] if ends[best] < len(lengths) else miss)


def _midlines(mask: Volume, axis: int) -> Volume:
    """The middle of each wall round a hole in a slice. A wall may be thinned, but not broken."""
    lines, spacing = np.zeros(mask.grid.shape, bool), np.delete(mask.spacing, axis)
    for plane, line in zip(*(np.moveaxis(it, axis, 0) for it in (mask.array, lines)), strict=True):
        sides, count = ndimage.label(np.pad(~plane, 1, constant_values=True))
        if count > 1:
            nearest = ndimage.distance_transform_edt(sides == 0, spacing, False, True)
            side = sides[tuple(nearest)]
            is_between = ndimage.maximum_filter(side, 3) != ndimage.minimum_filter(side, 3)
            line[:] = is_between[1:-1, 1:-1] & plane
    return Volume(lines, mask.grid)


def _radius(mask: Volume) -> float:
    """Of a ball of its volume."""
    return float(np.cbrt(mask.millilitres * 750 / np.pi))


def _reach(mask: Volume, miss: float) -> float:
    return min(2.5 * miss + 0.7 * _radius(mask), 2 * _radius(mask) + miss / 2)


def _nearest_boundary(mask: Volume, point: Array, axis: int | None) -> Array:
    """The nearest face between a voxel of the mask and one outside; on the point's slice if any."""
    index, padded = mask.grid.to_index(point), np.pad(mask.array, 1)
    for reach in (8.0, 32.0, np.inf):
        first = np.clip(index - reach / mask.spacing, 0, padded.shape).astype(int)
        stop = np.clip(index + reach / mask.spacing + 3, 0, padded.shape).astype(int)
        if axis is not None:
            first[axis] = max(round(index[axis]) + 1, 0)
            stop[axis] = round(index[axis]) + 2 if round(index[axis]) >= 0 else 0
        near = padded[tuple(map(slice, first, stop))]
        faces = [np.argwhere(np.diff(near, axis=n)) + np.eye(3)[n] / 2 for n in range(3)]
        places = mask.grid.to_world(np.concatenate(faces) + first - 1)
        misses = np.linalg.norm(places - point, axis=1)
        if len(misses) and misses.min() <= reach:
            return places[misses.argmin()]
    return _nearest_boundary(mask, point, None)

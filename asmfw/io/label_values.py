"""From a label's voxels as they were saved, scaled or resampled to the values that were drawn."""

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume

_ROUNDING = 0.05
_FEWEST_PAIRS = 200
_LEAST_RAMP = 32
"""Whole numbers that span less are taken as drawn: a thin wall of 1 round 2 looks like a ramp."""
_SAMPLES = 2**20
_A_SCAN = (
    "its values change from voxel to voxel, so it is a scan and not a label map. Check that the "
    "two were not swapped. Resample a label only with nearest-neighbour interpolation."
)


def label_map(volume: Volume) -> Volume:
    """Whole numbers on a background of zero, trimmed to the block that is not background."""
    whole = Volume(np.asarray(volume), volume.grid)
    # A whole scan is passed over once. All else happens in the block that holds any label.
    block = whole.trimmed()
    if block.array.dtype == bool:
        return block
    corners = whole.array[tuple(slice(None, None, max(size - 1, 1)) for size in whole.grid.shape)]
    values = _drawn_values(block.array, np.rint(corners.astype(float)))
    if _looks_like_a_scan(values):
        raise InputError(_A_SCAN)
    return block if values is block.array else Volume(values, block.grid).trimmed()


def distinct(array: Array) -> Array:
    """As `np.unique`, but quick where equal values come in runs."""
    flat = array.ravel("K")
    return np.unique(np.r_[flat[:1], flat[1:][flat[1:] != flat[:-1]]])


def _drawn_values(array: Array, corners: Array) -> Array:
    low, high = float(array.min()), float(array.max())
    is_float = array.dtype.kind == "f"
    if is_float and low >= -0.5 and high < 1.5:
        if 0 < high < 0.5 and _is_divided(array, high):
            return _drawn_values(np.rint(array * 255), corners)
        return (array > 0.5).view(np.uint8)
    background = min(float(np.sort(corners, axis=None)[corners.size // 2 - 1]), 0.0)
    span = high - background
    if span >= _LEAST_RAMP and _is_graded(levels := _levels(array, background, span)):
        if low < background:  # Cubic interpolation overshoots, on both sides of the edge.
            span = float(np.median(array[array > background + span / 2])) - background
            levels = _levels(array, background, span)
        if np.median(np.abs(corners - background)) > span / 50 or not _is_one_mask(levels):
            raise InputError(_A_SCAN)
        value = np.int32(np.clip(round(background + span), 1, 2**31 - 1))
        return (array > background + span / 2) * value
    if is_float:
        array = _rounded(array)
    if low > -0.5:
        return array
    if high >= 0.5:  # Below zero is what a CT, a resampler or nnU-Net leaves outside.
        return array if corners.min() >= 0 else np.maximum(array, 0)
    # All are zero or less. Zero is then a structure only if it lies within a larger background.
    inside = array != background
    if (array == 0).mean() > 0.5:
        inside &= array != 0
    return np.where(inside, np.where(array == 0, 1, array), 0)


def _is_divided(array: Array, high: float) -> bool:
    """Whether these are bytes divided by 255, as by a loader meant for pictures."""
    return abs(255 * high - round(255 * high)) < 1e-3 and round(255 * high) > 0 and array.min() >= 0


def _levels(array: Array, background: float, span: float) -> Array:
    """(7, n): a sample of voxels from 0 to 255, and their neighbours on either side."""
    step = int(np.cbrt(array.size / _SAMPLES)) + 1
    shifts = np.r_[np.zeros((1, 3), int), np.eye(3, dtype=int), -np.eye(3, dtype=int)]
    boxes = (tuple(map(slice, 1 + it, np.add(array.shape, it) - 1, [step] * 3)) for it in shifts)
    sample = np.array([array[box].ravel() for box in boxes])
    sample = sample[:, sample[0] > background].astype(np.float32)
    return np.rint((sample - background) * (255 / span)).astype(np.int16)


def _turns(levels: Array) -> Array:
    """(3, n), along each axis: -1 between a lower and a higher neighbour, 1 at a peak or pit."""
    return np.sign(levels[1:4] - levels[0]) * np.sign(levels[4:] - levels[0])


def _middle_values(levels: Array) -> tuple[Array, Array]:
    """How many voxels have each level well between the ends, and whether most lie on a slope."""
    middle = levels[:, (levels[0] > 25) & (levels[0] < 230)]
    counts = np.bincount(middle[0], minlength=256)
    return counts, np.bincount(middle[0], (_turns(middle) < 0).any(axis=0), 256) > counts / 2


def _is_graded(levels: Array) -> bool:
    """Whether most values are only steps on a slope. A drawn structure has a flat inside."""
    counts, on_slope = _middle_values(levels)
    return bool(np.count_nonzero(on_slope) > np.count_nonzero(counts) / 2)


def _is_one_mask(levels: Array) -> bool:
    """Whether it is free of noise, levels off above one half, and has no second label value."""
    counts, on_slope = _middle_values(levels)
    is_label = ~on_slope & (counts > np.convolve(counts, [2, 2, 0, 2, 2], "same"))
    upper = levels[:, levels[0] > 127]
    if not upper.size or counts[is_label].sum() > counts.sum() / 5:
        return False
    is_noisy = (_turns(upper[:, upper[0] < 230]) > 0).sum() > 0.3 * upper.shape[1]
    levels_off = np.median(upper[0]) >= 180 or np.mean(upper[1:] == upper[0]) > 0.5
    return bool(levels_off and not is_noisy)


def _rounded(array: Array) -> Array:
    """Values that were scaled into bytes come back up to half of that scale's step away."""
    values = distinct(array)
    whole = np.rint(values)
    error = np.abs(values - whole).max()
    is_scaled = len(np.unique(whole)) == len(values) and error <= np.ptp(np.r_[values, 0]) / 255
    if error > _ROUNDING and not is_scaled:
        raise InputError(
            "its values are not whole numbers, so it is not a label map. If it was resampled, "
            "do that again with nearest-neighbour interpolation."
        )
    return np.rint(array)


def _looks_like_a_scan(array: Array) -> bool:
    """Labelled neighbours mostly share their value, however many labels there are."""
    plane = array[:, :, array.shape[2] // 2]
    first, second = plane[1:], plane[:-1]
    differ = (first != second)[(first != 0) & (second != 0)]
    return bool(differ.size >= _FEWEST_PAIRS and differ.mean() > 0.5)

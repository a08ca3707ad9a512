"""Scans as a clinic might send them. They share no code with the alterations of calibration.

Each takes a scan and its label map on one grid, and the mask of the structure to aim at, and
gives a scan and its true label map.
"""

import numpy as np
from scipy import ndimage

from asmfw import Volume


def _places(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape, np.float32), 0, -1))


def _moved(scan, labels, matrix):
    return scan.transformed(np.diag(matrix)), labels.transformed(np.diag(matrix))


def _radius(target):
    return np.cbrt(target.millilitres * 750 / np.pi)


def prone(scan, labels, target, rng):
    return _moved(scan, labels, [-1.0, -1, 1, 1])


def larger(scan, labels, target, rng):
    return _moved(scan, labels, [*[rng.uniform(1.6, 2.2)] * 3, 1])


def halved_spacing(scan, labels, target, rng):
    """The header is wrong, so every volume is half of the truth."""
    return _moved(scan, labels, [1, 1, 0.5, 1])


def round_view(scan, labels, target, rng):
    """A field of view that leaves out a quarter to a half of the structure."""
    plane = scan.grid.crop((slice(None), slice(None), slice(1)))
    inside = target.grid.to_world(np.argwhere(target.array))[:, :2]
    angle = rng.uniform(0, 2 * np.pi)
    centre = inside.mean(axis=0) + 5 * _radius(target) * np.array([np.cos(angle), np.sin(angle)])
    reach = np.quantile(np.linalg.norm(inside - centre, axis=1), rng.uniform(0.5, 0.77))
    is_seen = np.linalg.norm(_places(plane)[..., :2] - centre, axis=-1) < reach
    return Volume(np.where(is_seen, scan.array, scan.array.min()), scan.grid), labels


def lesion(scan, labels, target, rng):
    """A darker cyst or thrombus against it, which the label includes."""
    inside = target.grid.to_world(np.argwhere(target.array))
    size = min(0.85 * _radius(target), 30)
    angle = rng.uniform(0, 2 * np.pi)
    way = np.array([np.cos(angle), np.sin(angle), 0])
    middle = inside[np.abs(inside[:, 2] - np.median(inside[:, 2])) <= size]
    centre = middle[(middle @ way).argmax()] + 0.3 * size * way
    box = scan.grid.box(centre, margin=size)
    grid, own = scan.grid.crop(box), target.mask_on(scan.grid).array
    ball = (np.linalg.norm(_places(grid) - centre, axis=-1) < size) & ~own[box]
    greys, values = scan.array.astype(np.float32), labels.array.copy()
    tissue = greys[own]
    grey = rng.uniform(0.5, 0.8) * np.median(tissue)
    greys[box][ball] = rng.normal(grey, 0.4 * tissue.std(), ball.sum())
    values[box][ball] = np.bincount(values[own]).argmax()
    return Volume(greys, scan.grid), Volume(values, labels.grid)


def other_modality(scan, labels, target, rng):
    """Fat is bright, the structure is grey, and the gain varies, within the old range."""
    low, high = np.percentile(scan.array[::3, ::3], [1, 99.5])
    level = np.median(scan.array[target.mask_on(scan.grid).array])
    knots = low + np.array([0, 0.15, 0.55, 1]) * (level - low)
    tones = np.array([0.1, 1, 0.3, rng.uniform(0.4, 0.7), 0.6])
    greys = np.interp(scan.array, [*knots, max(high, level + 1)], low + tones * (high - low))
    gain = np.linspace(0.8, 1.2, scan.grid.shape[0])[:, None, None]
    return Volume((greys * gain).astype(np.float32), scan.grid), labels


def ghosting(scan, labels, target, rng):
    """The patient moved: the scan is a blend of two positions."""
    shift = np.round(rng.uniform(0.2, 0.6) * _radius(target) / scan.spacing[0]).astype(int)
    greys = 0.55 * scan.array.astype(np.float32) + 0.45 * np.roll(scan.array, shift, axis=0)
    return Volume(greys.astype(np.float32), scan.grid), labels


ALTERATIONS = {
    prone: "distortion",
    larger: "distortion",
    halved_spacing: "distortion",
    round_view: "padding",
    lesion: "mass",
    other_modality: "inversion",
    ghosting: "blur",
}
"""With the most like kind in calibration, which is left out for it."""


def damaged(mask, rng):
    """A mask as another tool might spoil it: leaking, cut short, moved, too large or too small."""
    radius = _radius(mask)
    mask = mask.padded(int(radius / mask.spacing.min()) + 2)
    voxels, places, amount = mask.array, _places(mask.grid), rng.uniform(0.1, 1)
    way, kind = rng.normal(size=3), rng.integers(4)
    heights = places @ way
    if kind == 0:
        tip = places[voxels][heights[voxels].argmax()]
        voxels = voxels | (np.linalg.norm(places - tip, axis=-1) < amount * radius)
    elif kind == 1:
        voxels = voxels & (heights < np.quantile(heights[voxels], 1 - amount / 2))
    elif kind == 2:
        step = 0.4 * amount * radius * way / np.linalg.norm(way) / mask.spacing
        voxels = ndimage.shift(voxels, np.round(step), order=0)
    else:
        blurred = ndimage.gaussian_filter(np.float32(voxels), 0.15 * radius / mask.spacing)
        share = voxels.mean() * (1 + amount) ** rng.choice([-1, 1])
        voxels = blurred > np.quantile(blurred, 1 - share)
    return Volume(voxels, mask.grid).trimmed()

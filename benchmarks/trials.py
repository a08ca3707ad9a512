"""Held-out cases made harder or easier, as users would: bad prompts, cut scans and corrections."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

import asmfw


def overlap(result, label):
    return 0.0 if result.patch is None else asmfw.dice(result.patch, label)


def cut_short(case):
    label = case.read_label()
    first, height = label.grid.first_index[2], label.grid.shape[2]
    return replace(case, image=case.read_image().crop(np.s_[:, :, : first + 2 * height // 3]))


def painted_out(case, rng):
    """As after surgery: the structure has become the darkest tissue near it, which is fat."""
    scan, label = case.read_image(), case.read_label()
    gone = label.padded(4).smoothed(2.0).resampled(scan.grid).array > 0.05
    around = scan.array[gone & ~label.mask_on(scan.grid).array]
    voxels = scan.array.copy()
    voxels[gone] = rng.choice(around[around <= np.percentile(around, 25)], gone.sum())
    return replace(case, image=asmfw.Volume(voxels, scan.grid), seed=None)


def without_structure(case):
    """The slices above the structure, and those below, where there are enough to be a scan."""
    scan, label = case.read_image(), case.read_label()
    first, height = label.grid.first_index[2], label.grid.shape[2]
    for part in (slice(0, max(first - 2, 0)), slice(first + height + 2, scan.grid.shape[2])):
        if (part.stop - part.start) * scan.spacing[2] >= 60:
            yield replace(case, image=scan.crop(np.s_[:, :, part]), seed=None)


def boundary(mask):
    """Points between the mask's outermost voxels and their neighbours outside."""
    return asmfw.isosurface(
        asmfw.Volume(mask.padded(1).array.astype(np.float32), mask.padded(1).grid)
    ).points


def corrected(model, case, clicks):
    """The Dice after each click on the true boundary, where the mask is furthest from it."""
    case, label = replace(case, image=case.read_image()), case.read_label()
    truth = boundary(asmfw.Volume(ndimage.binary_fill_holes(label.array), label.grid))
    points, scores = [], []
    for _ in range(clicks + 1):
        result = model.segment_case(replace(case, points=np.array(points) if points else None))
        scores.append(overlap(result, label))
        points.append(truth[cKDTree([*boundary(result.patch), *points]).query(truth)[0].argmax()])
    return scores

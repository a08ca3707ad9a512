"""A simulated user, who knows the true label and corrects or draws as a person would."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from skimage.measure import find_contours

from asmfw.geometry.overlap import on_one_grid


def _faces(steps, grid):
    """The points between those neighbours along each axis that `steps` marks."""
    found = [np.argwhere(it) + np.eye(3)[n] / 2 for n, it in enumerate(steps)]
    return grid.to_world(np.concatenate(found))


def next_click(mask, truth):
    """The point to click on an acquired slice, the wrong outline beside it, and whether to remove.

    The user looks at the thickest error. If it is a piece of the slice that should not be there at
    all, they remove it. Otherwise they click the true boundary beside it, where that is furthest
    from the outline. An error that is under two voxels thick is passed over. None if all are.
    """
    mask, truth = (it.padded(1) for it in on_one_grid(mask, truth))
    grid, axis = truth.grid, truth.grid.slice_axis
    wrong = truth.array.astype(np.float32) - mask.array
    thickness = np.abs(ndimage.gaussian_filter(wrong, 3 / grid.spacing)) * np.abs(wrong)
    while thickness.any():
        worst = np.array(np.unravel_index(thickness.argmax(), grid.shape))
        box = tuple(slice(it, it + 1) if n == axis else slice(None) for n, it in enumerate(worst))
        pieces = ndimage.label(wrong[box] == wrong[tuple(worst)])[0]
        error = pieces == pieces[tuple(worst * (np.arange(3) != axis))]
        true, drawn = (
            _faces(
                [np.diff(it.array[box], axis=n) & np.diff(error, axis=n) for n in range(3)],
                grid.crop(box),
            )
            for it in (truth, mask)
        )
        if not len(true):
            if mask.array[tuple(worst)]:
                return grid.to_world(worst), None, True
        elif not len(drawn):
            middle = grid.to_world(worst)
            return true[np.linalg.norm(true - middle, axis=1).argmax()], middle, False
        else:
            misses, nearest = cKDTree(drawn).query(true)
            if misses.max() >= 2 * grid.spacing.min():
                return true[misses.argmax()], drawn[nearest[misses.argmax()]], False
        thickness[box][error] = 0
    return None


def correct(editor, structure, truth, *, drags=False):
    """One click, which is never undone. Whether there was anything to click."""
    mask = editor.mask(structure)
    if not (mask.array.any() and (click := next_click(mask, truth))):
        return False
    point, start, removes = click
    if removes:
        editor.remove(point, structure)
    else:
        editor.click(point, structure, start=start if drags else None)
    return True


def outlines(truth, axis, share, *, filled=True):
    """The outer contours on the slice that lies this share of the way through the label."""
    index = round(share * (truth.grid.shape[axis] - 1))
    plane = truth.array.take(index, axis)
    plane = np.pad(ndimage.binary_fill_holes(plane) if filled else plane, 1)
    lines = sorted(find_contours(plane, 0.5), key=len, reverse=True)
    return [truth.grid.to_world(np.insert(it - 1, axis, index, axis=1)) for it in lines]


def contours(truth, counts):
    """The largest contour on evenly spread slices: so many across each of the array's axes."""
    return [
        line
        for axis, count in counts.items()
        for share in (np.arange(count) + 0.5) / count
        for line in outlines(truth, axis, share)[:1]
    ]

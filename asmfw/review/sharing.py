"""Whose voxels they are, when one structure of several changes."""

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.cohort.structures import Structure
from asmfw.geometry.volume import Volume

_ENCLOSED = (
    0.7  # Of another structure: with this much in a contour, the contour was drawn round it.
)
_OUTLINING = ("contour", "slice")


def shared_out(labels: Volume, own: Structure, wanted: Array, is_drawn: Array, tool: str) -> Volume:
    """A block of the label map in which a structure has the voxels `wanted`."""
    old = labels.array
    has = np.isin(old, own.values)
    gained, lost, new = wanted & ~has, has & ~wanted, old.copy("K")
    others = set(np.unique(old[~has & (old != 0)]).tolist())
    if tool in _OUTLINING:
        for value in others:
            gained &= is_drawn | ~_enclosed(old == value, wanted, is_drawn)
    new[gained], new[lost] = own.values[0], 0
    if others and tool in (*_OUTLINING, "click"):
        _give_to_neighbours(new, lost, own, labels.grid.slice_axis)
    return Volume(new, labels.grid)


def _enclosed(other: Array, wanted: Array, is_drawn: Array) -> Array:
    """The other structure, if it lies within the contour on the slice that was drawn."""
    box = ndimage.find_objects(is_drawn.view(np.uint8))
    axis = int(np.argmin([it.stop - it.start for it in box[0]]))
    on = tuple(box[0][n] if n == axis else slice(None) for n in range(3))
    sample = (other[on], wanted[on]) if other[on].any() else (other, wanted)
    return other & (np.count_nonzero(sample[0] & sample[1]) > _ENCLOSED * sample[0].sum())


def _give_to_neighbours(labels: Array, lost: Array, own: Structure, axis: int) -> None:
    """On each slice, each lost piece goes to what most of its other neighbours are."""
    for plane, gone in zip(np.moveaxis(labels, axis, 0), np.moveaxis(lost, axis, 0), strict=True):
        if gone.any():
            pieces, count = ndimage.label(gone)
            beside = ndimage.grey_dilation(
                pieces, footprint=ndimage.generate_binary_structure(2, 1)
            )
            rim = (beside > 0) & ~gone & ~np.isin(plane, own.values)
            values, kinds = np.unique(np.r_[0, plane[rim]], return_inverse=True)
            votes = np.zeros((count + 1, len(values)), int)
            np.add.at(votes, (beside[rim], kinds[1:]), 1)
            plane[gone] = values[votes.argmax(axis=1)][pieces[gone]]

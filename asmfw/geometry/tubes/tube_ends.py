"""The two drawn contours between which a tube lies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.tubes.outlines import PARALLEL, area_and_centroid

_ACROSS = np.cos(np.radians(50))  # A steeper contour runs along the tube, not round it.
_SPECK = 0.02  # Of the second largest contour's area.


@dataclass(frozen=True, eq=False)
class TubeEnds:
    """A tube's first and last drawn contours.

    Examples
    --------
    >>> asmfw.TubeEnds.of([square + [0, 0, 30], square], scan.grid).slices
    (28, 38)
    """

    contours: tuple[Array, Array]
    """The lower and the upper contour."""
    centres: Array
    """(2, 3): their centres of mass."""
    normal: Array
    """Of their planes, towards the upper one."""
    slices: tuple[int, int]
    """The indices of the grid's slices that hold them."""

    @classmethod
    def of(cls, contours: Sequence[Array], grid: Grid) -> "TubeEnds":
        """The outermost of the contours that are drawn on, or near, the slices of `grid`."""
        axial = grid.plane_normal(grid.slice_axis)
        areas, centres = map(np.array, zip(*map(area_and_centroid, contours), strict=True))
        normals = unit(areas) * np.sign(areas @ axial)[:, None]
        across = np.flatnonzero(normals @ axial > _ACROSS)
        if not across.size:
            raise InputError(
                f"the contour through {name_slice(grid, centres[0])} runs along the body's "
                "axis. Draw the tube's top and bottom contours on axial slices."
            )
        order = across[np.argsort(centres[across] @ axial, kind="stable")]
        low, high = order[0], order[-1]
        if low == high:
            raise InputError(
                f"there is only one contour, on {name_slice(grid, centres[low])}. Draw both the "
                "tube's top and its bottom."
            )
        sizes = np.linalg.norm(areas, axis=1)
        if len(order) > 2 and sizes.min() < _SPECK * np.sort(sizes)[-2]:
            raise InputError(
                f"the contour on {name_slice(grid, centres[sizes.argmin()])} is only a speck "
                "beside the others, and the tube would narrow to it. Erase it."
            )
        slices = _slice_at(grid, centres[order])
        for shared in order[1:][np.diff(slices) == 0]:
            raise InputError(
                f"two contours lie on {name_slice(grid, centres[shared])}. A tube has one "
                "outline a slice: draw its top and bottom on different slices."
            )
        if normals[low] @ normals[high] < PARALLEL:
            raise InputError(
                f"the contours through {name_slice(grid, centres[low])} and "
                f"{name_slice(grid, centres[high])} are not parallel. Draw both in one view."
            )
        normal = unit(normals[low] + normals[high])
        on_slices = (normals[[low, high]] @ axial).min() >= PARALLEL
        ends = (contours[low], contours[high])
        indices = (int(slices[0]), int(slices[-1]))
        return cls(ends, centres[[low, high]], axial if on_slices else normal, indices)


def _slice_at(grid: Grid, points: Array) -> Array:
    """The index (...) of the nearest-to-axial slice that holds each point (..., 3)."""
    return np.rint(grid.to_index(points)[..., grid.slice_axis]).astype(int)


def name_slice(grid: Grid, point: Array) -> str:
    """How a message names the slice that holds a point. A file's slices count from 0.

    Examples
    --------
    >>> asmfw.name_slice(scan.grid, np.array([0, 0, 30.0]))
    'slice 38 (z = 30.0 mm)'
    """
    number = grid.first_index[grid.slice_axis] + _slice_at(grid, point)
    return f"slice {number} (z = {round(point[2], 1) + 0.0} mm)"

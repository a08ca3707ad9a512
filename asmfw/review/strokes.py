"""The voxels that a contour or a brush covers on one slice."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree
from skimage.draw import polygon

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.volume import Volume
from asmfw.limits import check_limit

_MAX_POINTS = 20_000


def slice_of(grid: Grid, points: ArrayLike, axis: int | None) -> tuple[Array, int, Grid]:
    """The points as an array, the axis across the one slice that holds them, and that slice."""
    given = Prompt(points=points).points  # type: ignore[arg-type]
    check_limit("points", len(given), _MAX_POINTS, "Draw it in several strokes.")
    if axis not in (None, 0, 1, 2):
        raise InputError("the axis is 0, 1 or 2.")
    if not grid.contains(given).any():
        raise InputError("that lies outside the scan.")
    indices = grid.to_index(given)
    for n in (grid.slice_axis, 0, 1, 2) if axis is None else (int(axis),):
        if np.ptp(indices[:, n]) < 0.5:
            at = int(np.clip(np.rint(indices[:, n].mean()), 0, grid.shape[n] - 1))
            box = tuple(slice(at, at + 1) if it == n else slice(None) for it in range(3))
            return given, n, grid.crop(box)
    raise InputError("the points must lie on one slice of the scan.")


def enclosed(plane: Grid, axis: int, points: Array) -> Volume:
    """The voxels of a slice whose centres lie in a closed contour."""
    shape = np.delete(plane.shape, axis)
    voxels = np.zeros(shape, bool)
    if len(points) >= 3:
        rows, columns = np.delete(plane.to_index(points), axis, axis=1).T
        voxels[polygon(rows, columns, tuple(shape))] = True
    if not voxels.any():
        raise InputError("that contour encloses no voxel.")
    return Volume(np.expand_dims(voxels, axis), plane)


def brushed(plane: Grid, axis: int, points: Array, radius: float) -> Volume:
    """The voxels of a slice that a path crosses, or whose centres are within `radius` mm of it."""
    if not 0 <= radius < np.inf:
        raise InputError("the brush's radius is a number of millimetres, from zero up.")
    indices = np.clip(plane.to_index(points), -np.array(plane.shape), 2 * np.array(plane.shape))
    indices[:, axis] = 0
    travelled = np.r_[0, np.cumsum(np.linalg.norm(np.diff(indices, axis=0), axis=1))]
    stops = np.linspace(0, travelled[-1], min(int(4 * travelled[-1]) + 1, 10 * _MAX_POINTS))
    path = plane.to_world(np.stack([np.interp(stops, travelled, it) for it in indices.T], axis=1))
    voxels, box = np.zeros(plane.shape, bool), plane.box(path, margin=radius)
    centres = plane.crop(box).to_world(np.moveaxis(np.indices(voxels[box].shape), 0, -1))
    voxels[box] = cKDTree(path).query(centres, distance_upper_bound=radius + 1e-6)[0] < np.inf
    crossed = np.rint(plane.to_index(path[plane.contains(path)])).astype(int)
    voxels[tuple(np.clip(crossed, 0, np.array(plane.shape) - 1).T)] = True
    return Volume(voxels, plane)

"""Trilinear interpolation: at points, along lines and onto grids."""

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import compiled, kernel
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume

_BLOCK = 256  # Points at a time. Loops run over these, as a stencil is too short to vectorise.


def sample_points(volume: Volume, points: Array) -> Array:
    origins = points.reshape(-1, 3)
    values = sample_frames(volume, origins, np.empty((len(origins), 0, 3)), np.empty((1, 0)))
    return values.reshape(points.shape[:-1])


def sample_frames(volume: Volume, origins: Array, axes: Array, offsets: Array) -> Array:
    """Values (n, m) at ``origins[i] + offsets[j] @ axes[i]``, as float32.

    Beyond the volume's edge, the edge continues.

    Parameters
    ----------
    origins : (n, 3) ndarray
        In LPS mm.
    axes : (n, d, 3) ndarray
        A profile has d = 1, and a patch in each point's own frame has d = 3.
    offsets : (m, d) ndarray

    Examples
    --------
    >>> asmfw.sample_frames(label, shape.points, shape.normals[:, None], np.c_[[-5, 0, 5]]).shape
    (300, 3)
    """
    return _sample_frames(
        np.asarray(volume.array, dtype=np.float32),
        volume.grid.inverse,
        np.asarray(origins, dtype=np.float64),
        np.asarray(axes, dtype=np.float64),
        np.asarray(offsets, dtype=np.float32),
    )


def resample(volume: Volume, grid: Grid) -> Volume:
    rows = np.indices((*grid.shape[:2], 1)).reshape(3, -1).T
    along = np.broadcast_to(grid.affine[:3, 2], (len(rows), 1, 3))
    values = sample_frames(volume, grid.to_world(rows), along, np.arange(grid.shape[2])[:, None])
    return Volume(values.reshape(grid.shape), grid)


@kernel
def _sample_frames(
    voxels: Array, inverse: Array, origins: Array, axes: Array, offsets: Array
) -> Array:
    values = np.empty((len(origins), len(offsets)), np.float32)
    # For each index axis: a point's own index, and then its step along each of its axes.
    frames = np.empty((3, 1 + axes.shape[1], _BLOCK), np.float32)
    fraction, corner = np.empty((3, _BLOCK), np.float32), np.empty(_BLOCK, np.uint32)
    strides, flat = (voxels.shape[1] * voxels.shape[2], voxels.shape[2], 1), voxels.ravel()
    for first in range(0, len(origins), _BLOCK):
        count = min(_BLOCK, len(origins) - first)
        _to_indices(inverse, origins[first : first + count], axes[first : first + count], frames)
        for offset in range(len(offsets)):
            corner[:count] = 0
            for axis in range(3):
                _shift(frames[axis], offsets[offset], fraction[axis, :count])
                _split(fraction[axis, :count], corner, voxels.shape[axis], strides[axis])
            _blend(flat, corner[:count], fraction, voxels.shape, values[first:, offset])
    return values


@compiled
def _to_indices(inverse: Array, origins: Array, axes: Array, frames: Array) -> None:
    for axis in range(3):
        x, y, z, shift = inverse[axis]
        for n in range(len(origins)):
            frames[axis, 0, n] = x * origins[n, 0] + y * origins[n, 1] + z * origins[n, 2] + shift
            for d in range(axes.shape[1]):
                frames[axis, 1 + d, n] = x * axes[n, d, 0] + y * axes[n, d, 1] + z * axes[n, d, 2]


@compiled
def _shift(frames: Array, offset: Array, line: Array) -> None:
    for n in range(len(line)):
        line[n] = frames[0, n]
    for d in range(len(offset)):
        steps, times = frames[1 + d], offset[d]
        for n in range(len(line)):
            line[n] += times * steps[n]


@compiled
def _split(line: Array, corner: Array, size: int, stride: int) -> None:
    """Add each position's cell to `corner`, and leave its fraction in `line`."""
    last, last_cell = np.float32(size - 1), np.int32(max(size - 2, 0))
    for j in range(len(line)):
        # Written so that NaN becomes 0 and never indexes outside the array.
        x = line[j] if line[j] > 0 else np.float32(0)
        x = x if x < last else last
        cell = min(np.int32(x), last_cell)
        corner[j] += np.uint32(cell) * np.uint32(stride)
        line[j] = x - np.float32(cell)


@compiled
def _blend(flat: Array, corner: Array, fraction: Array, shape: tuple[int, ...], out: Array) -> None:
    di = np.uint64(shape[1] * shape[2] if shape[0] > 1 else 0)
    dj = np.uint64(shape[2] if shape[1] > 1 else 0)
    dk = np.uint64(1 if shape[2] > 1 else 0)
    for n in range(len(corner)):
        at = np.uint64(corner[n])
        fi, fj, fk = fraction[0, n], fraction[1, n], fraction[2, n]
        a = flat[at] + fk * (flat[at + dk] - flat[at])
        b = flat[at + dj] + fk * (flat[at + dj + dk] - flat[at + dj])
        at += di
        c = flat[at] + fk * (flat[at + dk] - flat[at])
        d = flat[at + dj] + fk * (flat[at + dj + dk] - flat[at + dj])
        near, far = a + fj * (b - a), c + fj * (d - c)
        out[n] = near + fi * (far - near)

"""Trilinear interpolation: at points, along lines and onto grids."""

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import compiled, kernel
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume


def sample_points(volume: Volume, points: Array) -> Array:
    # As offsets from the volume's centre, which are small enough for float32.
    centre = volume.grid.centre[None]
    values = sample_frames(volume, centre, np.eye(3)[None], points.reshape(-1, 3) - centre)
    return values.reshape(points.shape[:-1])


def sample_frames(volume: Volume, origins: Array, axes: Array, offsets: Array) -> Array:
    """Values (n, m) at ``origins[i] + offsets[j] @ axes[i]``, as float32.

    `origins` is (n, 3), `axes` is (n, d, 3) and `offsets` is (m, d): a profile has d = 1, and a
    patch in each point's own frame has d = 3. Beyond the volume's edge, the edge continues.
    """
    return _sample_frames(
        np.asarray(volume.array, dtype=np.float32),
        volume.grid.inverse,
        np.asarray(origins, dtype=np.float64),
        np.asarray(axes, dtype=np.float64),
        np.asarray(offsets.T, dtype=np.float32),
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
    count = offsets.shape[1]
    values = np.empty((len(origins), count), np.float32)
    position = np.empty((3, count), np.float32)
    corner = np.empty(count, np.uint32)
    strides = (voxels.shape[1] * voxels.shape[2], voxels.shape[2], 1)
    flat = voxels.ravel()
    for point in range(len(origins)):
        corner[:] = 0
        for axis in range(3):
            line = position[axis]
            line[:] = _row_dot(inverse, axis, origins[point]) + inverse[axis, 3]
            for d in range(len(offsets)):
                step = np.float32(_row_dot(inverse, axis, axes[point, d]))
                for j in range(count):
                    line[j] += step * offsets[d, j]
            _split(line, corner, voxels.shape[axis], strides[axis])
        _blend(flat, corner, position, voxels.shape, values[point])
    return values


@compiled
def _row_dot(matrix: Array, row: int, vector: Array) -> float:
    return matrix[row, 0] * vector[0] + matrix[row, 1] * vector[1] + matrix[row, 2] * vector[2]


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

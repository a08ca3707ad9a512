"""Gaussian blurring and thinning in one pass an axis, as products with banded matrices."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume

_BLOCK = 16  # Output planes a product: keeps the work linear in the length of the axis.


def smooth(volume: Volume, sigma: Array, spacing: float) -> Volume:
    voxels, affine = np.asarray(volume.array), volume.grid.affine.copy()
    # Axes are put in memory order, so a file's transposed array is never copied as it stands.
    order = np.arange(3) if voxels.flags.c_contiguous else np.argsort(-np.abs(voxels.strides))
    voxels, affine[:, :3] = voxels.transpose(order), affine[:, order]
    for axis, source in enumerate(order):
        size, voxel = voxels.shape[axis], volume.spacing[source]
        stride = spacing / voxel if spacing > 1.02 * voxel else 1.0
        count = int((size - 1) / stride + 1e-6) + 1
        # Centred, so that the result does not depend on which way the axis runs.
        centres = (size - 1) / 2 + stride * (np.arange(count) - (count - 1) / 2)
        if stride > 1 or sigma[source] > 0.2 * voxel:
            voxels = _apply(_weights(centres, size, sigma[source] / voxel), voxels, axis)
        affine[:, 3] += centres[0] * affine[:, axis]
        affine[:, axis] *= stride
    return Volume(np.ascontiguousarray(voxels, dtype=np.float32), Grid(voxels.shape, affine))


def _weights(centres: Array, size: int, sigma: float) -> Array:
    """Rows (centres, size) that blur, then interpolate linearly at the centres."""
    distance = np.abs(np.arange(1 - size, size))
    bell = np.exp(-0.5 * (distance / max(sigma, 1e-3)) ** 2) * (distance <= 3 * sigma + 0.5)
    blur = sliding_window_view(bell.astype(np.float32), size)[::-1]
    below = np.clip(np.floor(centres).astype(int), 0, size - 1)
    fraction = (centres - below).astype(np.float32)[:, None]
    lower, upper = blur[below], blur[np.minimum(below + 1, size - 1)]
    lower *= (1 - fraction) / lower.sum(axis=1, keepdims=True)
    upper *= fraction / upper.sum(axis=1, keepdims=True)
    return lower + upper


def _apply(weights: Array, voxels: Array, axis: int) -> Array:
    shape = list(voxels.shape)
    shape[axis] = len(weights)
    result = np.empty(shape, np.float32)
    for first in range(0, len(weights), _BLOCK):
        rows = slice(first, first + _BLOCK)
        used = np.flatnonzero(weights[rows].any(axis=0))
        band = slice(used[0], used[-1] + 1)
        matrix = weights[rows, band]
        part = voxels[(slice(None),) * axis + (band,)].astype(np.float32, copy=False)
        if axis == 0:
            np.matmul(
                matrix, part.reshape(len(part), -1), out=result[rows].reshape(len(matrix), -1)
            )
        elif axis == 1:
            np.matmul(matrix, part, out=result[:, rows])
        else:
            lines = result.reshape(-1, shape[2])
            np.matmul(part.reshape(len(lines), -1), matrix.T, out=lines[:, rows])
    return result

"""Distances along the paths that cross the least change of grey."""

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import kernel


@kernel
def geodesic(grey: Array, seeds: Array, allowed: Array, steps: Array) -> Array:
    """From the seeds, through `allowed` voxels. A step along an axis costs that axis's `steps`
    plus its change of grey. By sweeps to and fro, which follow a path round two bends."""
    size, rows, columns = grey.size, grey.shape[1], grey.shape[2]
    greys, is_open = grey.reshape(size), allowed.reshape(size)
    cost = np.where(seeds.reshape(size), np.float32(0), np.float32(1e6))
    strides = (rows * columns, columns, 1)
    for sweep in range(6):
        sign = 1 - 2 * (sweep % 2)
        for count in range(size):
            n = count if sign > 0 else size - 1 - count
            if is_open[n]:
                place = (n // strides[0], n // columns % rows, n % columns)
                for axis in range(3):
                    if 0 <= place[axis] - sign < grey.shape[axis]:
                        before = n - sign * strides[axis]
                        step = steps[axis] + abs(greys[n] - greys[before])
                        cost[n] = min(cost[n], cost[before] + step)
    return cost.reshape(grey.shape)

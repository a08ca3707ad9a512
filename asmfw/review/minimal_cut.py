"""The region that best trades each voxel's gain against the cost of its surface.

This is the continuous minimal cut, by Chambolle and Pock's primal-dual iteration.
"""

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import kernel


@kernel
def minimal_cut(gain: Array, faces: Array, start: Array, rounds: int) -> Array:
    """Each voxel's share, from 0 to 1.

    `faces` (3, ...) is the cost of parting a voxel from the next along each axis. It is zero for
    the last along that axis, so that the loops can run over flat arrays.
    """
    size, rows, columns = gain.size, gain.shape[1], gain.shape[2]
    gains, costs = gain.reshape(size), faces.reshape(3, size)
    share, ahead = start.reshape(size).copy(), start.reshape(size).copy()
    flow, total = np.zeros((3, size), np.float32), np.full(size, 1e-6, np.float32)
    strides = (rows * columns, columns, 1)
    for axis in range(3):
        total += costs[axis]
        total[strides[axis] :] += costs[axis, : -strides[axis]]
    one, largest = np.float32(1), np.maximum(np.maximum(costs[0], costs[1]), costs[2])
    rates = costs / (largest + largest + np.float32(1e-6))
    steps, push = one / total, np.empty(size, np.float32)
    x, y, z = flow[0], flow[1], flow[2]
    for _ in range(rounds):
        for axis in range(3):
            own, after = flow[axis], ahead[strides[axis] :]
            for n in range(size - strides[axis]):
                own[n] += rates[axis, n] * (after[n] - ahead[n])
        for n in range(size):
            scale = one / max(np.sqrt(x[n] * x[n] + y[n] * y[n] + z[n] * z[n]), one)
            x[n], y[n], z[n], push[n] = x[n] * scale, y[n] * scale, z[n] * scale, gains[n]
        for axis in range(3):
            own, cost, later = flow[axis], costs[axis], push[strides[axis] :]
            for n in range(size - strides[axis]):
                push[n] += cost[n] * own[n]
            for n in range(size - strides[axis]):
                later[n] -= cost[n] * own[n]
        for n in range(size):
            new = min(max(share[n] + steps[n] * push[n], np.float32(0)), one)
            ahead[n] = new + new - share[n]
            share[n] = new
    return share.reshape(gain.shape)

"""The nearest landmark of every voxel near a shape."""

import numpy as np

from asmfw import Array, kernel


@kernel
def nearest_landmarks(
    indices: Array, metric: Array, extent: Array, shape: tuple[int, ...], reach: float
) -> tuple[Array, Array]:
    """Each voxel's nearest landmark and its squared distance, or -1 if none is within `reach`.

    `indices` (landmarks, 3) are in voxels, `metric` (3, 3) turns those into squared millimetres,
    and `extent` (3,) is how many voxels a millimetre can span along each axis.
    """
    nearest = np.full(shape, -1, np.int32)
    squared = np.full(shape, reach**2, np.float32)
    for landmark in range(len(indices)):
        x, y, z = indices[landmark, 0], indices[landmark, 1], indices[landmark, 2]
        first = max(int(np.ceil(z - reach * extent[2])), 0)
        stop = min(int(z + reach * extent[2]) + 1, shape[2])
        for i in range(
            max(int(np.ceil(x - reach * extent[0])), 0),
            min(int(x + reach * extent[0]) + 1, shape[0]),
        ):
            for j in range(
                max(int(np.ceil(y - reach * extent[1])), 0),
                min(int(y + reach * extent[1]) + 1, shape[1]),
            ):
                u, v = i - x, j - y
                constant = np.float32(
                    metric[0, 0] * u * u + 2 * metric[0, 1] * u * v + metric[1, 1] * v * v
                )
                linear = np.float32(2 * (metric[0, 2] * u + metric[1, 2] * v))
                square, start = np.float32(metric[2, 2]), np.float32(first - z)
                best, owner = squared[i, j, first:stop], nearest[i, j, first:stop]
                for k in range(stop - first):
                    w = start + np.float32(k)
                    distance = constant + w * (linear + w * square)
                    closer = distance < best[k]
                    owner[k] = np.int32(landmark) if closer else owner[k]
                    best[k] = distance if closer else best[k]
    return nearest, squared

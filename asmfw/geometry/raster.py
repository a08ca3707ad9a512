"""Which voxel centres lie inside a closed triangle mesh."""

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import compiled, kernel
from asmfw.geometry.grid import Grid

# Moves the mesh off the lattice, so that no ray meets an edge or a vertex exactly.
_NUDGE = np.array([2**0.5, 3**0.5, 5**0.5]) * 1e-7


def rasterise(vertices: Array, faces: Array, grid: Grid) -> Array:
    """A boolean array on `grid`. Faces point outward; where the mesh overlaps itself is inside."""
    handedness = 1 if np.linalg.det(grid.affine) > 0 else -1
    indices = grid.to_index(vertices) + _NUDGE
    return _fill(indices, np.asarray(faces, dtype=np.int32), grid.shape, handedness)


@kernel
def _fill(vertices: Array, faces: Array, shape: tuple[int, ...], handedness: int) -> Array:
    """Count signed crossings along the last axis: the winding number of each voxel."""
    crossings = np.zeros(shape, np.int8)
    for face in faces:
        a, b, c = vertices[face[0]], vertices[face[1]], vertices[face[2]]
        first_i, stop_i = _span(a[0], b[0], c[0], shape[0])
        first_j, stop_j = _span(a[1], b[1], c[1], shape[1])
        for i in range(first_i, stop_i):
            for j in range(first_j, stop_j):
                u, v, w = _side(b, c, i, j), _side(c, a, i, j), _side(a, b, i, j)
                if (u > 0 and v > 0 and w > 0) or (u < 0 and v < 0 and w < 0):
                    depth = (u * a[2] + v * b[2] + w * c[2]) / (u + v + w)
                    if depth < shape[2] - 1:
                        k = int(np.ceil(max(depth, 0.0)))
                        crossings[i, j, k] += handedness if u < 0 else -handedness
    inside = np.empty(shape, np.bool_)
    for i in range(shape[0]):
        for j in range(shape[1]):
            winding = 0
            for k in range(shape[2]):
                winding += crossings[i, j, k]
                inside[i, j, k] = winding > 0
    return inside


@compiled
def _span(a: float, b: float, c: float, size: int) -> tuple[int, int]:
    first = np.ceil(min(max(min(a, b, c), 0.0), size))
    last = np.floor(max(min(max(a, b, c), size - 1.0), -1.0))
    return int(first), int(last) + 1


@compiled
def _side(p: Array, q: Array, i: int, j: int) -> float:
    return (p[0] - i) * (q[1] - j) - (p[1] - j) * (q[0] - i)

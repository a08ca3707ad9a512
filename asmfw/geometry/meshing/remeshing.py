"""Edge collapses and flips that keep a closed mesh's topology."""

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import compiled, kernel


def collapse_edges(vertices: Array, faces: Array, goal: int) -> tuple[Array, Array, Array]:
    """Merge the ends of the shortest edges that do not touch, leaving `goal` vertices or more.

    Gives the vertices, the faces and the new number of each old vertex.
    """
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    lengths = np.linalg.norm(vertices[starts] - vertices[ends], axis=1)
    # Rounded, so that last digits do not decide between the lattice's many equal edges.
    order = np.argsort(lengths.round(4), kind="stable")
    order = order[starts[order] < ends[order]]
    for edges in (order[: len(order) // 3], order):
        into = _merges(starts[edges], ends[edges], *_neighbours(faces), len(vertices) - goal)
        merged = np.flatnonzero(into != np.arange(len(vertices)))
        if merged.size:
            break
    vertices = vertices.copy()
    vertices[into[merged]] = (vertices[into[merged]] + vertices[merged]) / 2
    kept, numbers = np.unique(into, return_inverse=True)
    faces = numbers[faces]
    return vertices[kept], faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], numbers


def subdivide(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """Each triangle as four."""
    ends = np.sort([faces, np.roll(faces, -1, axis=1)], axis=0).reshape(2, -1)
    edges, numbers = np.unique(ends, axis=1, return_inverse=True)
    middles = numbers.reshape(-1, 3) + len(vertices)
    corners = np.stack([faces, middles, np.roll(middles, 1, axis=1)], axis=-1).reshape(-1, 3)
    return np.r_[vertices, vertices[edges].mean(axis=0)], np.r_[corners, middles]


def flip_edges(vertices: Array, faces: Array) -> Array:
    """Flip edges that break the Delaunay condition, where they do not touch one another."""
    starts, ends, tips = (np.roll(faces, -shift, axis=1).ravel().astype(int) for shift in range(3))
    keys = starts * len(vertices) + ends
    order = np.argsort(keys)
    twins = order[np.searchsorted(keys[order], ends * len(vertices) + starts)]
    u, v = vertices[starts] - vertices[tips], vertices[ends] - vertices[tips]
    angles = np.arctan2(np.linalg.norm(np.cross(u, v), axis=1), np.einsum("ex,ex->e", u, v))
    excess = angles + angles[twins] - np.pi
    degree = np.bincount(starts)
    allowed = (starts < ends) & (degree[starts] > 4) & (degree[ends] > 4)
    allowed &= ~np.isin(tips * len(vertices) + tips[twins], keys)
    edges = np.flatnonzero(allowed & (excess > 0.01))
    faces, busy = faces.copy(), np.zeros(len(vertices), bool)
    for edge in edges[np.argsort(-excess[edges].round(4), kind="stable")]:
        a, b, c, d = quad = [starts[edge], ends[edge], tips[edge], tips[twins[edge]]]
        if not busy[quad].any():
            busy[quad] = True
            faces[edge // 3], faces[twins[edge] // 3] = (a, d, c), (b, c, d)
    return faces


def _neighbours(faces: Array) -> tuple[Array, Array]:
    """Vertex v adjoins ``neighbours[first[v]:first[v + 1]]``."""
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    return np.r_[0, np.cumsum(np.bincount(starts))], ends[np.argsort(starts, kind="stable")]


@kernel
def _merges(starts: Array, ends: Array, first: Array, neighbours: Array, most: int) -> Array:
    into = np.arange(len(first) - 1)
    busy = np.zeros(len(into), np.bool_)
    for edge in range(len(starts)):
        a, b = starts[edge], ends[edge]
        if most > 0 and not (busy[a] or busy[b]) and _keeps_topology(a, b, first, neighbours):
            into[b] = a
            most -= 1
            for end in (a, b):
                for at in range(first[end], first[end + 1]):
                    busy[neighbours[at]] = True
    return into


@compiled
def _keeps_topology(a: int, b: int, first: Array, neighbours: Array) -> bool:
    """The link condition: the ends share two neighbours, and are not part of a tetrahedron."""
    shared = 0
    for i in range(first[a], first[a + 1]):
        for j in range(first[b], first[b + 1]):
            if neighbours[i] == neighbours[j]:
                shared += 1
    return shared == 2 and (first[a + 1] - first[a]) + (first[b + 1] - first[b]) > 6

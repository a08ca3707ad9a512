"""Edge collapses and flips that keep a closed mesh's topology."""

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.compiling import compiled, kernel


def collapse_edges(vertices: Array, faces: Array, goal: int) -> tuple[Array, Array, Array]:
    """Merge the ends of the shortest edges that do not touch, leaving `goal` vertices or more.

    Parameters
    ----------
    vertices, faces : (v, 3) ndarray in mm, (f, 3) ndarray of int
    goal : int

    Returns
    -------
    vertices, faces : ndarray
    numbers : (v,) ndarray of int
        The new number of each old vertex.

    Examples
    --------
    >>> vertices, faces, numbers = asmfw.collapse_edges(*ball.mesh, goal=190)
    >>> len(vertices), len(faces), len(numbers)
    (190, 376, 200)
    """
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    lengths = np.linalg.norm(vertices[starts] - vertices[ends], axis=1)
    # Rounded, so that last digits do not decide between the lattice's many equal edges.
    order = np.argsort(lengths.round(4), kind="stable")
    order = order[starts[order] < ends[order]]
    for edges in (order[: len(order) // 3], order):
        faces, numbers = merge_ends(faces, starts[edges], ends[edges], goal)
        if numbers.max() + 1 < len(vertices):
            break
    middles = [np.bincount(numbers, x) / np.bincount(numbers) for x in vertices.T]
    return np.stack(middles, axis=1), faces, numbers


def merge_ends(
    faces: Array, starts: Array, ends: Array, goal: int, moves: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """The faces and the vertices' new numbers, after collapsing edges in turn that do not touch.

    `moves` holds the vertices and where each edge's ends would go. No face is then turned over.
    """
    first, neighbours, thirds = _fans(faces)
    vertices, places = moves or np.empty((2, 0, 3))
    most = len(first) - 1 - goal
    into = _merges(starts, ends, first, neighbours, thirds, most, vertices, places)
    numbers = np.unique(into, return_inverse=True)[1]
    faces = numbers[faces]
    return faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], numbers


def subdivide(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """Each triangle as four."""
    ends = np.sort([faces, np.roll(faces, -1, axis=1)], axis=0).reshape(2, -1)
    edges, numbers = np.unique(ends, axis=1, return_inverse=True)
    middles = numbers.reshape(-1, 3) + len(vertices)
    corners = np.stack([faces, middles, np.roll(middles, 1, axis=1)], axis=-1).reshape(-1, 3)
    return np.r_[vertices, vertices[edges].mean(axis=0)], np.r_[corners, middles]


def flip_edges(vertices: Array, faces: Array, *, crease: float | None = None) -> Array:
    """Flip edges that break the Delaunay condition, where they do not touch one another.

    An edge stays if the surface bends there by more than `crease` radians, or then would.
    """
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
    if crease is not None:
        now = unit(np.cross(u, v))
        then = unit(np.cross(u, vertices[tips[twins]] - vertices[tips]))
        for normals in (now, then):
            allowed &= np.einsum("ex,ex->e", normals, normals[twins]) > np.cos(crease)
    edges = np.flatnonzero(allowed & (excess > 0.01))
    faces, busy = faces.copy(), np.zeros(len(vertices), bool)
    for edge in edges[np.argsort(-excess[edges].round(4), kind="stable")]:
        a, b, c, d = quad = [starts[edge], ends[edge], tips[edge], tips[twins[edge]]]
        if not busy[quad].any():
            busy[quad] = True
            faces[edge // 3], faces[twins[edge] // 3] = (a, d, c), (b, c, d)
    return faces


def _fans(faces: Array) -> tuple[Array, Array, Array]:
    """Vertex v has the faces ``(v, neighbours[n], thirds[n])`` for n from first[v] to the next."""
    order = np.argsort(faces.ravel(), kind="stable")
    neighbours, thirds = (np.roll(faces, -shift, axis=1).ravel()[order] for shift in (1, 2))
    return np.r_[0, np.cumsum(np.bincount(faces.ravel()))], neighbours, thirds


@kernel
def _merges(
    starts: Array,
    ends: Array,
    first: Array,
    neighbours: Array,
    thirds: Array,
    most: int,
    vertices: Array,
    places: Array,
) -> Array:
    into = np.arange(len(first) - 1)
    busy = np.zeros(len(into), np.bool_)
    for edge in range(len(starts)):
        a, b = starts[edge], ends[edge]
        if most <= 0 or busy[a] or busy[b] or not _keeps_topology(a, b, first, neighbours):
            continue
        upright = True
        for end in (a, b):
            for at in range(first[end], first[end + 1]):
                j, k = neighbours[at], thirds[at]
                if len(places) and j != a and j != b and k != a and k != b:
                    upright &= _stays_upright(vertices[end], places[edge], vertices[j], vertices[k])
        if upright:
            into[b] = a
            most -= 1
            for end in (a, b):
                for at in range(first[end], first[end + 1]):
                    busy[neighbours[at]] = True
    return into


@compiled
def _stays_upright(old: Array, new: Array, b: Array, c: Array) -> bool:
    """Whether a face turns by less than 60 degrees as one corner moves."""
    both = before = after = 0.0
    for x in range(3):
        y, z = (x + 1) % 3, (x + 2) % 3
        one = (b[y] - old[y]) * (c[z] - old[z]) - (b[z] - old[z]) * (c[y] - old[y])
        other = (b[y] - new[y]) * (c[z] - new[z]) - (b[z] - new[z]) * (c[y] - new[y])
        both, before, after = both + one * other, before + one * one, after + other * other
    return both >= 0.5 * np.sqrt(before * after)


@compiled
def _keeps_topology(a: int, b: int, first: Array, neighbours: Array) -> bool:
    """The link condition: the ends share two neighbours, and are not part of a tetrahedron."""
    shared = 0
    for i in range(first[a], first[a + 1]):
        for j in range(first[b], first[b + 1]):
            if neighbours[i] == neighbours[j]:
                shared += 1
    return shared == 2 and (first[a + 1] - first[a]) + (first[b + 1] - first[b]) > 6

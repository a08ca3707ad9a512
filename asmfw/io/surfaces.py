"""From the triangles that a file holds to a closed surface that faces outward."""

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError


def closed_surface(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """Merge repeated vertices and drop unused ones, in order, and turn faces outward."""
    _, first, group = np.unique(vertices + 0.0, axis=0, return_index=True, return_inverse=True)
    faces = first[group.ravel()][faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    faces = _without_repeats(vertices, faces)
    used, renumbered = np.unique(faces, return_inverse=True)
    vertices, faces = vertices[used], renumbered.reshape(-1, 3)
    if not len(faces) or np.linalg.matrix_rank(vertices - vertices[0]) < 3:
        raise InputError("the mesh encloses nothing. Give a closed surface.")
    faces, part = _wound_alike(faces, len(vertices))
    corners = (vertices - vertices.mean(axis=0))[faces]
    is_inward = np.bincount(part, np.linalg.det(corners)) < 0
    flip = (is_inward != _is_cavity(corners, part))[part]
    return vertices, np.where(flip[:, None], faces[:, ::-1], faces)


def _without_repeats(vertices: Array, faces: Array) -> Array:
    """Each face once. Decimation also leaves fins: doubled or flat faces that bound nothing."""
    _, first, times = np.unique(np.sort(faces), axis=0, return_index=True, return_counts=True)
    faces, times = faces[np.sort(first)], times[np.argsort(first)]
    ends = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=2))
    _, edge, uses = np.unique(ends @ [len(vertices), 1], return_inverse=True, return_counts=True)
    is_loose = (uses[edge].reshape(-1, 3) % 2).sum(axis=1) >= 2
    sides = vertices[faces[:, 1:]] - vertices[faces[:, :1]]
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    is_flat = areas <= 1e-4 * np.square(sides).sum(axis=(1, 2))
    return faces[~(is_loose & (is_flat | (times > 1)))]


def _wound_alike(faces: Array, vertex_count: int) -> tuple[Array, Array]:
    """Faces that agree with their neighbours, and the connected part that each belongs to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    tails, heads = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    edges = np.minimum(tails, heads) * vertex_count + np.maximum(tails, heads)
    _, starts, uses = np.unique(np.sort(edges), return_index=True, return_counts=True)
    if open_edges := np.count_nonzero(uses % 2):
        raise InputError(
            f"the mesh is open along {open_edges} edges. Fill its holes, as with Slicer's "
            "Surface Toolbox, or give a label map."
        )
    order = np.argsort(edges, kind="stable")
    one, other = order[starts[uses == 2]], order[starts[uses == 2] + 1]
    # Node f is face f as it is, and node f + count is the same face turned over.
    count = len(faces)
    disagree = tails[one] == tails[other]
    rows = np.concatenate([one // 3, one // 3 + count])
    columns = np.concatenate([other // 3 + count * disagree, other // 3 + count * ~disagree])
    graph = coo_array((np.ones(len(rows), bool), (rows, columns)), shape=(2 * count, 2 * count))
    kept, turned = connected_components(graph, directed=False)[1].reshape(2, count)
    if (kept == turned).any():
        raise InputError("the mesh has no inside and outside. Repair it, or give a label map.")
    part = np.unique(np.minimum(kept, turned), return_inverse=True)[1]
    return np.where((turned < kept)[:, None], faces[:, ::-1], faces), part


def _is_cavity(corners: Array, part: Array) -> Array:
    """For each part, whether an odd number of others surround it."""
    parts = np.split(corners[np.argsort(part, kind="stable")], np.cumsum(np.bincount(part))[:-1])
    low = np.array([triangles.min(axis=(0, 1)) for triangles in parts])
    high = np.array([triangles.max(axis=(0, 1)) for triangles in parts])
    depth = np.zeros(len(parts), int)
    for inner, triangles in enumerate(parts):
        for outer in np.flatnonzero(((low < low[inner]) & (high > high[inner])).all(axis=1)):
            depth[inner] += _surrounds(parts[outer], triangles[0, 0])
    return depth % 2 == 1


def _surrounds(corners: Array, point: Array) -> bool:
    """By the solid angle of the triangles (Van Oosterom and Strackee 1983)."""
    rays = corners - point
    lengths = np.linalg.norm(rays, axis=2)
    dots = np.einsum("fci,fci->fc", np.roll(rays, 1, axis=1), np.roll(rays, 2, axis=1))
    halves = np.arctan2(np.linalg.det(rays), lengths.prod(axis=1) + (dots * lengths).sum(axis=1))
    return bool(abs(halves.sum()) > np.pi)

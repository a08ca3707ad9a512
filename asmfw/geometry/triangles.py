"""Kernels on triangle meshes: normals, and the nearest point of a surface."""

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import compiled, kernel


@kernel
def vertex_normals(vertices: Array, faces: Array) -> Array:
    """Unit normals (n, 3): the mean of the adjoining faces', weighted by area."""
    normals = np.zeros(vertices.shape)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for x in range(3):
            area = _projected_area(vertices, a, b, c, x)
            normals[a, x] += area
            normals[b, x] += area
            normals[c, x] += area
    for n in range(len(normals)):
        length = np.sqrt(normals[n, 0] ** 2 + normals[n, 1] ** 2 + normals[n, 2] ** 2)
        for x in range(3):
            normals[n, x] /= max(length, 1e-30)
    return normals


@kernel
def facing_areas(vertices: Array, faces: Array, normals: Array) -> Array:
    """Each face's signed area, seen along whichever of its vertices' normals makes it least."""
    areas = np.full(len(faces), np.inf)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for vertex in (a, b, c):
            area = 0.0
            for x in range(3):
                area += normals[vertex, x] * _projected_area(vertices, a, b, c, x)
            areas[face] = min(areas[face], area)
    return areas


@compiled
def _projected_area(vertices: Array, a: int, b: int, c: int, x: int) -> float:
    y, z = (x + 1) % 3, (x + 2) % 3
    first = (vertices[b, y] - vertices[a, y]) * (vertices[c, z] - vertices[a, z])
    return (first - (vertices[b, z] - vertices[a, z]) * (vertices[c, y] - vertices[a, y])) / 2


def closest_points(vertices: Array, faces: Array, points: Array) -> tuple[Array, Array, Array]:
    """For points (n, 3): the nearest surface points (n, 3), their faces and barycentric weights."""
    from scipy.spatial import cKDTree

    triangles, points = np.asarray(vertices, dtype=np.float64)[faces], np.asarray(points, float)
    centres = triangles.mean(axis=1)
    tree = cKDTree(centres)
    # Faces that are neighbours in the tree form groups. The last is filled with repeats.
    size = max(int(np.sqrt(len(faces)) / 2), 1)
    groups = np.pad(tree.indices, (0, -len(faces) % size), mode="edge").reshape(-1, size)
    spheres = [_spheres(it) for it in (triangles, triangles[groups].reshape(len(groups), -1, 3))]
    face, weights = _closest(triangles, points, tree.query(points)[1], groups, *spheres)
    return np.einsum("nc,ncx->nx", weights, triangles[face]), face, weights


def _spheres(sets: Array) -> Array:
    """A centre and a radius (n, 4) that hold each set of points (n, m, 3)."""
    centres = sets.mean(axis=1)
    return np.c_[centres, np.sqrt(np.square(sets - centres[:, None]).sum(axis=2).max(axis=1))]


@kernel
def _closest(
    triangles: Array,
    points: Array,
    guesses: Array,
    groups: Array,
    of_faces: Array,
    of_groups: Array,
) -> tuple[Array, Array]:
    found, weights = guesses.copy(), np.zeros((len(points), 3))
    for n in range(len(points)):
        best, s, t = _to_triangle(triangles, found[n], points, n)
        for group in range(len(groups)):
            if _may_be_nearer(of_groups, group, points, n, best):
                for member in range(groups.shape[1]):
                    face = groups[group, member]
                    if _may_be_nearer(of_faces, face, points, n, best):
                        candidate = _to_triangle(triangles, face, points, n)
                        if candidate[0] < best:
                            (best, s, t), found[n] = candidate, face
        weights[n, 0], weights[n, 1], weights[n, 2] = 1 - s - t, s, t
    return found, weights


@compiled
def _may_be_nearer(spheres: Array, sphere: int, points: Array, n: int, distance: float) -> bool:
    squared = 0.0
    for x in range(3):
        squared += (spheres[sphere, x] - points[n, x]) ** 2
    return squared < (distance + spheres[sphere, 3]) ** 2


@compiled
def _to_triangle(corners: Array, face: int, points: Array, n: int) -> tuple[float, float, float]:
    """The least |a + s (b - a) + t (c - a) - point| over the triangle, with its s and t."""
    uu = uv = vv = up = vp = pp = 0.0
    for x in range(3):
        u, v = corners[face, 1, x] - corners[face, 0, x], corners[face, 2, x] - corners[face, 0, x]
        p = points[n, x] - corners[face, 0, x]
        uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
        up, vp, pp = up + u * p, vp + v * p, pp + p * p
    determinant = max(uu * vv - uv * uv, 1e-30)
    along = min(max((vp - up + uu - uv) / max(uu - 2 * uv + vv, 1e-30), 0.0), 1.0)
    best = (np.inf, 0.0, 0.0)
    for s, t in (
        ((vv * up - uv * vp) / determinant, (uu * vp - uv * up) / determinant),
        (min(max(up / max(uu, 1e-30), 0.0), 1.0), 0.0),
        (0.0, min(max(vp / max(vv, 1e-30), 0.0), 1.0)),
        (1 - along, along),
    ):
        distance = pp + s * s * uu + t * t * vv + 2 * (s * t * uv - s * up - t * vp)
        if s >= 0 and t >= 0 and s + t <= 1 + 1e-12 and distance < best[0]:
            best = (distance, s, t)
    return np.sqrt(max(best[0], 0.0)), best[1], best[2]

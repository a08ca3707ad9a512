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
    """For points (n, 3): the nearest surface points (n, 3), their faces and barycentric weights.

    Only the faces round each point's four nearest vertices are tried, which is enough for
    meshes whose triangles are of similar size.
    """
    from scipy.spatial import cKDTree

    _, nearest = cKDTree(vertices).query(points, k=min(4, len(vertices)))
    corners = np.argsort(faces.ravel(), kind="stable")
    starts = np.searchsorted(faces.ravel()[corners], np.arange(len(vertices) + 1))
    triangles = np.asarray(vertices, dtype=np.float64)[faces]
    face, weights = _closest(triangles, np.asarray(points, float), nearest, starts, corners // 3)
    return np.einsum("nc,ncx->nx", weights, triangles[face]), face, weights


@kernel
def _closest(
    triangles: Array, points: Array, nearest: Array, starts: Array, incident: Array
) -> tuple[Array, Array]:
    found, weights = np.zeros(len(points), np.int64), np.zeros((len(points), 3))
    for n in range(len(points)):
        best = np.inf
        for vertex in nearest[n]:
            for face in incident[starts[vertex] : starts[vertex + 1]]:
                distance, s, t = _to_triangle(triangles[face], points[n])
                if distance < best:
                    best, found[n] = distance, face
                    weights[n, 0], weights[n, 1], weights[n, 2] = 1 - s - t, s, t
    return found, weights


@compiled
def _to_triangle(corners: Array, point: Array) -> tuple[float, float, float]:
    """Minimise |a + s (b - a) + t (c - a) - point|² over the triangle."""
    uu = uv = vv = up = vp = pp = 0.0
    for x in range(3):
        u, v = corners[1, x] - corners[0, x], corners[2, x] - corners[0, x]
        p = point[x] - corners[0, x]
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
    return best

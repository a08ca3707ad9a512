"""Kernels on triangle meshes: normals, and the nearest point of a surface."""

from collections.abc import Callable

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import compiled, kernel


@kernel
def vertex_normals(vertices: Array, faces: Array) -> Array:
    """Unit normals (n, 3): the mean of the adjoining faces', weighted by area."""
    return _normals(vertices, faces)


@compiled
def _normals(vertices: Array, faces: Array) -> Array:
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


@kernel
def opened(vertices: Array, faces: Array, least: float, sweeps: int) -> Array:
    """The vertices, moved as little as gives every face `least` area along its corners' normals."""
    moved, slopes = vertices.copy(), np.empty((3, 3))
    for _ in range(sweeps):
        normals, changed = _normals(moved, faces), False
        for face in range(len(faces)):
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            for vertex in (a, b, c):
                lack = least
                for x in range(3):
                    lack -= normals[vertex, x] * _projected_area(moved, a, b, c, x)
                if lack < least / 2:
                    continue
                changed, steepness = True, 2 * least
                for corner in range(3):
                    j, k = faces[face, (corner + 1) % 3], faces[face, (corner + 2) % 3]
                    for x in range(3):
                        y, z = (x + 1) % 3, (x + 2) % 3
                        slope = normals[vertex, y] * (moved[k, z] - moved[j, z])
                        slope -= normals[vertex, z] * (moved[k, y] - moved[j, y])
                        slopes[corner, x] = slope / 2
                        steepness += slope**2 / 4
                for corner in range(3):
                    for x in range(3):
                        moved[faces[face, corner], x] += lack / steepness * slopes[corner, x]
        if not changed:
            break
    return moved


@compiled
def _projected_area(vertices: Array, a: int, b: int, c: int, x: int) -> float:
    y, z = (x + 1) % 3, (x + 2) % 3
    first = (vertices[b, y] - vertices[a, y]) * (vertices[c, z] - vertices[a, z])
    return (first - (vertices[b, z] - vertices[a, z]) * (vertices[c, y] - vertices[a, y])) / 2


def closest_points(vertices: Array, faces: Array, points: Array) -> tuple[Array, Array, Array]:
    """For points (n, 3): the nearest surface points (n, 3), their faces and barycentric weights.

    Parameters
    ----------
    vertices, faces : (v, 3) ndarray in mm, (f, 3) ndarray of int

    Examples
    --------
    >>> asmfw.closest_points(square, np.array([[0, 1, 2]]), np.array([[1.5, 0.5, 9]]))[0]
    array([[1.5, 0.5, 0. ]])
    """
    return projection(vertices, faces)(points)


def projection(vertices: Array, faces: Array) -> Callable[[Array], tuple[Array, Array, Array]]:
    """:func:`closest_points` for one mesh, which is prepared once for many calls.

    Parameters
    ----------
    vertices, faces : (v, 3) ndarray in mm, (f, 3) ndarray of int

    Examples
    --------
    >>> project = asmfw.projection(square, np.array([[0, 1, 2]]))
    >>> project(np.array([[1.5, 0.5, 9]]))[0]
    array([[1.5, 0.5, 0. ]])
    """
    vertices = np.asarray(vertices, dtype=np.float64)
    of_faces = _face_spheres(vertices, faces)
    # Faces that are neighbours on a space-filling curve form groups. Repeats fill the last.
    order = np.argsort(_z_order(of_faces), kind="stable")
    size = max(int(np.sqrt(len(faces)) / 2), 1)
    groups = np.pad(order, (0, -len(faces) % size), mode="edge").reshape(-1, size)
    of_groups = _group_spheres(of_faces, groups)

    def project(points: Array) -> tuple[Array, Array, Array]:
        points = np.asarray(points, dtype=np.float64)
        face, weights = _closest(vertices, faces, points, groups, of_faces, of_groups)
        return np.einsum("nc,ncx->nx", weights, vertices[faces[face]]), face, weights

    return project


@kernel
def _face_spheres(vertices: Array, faces: Array) -> Array:
    """A centre and a radius (faces, 4) that hold each face."""
    spheres = np.empty((len(faces), 4))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for x in range(3):
            spheres[face, x] = (vertices[a, x] + vertices[b, x] + vertices[c, x]) / 3
        farthest = 0.0
        for corner in (a, b, c):
            farthest = max(farthest, _squared_gap(spheres, face, vertices, corner))
        spheres[face, 3] = np.sqrt(farthest)
    return spheres


@kernel
def _group_spheres(of_faces: Array, groups: Array) -> Array:
    """A centre and a radius (groups, 4) that hold the spheres of each group's faces."""
    spheres = np.zeros((len(groups), 4))
    for group in range(len(groups)):
        for face in groups[group]:
            for x in range(3):
                spheres[group, x] += of_faces[face, x] / groups.shape[1]
        for face in groups[group]:
            reach = np.sqrt(_squared_gap(spheres, group, of_faces, face)) + of_faces[face, 3]
            spheres[group, 3] = max(spheres[group, 3], reach)
    return spheres


@kernel
def _z_order(spheres: Array) -> Array:
    """Each centre's place on Morton's curve through 32³ cells: 16 bits sort in linear time."""
    places = np.zeros(len(spheres), np.uint16)
    for x in range(3):
        low, high = np.inf, -np.inf
        for n in range(len(spheres)):
            low, high = min(low, spheres[n, x]), max(high, spheres[n, x])
        for n in range(len(spheres)):
            cell = int(31.9 * (spheres[n, x] - low) / max(high - low, 1e-30))
            for bit in range(5):
                places[n] |= (cell >> bit & 1) << (3 * bit + x)
    return places


@kernel
def _closest(
    vertices: Array, faces: Array, points: Array, groups: Array, of_faces: Array, of_groups: Array
) -> tuple[Array, Array]:
    found, weights = np.zeros(len(points), np.int64), np.zeros((len(points), 3))
    gaps = np.empty(len(groups))
    for n in range(len(points)):
        for group in range(len(groups)):
            gaps[group] = _squared_gap(of_groups, group, points, n)
        # The nearest face of the nearest group is a first guess, which rules out most others.
        least = np.inf
        for face in groups[np.argmin(gaps)]:
            gap = _squared_gap(of_faces, face, points, n)
            if gap < least:
                least, found[n] = gap, face
        best, s, t = _to_triangle(vertices, faces, found[n], points, n)
        for group in range(len(groups)):
            if gaps[group] < (best + of_groups[group, 3]) ** 2:
                for member in range(groups.shape[1]):
                    face = groups[group, member]
                    if _squared_gap(of_faces, face, points, n) < (best + of_faces[face, 3]) ** 2:
                        candidate = _to_triangle(vertices, faces, face, points, n)
                        if candidate[0] < best:
                            (best, s, t), found[n] = candidate, face
        weights[n, 0], weights[n, 1], weights[n, 2] = 1 - s - t, s, t
    return found, weights


@compiled
def _squared_gap(one: Array, i: int, other: Array, j: int) -> float:
    squared = 0.0
    for x in range(3):
        squared += (one[i, x] - other[j, x]) ** 2
    return squared


@compiled
def _to_triangle(
    vertices: Array, faces: Array, face: int, points: Array, n: int
) -> tuple[float, float, float]:
    """The least |a + s (b - a) + t (c - a) - point| over the triangle, with its s and t."""
    a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
    uu = uv = vv = up = vp = pp = 0.0
    for x in range(3):
        u, v = vertices[b, x] - vertices[a, x], vertices[c, x] - vertices[a, x]
        p = points[n, x] - vertices[a, x]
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

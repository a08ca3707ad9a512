"""Kernels on triangulations of the unit sphere. Vectors are tuples, which stay in registers.

A triangle's `form` holds the cotangents of the angles, and the area, that it would have without
distortion. A triangle (p, q, r) is folded unless det(p, q, r) > 0.
"""

from typing import TypeAlias

import numpy as np

from asmfw import Array, compiled, kernel

Vector: TypeAlias = tuple[float, float, float]


@compiled
def reinsert(u: Array, faces: Array, first: Array, corners: Array, splits: Array) -> None:
    """Part the vertices of each row of `splits`, which share a place, without folding a face.

    Vertex v is at the corners ``corners[first[v]:first[v + 1]]`` of the flattened faces.
    """
    for split in range(len(splits)):
        old, new = splits[split, 0], splits[split, 1]
        p, way, reach = _row(u, old), (0.0, 0.0, 0.0), np.inf
        for corner in corners[first[new] : first[new + 1]]:
            j, k = faces[corner // 3, (corner + 1) % 3], faces[corner // 3, (corner + 2) % 3]
            if j == old or k == old:  # Each of the two new faces opens towards its own side.
                normal = _cross(_row(u, j), _row(u, k))
                way = _add(way, _unit(normal), 1.0)
                reach = min(reach, np.sqrt(_dot(normal, normal)))
        way = _unit(way)
        for _ in range(60):
            reach /= 2
            moved, valid = _unit(_add(p, way, reach)), True
            for corner in corners[first[new] : first[new + 1]]:
                j, k = faces[corner // 3, (corner + 1) % 3], faces[corner // 3, (corner + 2) % 3]
                valid &= _dot(moved, _cross(_row(u, j), _row(u, k))) > 0
            if valid:
                break
        u[new, 0], u[new, 1], u[new, 2] = moved


@compiled
def relax(u: Array, faces: Array, first: Array, corners: Array, forms: Array, sweeps: int) -> None:
    """Lower the stretch by a Newton step on one vertex at a time. No step folds a face."""
    for _ in range(sweeps):
        for vertex in range(len(u)):
            p, low, high = _row(u, vertex), first[vertex], first[vertex + 1]
            e1 = _unit(_cross(p, (1.0, 0.0, 0.0) if abs(p[0]) < 0.7 else (0.0, 1.0, 0.0)))
            e2 = _cross(p, e1)
            before = g1 = g2 = h11 = h12 = h22 = 0.0
            for at in range(low, high):
                spread, pull, stiffness, area, push, rest = _face(p, u, faces, forms, corners[at])
                weight = (rest / area) ** 2
                a1, a2 = _dot(push, e1) / area, _dot(push, e2) / area
                before += weight * spread
                g1 += weight * (_dot(pull, e1) - 2 * spread * a1)
                g2 += weight * (_dot(pull, e2) - 2 * spread * a2)
                h11 += weight * (stiffness + 2 * spread * a1 * a1)
                h12 += weight * 2 * spread * a1 * a2
                h22 += weight * (stiffness + 2 * spread * a2 * a2)
            step = _add(_add((0.0, 0.0, 0.0), e1, h12 * g2 - h22 * g1), e2, h12 * g1 - h11 * g2)
            length = 1.6 / (h11 * h22 - h12 * h12)  # Over-relaxed.
            for _ in range(8):
                moved, after = _unit(_add(p, step, length)), 0.0
                for at in range(low, high):
                    spread, _, _, area, _, rest = _face(moved, u, faces, forms, corners[at])
                    after += spread * (rest / area) ** 2 if area > 0 else np.inf
                if after < before:
                    u[vertex, 0], u[vertex, 1], u[vertex, 2] = moved
                    break
                length /= 2


@kernel
def distortion(u: Array, faces: Array, forms: Array) -> tuple[float, Array]:
    """The symmetric Dirichlet energy, infinite if a face is folded, and its gradient (n, 3)."""
    energy, gradient = 0.0, np.zeros(u.shape)
    for corner in range(faces.size):
        vertex = faces[corner // 3, corner % 3]
        spread, pull, _, area, push, rest = _face(_row(u, vertex), u, faces, forms, corner)
        if not area > 0:
            return np.inf, gradient
        weight = (rest / area) ** 2
        energy += (1 + weight) * spread / 3
        for x in range(3):
            gradient[vertex, x] += (1 + weight) * pull[x] - 2 * weight * spread / area * push[x]
    return energy, gradient


@compiled
def lift(
    places: Array, u: Array, faces: Array, across: Array, points: Array, found: Array
) -> tuple[Array, Array]:
    """The surface points (n, 3) at places on the sphere, and their derivatives (n, 3, 3).

    Each search walks from the face in `found` to the right one, and leaves it there.
    """
    lifted, jacobians = np.empty(places.shape), np.empty((len(places), 3, 3))
    for n in range(len(places)):
        place, face, chance = _row(places, n), found[n], n
        while True:
            i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
            p, q, r = _row(u, i), _row(u, j), _row(u, k)
            sides = _cross(q, r), _cross(r, p), _cross(p, q)
            weights = _dot(place, sides[0]), _dot(place, sides[1]), _dot(place, sides[2])
            if not min(weights) < -1e-14:
                break
            # A walk that always prefers one side can circle for ever.
            chance = (chance * 1103515245 + 12345) & 0x7FFFFFFF
            side = (chance >> 16) % 3
            while weights[side] >= -1e-14:
                side = (side + 1) % 3
            face = across[face, side]
        found[n], total = face, weights[0] + weights[1] + weights[2]
        for x in range(3):
            a, b, c = points[i, x], points[j, x], points[k, x]
            lifted[n, x] = value = _dot(weights, (a, b, c)) / total
            offsets = (a - value) / total, (b - value) / total, (c - value) / total
            for y in range(3):
                jacobians[n, x, y] = _dot(offsets, (sides[0][y], sides[1][y], sides[2][y]))
    return lifted, jacobians


@compiled
def _face(
    p: Vector, u: Array, faces: Array, forms: Array, corner: int
) -> tuple[float, Vector, float, float, Vector, float]:
    """With the corner at p: the face's Dirichlet energy and its first and second derivative,
    its area and that area's derivative, and its area at rest."""
    face, i, j, k = corner // 3, corner % 3, (corner + 1) % 3, (corner + 2) % 3
    q, r = _row(u, faces[face, j]), _row(u, faces[face, k])
    pq, pr, qr = _add(p, q, -1.0), _add(p, r, -1.0), _add(q, r, -1.0)
    cot_p, cot_q, cot_r = forms[face, i], forms[face, j], forms[face, k]
    spread = (cot_p * _dot(qr, qr) + cot_q * _dot(pr, pr) + cot_r * _dot(pq, pq)) / 2
    pull = _add(_add((0.0, 0.0, 0.0), pq, cot_r), pr, cot_q)
    push = _add((0.0, 0.0, 0.0), _cross(q, r), 0.5)
    return spread, pull, cot_q + cot_r, _dot(p, push), push, forms[face, 3]


@compiled
def _row(vectors: Array, index: int) -> Vector:
    at = np.uint64(index)
    return vectors[at, 0], vectors[at, 1], vectors[at, 2]


@compiled
def _add(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@compiled
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def _unit(a: Vector) -> Vector:
    return _add((0.0, 0.0, 0.0), a, 1 / np.sqrt(_dot(a, a)))

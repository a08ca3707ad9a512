"""Long, thin, flat, holed and hollow shapes, each a smooth warp of one mesh of its kind.

A vertex marks the same place in every shape of a kind, so the true correspondence is known.
"""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from asmfw import Array, Case, Grid, Shape, Volume, isosurface


def bone(kind: str, number: int, *, turned: bool = False) -> Shape:
    """One of `KINDS`, with its own size and proportions. If `turned`, it lies in any pose."""
    rng, mesh = np.random.default_rng([number, 11]), _mesh(kind)
    points, radius = mesh.points * rng.normal(1, 0.06, 3), mesh.radius
    for wavelength, strain in ((6 * radius, 0.06), (2 * radius, 0.05)):
        for direction, shift in rng.normal(size=(6, 2, 3)) / np.sqrt(3):
            wave = np.sin(2 * np.pi * (points @ direction / wavelength + rng.random()))
            points = points + np.outer(wave, shift) * strain * wavelength / (2 * np.pi)
    size, place = rng.uniform(0.8, 1.2), rng.uniform(-200, 200, 3)
    turn = Rotation.from_quat(rng.normal(size=4) * (1 if turned else 0.06) + [0, 0, 0, not turned])
    return mesh.with_points(size * turn.apply(points) + place)


def labelled(shape: Shape, id: str, spacing: ArrayLike = (1.0, 1.0, 1.0)) -> Case:
    """A case whose label is the shape on voxels of this size."""
    low, high = shape.points.min(axis=0) - spacing, shape.points.max(axis=0) + spacing
    voxels = np.empty(np.ceil((high - low) / spacing).astype(int) + 1, bool)
    grid = Volume.from_array(voxels, spacing=spacing, origin=low).grid
    return Case(id, label=Volume(shape.mask(grid).array.view(np.uint8), grid))


def _rod(p: Array, *knots: tuple[float, float, float, float]) -> Array:
    """Millimetres outside a chain of balls (x, y, z, radius) and the cones between them."""
    distances = []
    for a, b in zip(np.array(knots), np.array(knots[1:] or knots), strict=False):
        along = b[:3] - a[:3]
        t = np.clip((p - a[:3]) @ along / max(along @ along, 1e-9), 0, 1)
        distances.append(np.linalg.norm(p - a[:3] - t[..., None] * along, axis=-1))
        distances[-1] -= a[3] + t * (b[3] - a[3])
    return np.min(distances, axis=0)


def _plate(p: Array, half_thickness: float, *corners: tuple[float, float]) -> Array:
    """A convex polygon in the plane y = 0, its corners (x, z) anticlockwise."""
    starts = np.array(corners, float)
    outward = (np.roll(starts, -1, axis=0) - starts)[:, ::-1] * (1, -1)
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    beyond = (p[..., ::2] @ outward.T - (starts * outward).sum(axis=1)).max(axis=-1)
    return np.hypot(np.maximum(beyond, 0), p[..., 1]) - half_thickness


def _joined(*distances: Array) -> Array:
    return reduce(lambda a, b: -2 * np.logaddexp(-a / 2, -b / 2), distances)


def _tibia(p: Array) -> Array:
    """Its ends are nearly alike."""
    return _joined(
        _rod(p, (0, 0, -160, 19), (0, 0, -110, 11), (0, 0, 100, 12), (0, 0, 160, 21)),
        _rod(p, (-14, 0, 165, 15), (14, 0, 165, 15)),
        _rod(p, (0, -19, 135, 7)),
        _rod(p, (-9, 0, -163, 14), (10, 0, -163, 14), (17, 0, -180, 6)),
    )


def _rib(p: Array) -> Array:
    arc = [(95 * np.cos(t), 62 * np.sin(t) * (1 + t / 9), 7 * t, 3.2) for t in np.arange(9) * 0.36]
    flattened = p * (1, 1, 0.5)
    return _joined(_rod(flattened, *arc), _rod(p, (95, 0, 0, 7)), _rod(p, (93, 26, 5, 5)))


def _scapula(p: Array) -> Array:
    x, y, z = np.moveaxis(p, -1, 0)
    p = np.stack([x, y + (x**2 + z**2) / 350, z], axis=-1)
    return _joined(
        _plate(p, 1.3, (-45, 60), (-35, -85), (45, 35)),
        _plate(p[..., [0, 2, 1]] - (0, 30, 0), 1.5, (-40, 0), (25, 0), (35, 28)),
        _rod(p, (-35, 0, -85, 3), (35, 0, 20, 6), (50, 0, 35, 14)),
        _rod(p, (30, 27, 30, 4), (60, 32, 45, 5), (68, 15, 58, 4)),
        _rod(p, (42, -4, 45, 6), (44, -18, 60, 5), (60, -26, 55, 4)),
    )


def _hip(p: Array) -> Array:
    x, y, z = np.moveaxis(p, -1, 0)
    wing = np.stack([x, y - x**2 / 160 - np.maximum(z, 0) ** 2 / 400, z], axis=-1)
    ring = (5, 0, -20, 14), (55, 20, -45, 7), (58, 22, -70, 6), (20, 8, -88, 4.5), (-15, 0, -80, 12)
    solid = _joined(
        _plate(wing, 2.5, (-70, 60), (-20, 10), (20, 10), (60, 75), (0, 105)),
        _rod(wing, (-70, 0, 60, 8), (-40, 0, 92, 5), (0, 0, 105, 5), (60, 0, 75, 6)),
        _rod(p, (0, 0, 35, 8), (-4, 0, -10, 28)),
        _rod(p, *ring, (-15, 0, -30, 13)),
    )
    return np.maximum(solid, -_rod(p, (-4, -20, -12, 23)))


def _vertebra(p: Array) -> Array:
    p = np.stack([np.abs(p[..., 0]), p[..., 1], p[..., 2]], axis=-1)
    body = np.maximum(np.hypot(p[..., 0] / 1.3, p[..., 1] + 18) - 16, np.abs(p[..., 2]) - 12)
    return _joined(
        body,
        _rod(p, (12, -6, 4, 3), (14, 10, 3, 3.5), (0, 22, -2, 3)),
        _rod(p * (1, 1, 0.5), (0, 22, -1, 2), (0, 48, -6, 3)),
        _rod(p, (14, 10, 3, 3), (40, 16, 5, 3)),
        _rod(p, (15, 14, 17, 4), (13, 13, 0, 3), (10, 19, -20, 4)),
    )


def _mandible(p: Array) -> Array:
    p = np.stack([np.abs(p[..., 0]), p[..., 1], p[..., 2]], axis=-1)
    return _joined(
        _rod(p * (1, 1, 0.45), (0, -45, 0, 6), (20, -36, 0, 6), (36, -10, 0, 6), (45, 22, 1, 3)),
        _plate(p[..., [1, 0, 2]] - (0, 45, 0), 2, (5, 0), (32, 0), (38, 40), (10, 40)),
        _rod(p, (45, 12, 38, 2.5), (46, 8, 58, 2)),
        _rod(p, (45, 35, 38, 3), (46, 40, 58, 4), (54, 40, 60, 4)),
    )


def _shell(p: Array) -> Array:
    return np.abs(np.linalg.norm(p / (1, 0.85, 1.5), axis=-1) - 26) - 3.5


def _cup(p: Array) -> Array:
    return np.maximum(_shell(p), p[..., 2] - 15)


def _ring(p: Array) -> Array:
    """The cup without its bottom."""
    return np.maximum(_cup(p), -28 - p[..., 2])


# Each kind's millimetres outside its surface, and the half sides of a box that holds it.
KINDS: dict[str, tuple[Callable[[Array], Array], tuple[int, int, int]]] = {
    "tibia": (_tibia, (36, 33, 192)),
    "rib": (_rib, (108, 84, 54)),
    "scapula": (_scapula, (78, 54, 96)),
    "hip": (_hip, (84, 75, 117)),
    "vertebra": (_vertebra, (48, 57, 30)),
    "mandible": (_mandible, (63, 57, 69)),
    "shell": (_shell, (33, 30, 48)),
    "cup": (_cup, (33, 30, 48)),
    "ring": (_ring, (33, 30, 48)),
}


@cache
def _mesh(kind: str) -> Shape:
    outside, half_sides = KINDS[kind]
    grid = Grid.around(np.outer([-1, 1], half_sides), 1.5)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    return isosurface(Volume((0.5 - outside(points)).astype(np.float32), grid))

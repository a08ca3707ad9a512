"""Phantoms whose true correspondence is known: one knobbly template, under smooth warps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from asmfw import Array, Case, Grid, Shape, Surface, Volume, unit

_HALF_AXES = np.array([28.0, 21.0, 46.0])
# Direction and height. They give a method something to match, as a real organ's features do.
_KNOBS = (((1.0, 0.0, 0.0), -0.25), ((-0.5, 0.7, 0.5), 0.3), ((-0.4, -0.7, -0.6), 0.25))
BULGE_DIRECTION = unit(np.array([0.3, -0.8, 0.5]))
"""Where a planted bulge lies, on the unit sphere that the template is made from."""


@dataclass(frozen=True, eq=False)
class Phantom:
    id: str
    warp: Array
    """(8,): the strengths of two stretches, two bends, two tapers, a slide and a twist."""
    rotation: Array
    scale: float
    centre: Array
    bulge: float

    def to_template(self, points: Array) -> Array:
        """Where the patient's points (..., 3) came from, in the template's millimetres."""
        level = (points - self.centre) @ self.rotation / self.scale
        return level - self._displacement(level)

    def from_template(self, points: Array) -> Array:
        level = points
        for _ in range(40):  # The warp is a contraction.
            level = points + self._displacement(level)
        return self.scale * level @ self.rotation.T + self.centre

    def shape(self, landmarks: int = 500) -> Shape:
        """The surface, with landmarks in true correspondence."""
        directions, surface = sphere(landmarks)
        points = directions * self._radius(directions)[:, None] * _HALF_AXES
        return Shape(self.from_template(points), surface)

    def case(self, spacing: float = 1.5) -> Case:
        """A label without an image."""
        grid = Grid.around(self.shape().points, spacing, margin=3 * spacing)
        world = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
        rays = self.to_template(world) / _HALF_AXES
        inside = np.linalg.norm(rays, axis=-1) < self._radius(unit(rays))
        return Case(self.id, label=Volume(inside.astype(np.uint8), grid))

    def _radius(self, directions: Array) -> Array:
        planted = self.bulge / np.linalg.norm(BULGE_DIRECTION * _HALF_AXES)
        knobs = (*_KNOBS, (BULGE_DIRECTION, planted))
        heights = [high * np.exp(14 * (directions @ unit(np.array(at)) - 1)) for at, high in knobs]
        return 1 + np.sum(heights, axis=0)

    def _displacement(self, points: Array) -> Array:
        x, y, z = np.moveaxis(points, -1, 0)
        wide, deep, bend_x, bend_y, taper_x, taper_y, slide, twist = self.warp
        odd, even = np.sin(z / 32), np.cos(z / 24)
        along_x = x * (0.07 * wide + 0.05 * taper_x * odd) + 2 * bend_x * even
        along_y = y * (0.07 * deep + 0.05 * taper_y * odd) + 2 * bend_y * even
        turn = 0.06 * twist * odd
        return np.stack([along_x - turn * y, along_y + turn * x, 2.5 * slide * even], axis=-1)


def phantom(seed: int, *, bulge: float = 0.0) -> Phantom:
    """One patient. `bulge` plants a swelling of that height in mm, always in the same place."""
    rng = np.random.default_rng([seed, 4])
    return Phantom(
        id=f"phantom_{seed:03d}",
        warp=rng.normal(size=8).clip(-2.5, 2.5),
        rotation=Rotation.from_rotvec(rng.normal(0, 0.12, 3)).as_matrix(),
        scale=float(np.exp(rng.normal(0, 0.07))),
        centre=rng.normal(0, 20, 3),
        bulge=bulge,
    )


def correspondence_error(phantoms: Sequence[Phantom], shapes: Sequence[Shape]) -> Array:
    """How far each landmark (cases, landmarks) lies from its mean place on the template, in mm.

    It is zero when a landmark is the same anatomical point in every case, whichever point.
    """
    pairs = zip(phantoms, shapes, strict=True)
    origins = np.array([it.to_template(shape.points) for it, shape in pairs])
    return np.linalg.norm(origins - origins.mean(axis=0), axis=2)


@cache
def sphere(landmarks: int) -> tuple[Array, Surface]:
    """Evenly spread directions (landmarks, 3), and the outward triangles between them."""
    z = (2 * np.arange(landmarks) + 1) / landmarks - 1
    around = np.sqrt(1 - z**2) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(landmarks))
    directions = np.c_[around.real, around.imag, z]
    faces = ConvexHull(directions).simplices
    outward = np.linalg.det(directions[faces]) > 0
    return directions, Surface(np.where(outward[:, None], faces, faces[:, ::-1]))

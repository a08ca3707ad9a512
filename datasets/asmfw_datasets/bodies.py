"""Solids known in closed form: a ball, a tube, two balls or a ring, smoothly deformed."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.grid import transform
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.geometry.tubes.rings import Rings
from asmfw_datasets.known_correspondence import sphere

Form: TypeAlias = Literal["ball", "tube", "pair", "ring"]

_PAIR = np.array([[0, 0, 0.62], [0, 0, -0.68]]), np.array([0.5, 0.44])  # Centres and radii.
_RING = 0.8, 0.36  # The radii of its centre line and of its section.


@dataclass(frozen=True, eq=False)
class Body:
    """A form in its own coordinates (u, v, w), and an invertible map into the patient.

    Points with the same own coordinates correspond, in all bodies of one form.
    """

    form: Form
    half_axes: Array
    waves: Array
    """(5, 4): how the two widths, the two centres and the section's bow vary along w."""
    pose: Array

    @classmethod
    def draw(cls, form: Form, rng: np.random.Generator, slice_gap: float) -> "Body":
        half_axes = rng.normal((16, 12.5, 22), (1, 0.8, 1.3))
        waves = rng.normal(size=(5, 4)) * np.outer([0.05, 0.05, 1, 1, 0.7], [0.5, 1, 1, 0.5])
        # No symmetry is left on average, so that only one correspondence is right.
        waves[0, 1], waves[2, 2], waves[4, 0] = waves[0, 1] + 0.15, waves[2, 2] + 4, waves[4, 0] + 2
        if form == "tube":
            half_axes[2] = slice_gap * round(half_axes[2] / slice_gap)  # It ends on two slices.
        return cls(form, half_axes, waves, np.eye(4))

    def slender(self) -> "Body":
        """Half as wide and less wavy, so that a tube's mask alone shows which way it runs."""
        waves = self.waves * np.array([[0.6], [0.6], [0.3], [0.3], [0.5]])
        return replace(self, half_axes=self.half_axes * (0.5, 0.5, 1), waves=waves)

    def transformed(self, affine: Array) -> "Body":
        return replace(self, pose=affine @ self.pose)

    def place(self, own: Array) -> Array:
        """Own coordinates (..., 3) as points in the patient."""
        u, v, w = np.moveaxis(own, -1, 0)
        a, b, x, y, bow = self._section(w)
        points = [a * u + x, b * v + y + bow * u**2, self.half_axes[2] * w]
        return transform(self.pose, np.stack(points, axis=-1))

    def own(self, points: Array) -> Array:
        """The inverse of :meth:`place`."""
        px, py, pz = np.moveaxis(transform(np.linalg.inv(self.pose), points), -1, 0)
        w = pz / self.half_axes[2]
        a, b, x, y, bow = self._section(w)
        u = (px - x) / a
        return np.stack([u, (py - y - bow * u**2) / b, w], axis=-1)

    def level(self, points: Array) -> Array:
        """Negative inside, zero on the surface. A tube has no ends."""
        own = self.own(points)
        if self.form == "pair":
            return (np.linalg.norm(own[..., None, :] - _PAIR[0], axis=-1) - _PAIR[1]).min(axis=-1)
        u, v, w = np.moveaxis(own, -1, 0)
        if self.form == "ring":
            return np.hypot(np.hypot(u, w) - _RING[0], v) - _RING[1]
        return np.sqrt(u**2 + v**2 + (self.form == "ball") * w**2) - 1

    def distance(self, points: Array) -> Array:
        """Millimetres outside the surface (...), exact to first order."""
        level = self.level(points)
        slopes = [(self.level(points + 1e-4 * axis) - level) / 1e-4 for axis in self.pose.T[:3, :3]]
        return level / np.maximum(np.linalg.norm(slopes, axis=0), 1e-3)

    @property
    def shape(self) -> Shape:
        """True landmarks: 300 of them, or 600 for a pair."""
        own = own_landmarks(self.form)
        return own.with_points(self.place(own.points))

    def outline(self, w: float, scale: float = 1.0) -> Array:
        """The planar contour (64, 3) of a ball or a tube at one height."""
        radius = scale * np.sqrt(1 - (self.form == "ball") * w**2)
        return self.place(np.c_[radius * _circle(64), np.full(64, w)])

    def _section(self, w: Array) -> tuple[Array, ...]:
        w = np.clip(w, -1.3, 1.3)
        terms = np.stack([np.ones_like(w), w, w * w - 1 / 3, w * (4 * w * w - 3)])
        a, b, *rest = np.tensordot(self.waves, terms, 1)
        return self.half_axes[0] * np.exp(a), self.half_axes[1] * np.exp(b), *rest


def _circle(count: int) -> Array:
    """Anticlockwise from the posterior point."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.c_[-np.sin(angles), np.cos(angles)]


@cache
def own_landmarks(form: Form) -> Shape:
    if form == "tube":
        heights = np.linspace(-1, 1, 12).repeat(25)
        return Shape(np.c_[np.tile(_circle(25), (12, 1)), heights], Rings(12, 25))
    if form == "ring":
        across, along = np.tile(_circle(10), (30, 1)), _circle(30).repeat(10, axis=0)
        u, w = (_RING[0] + _RING[1] * across[:, 0]) * along.T
        return Shape(np.c_[u, _RING[1] * across[:, 1], w], Surface(Rings(31, 10).faces % 300))
    points, surface = sphere(300)
    faces = surface.faces
    if form == "pair":
        points = np.concatenate([centre + r * points for centre, r in zip(*_PAIR, strict=True)])
        faces = np.r_[faces, faces + 300]
    return Shape(points, Surface(faces))

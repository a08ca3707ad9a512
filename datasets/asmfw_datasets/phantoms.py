"""Small seeded scans of analytic bodies, whose true surface and landmarks are known."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from asmfw.arrays import Array, frozen
from asmfw.geometry.grid import Grid
from asmfw.geometry.meshing.cleaning import surface_of
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw_datasets.bodies import Body, Form

Look: TypeAlias = Literal["plain", "cluttered", "wide", "empty"]

_ORDERS = ((0, 1, 2), (2, 1, 0), (1, 0, 2), (1, 2, 0))


@dataclass(frozen=True, eq=False)
class Phantom:
    """One made-up patient. It is also a :class:`asmfw.Label`.

    Examples
    --------
    >>> patient = asmfw.conformance.phantom(1)
    >>> print(np.abs(patient.body.distance(patient.shape.points)).max() < 1e-9)
    True
    """

    id: str
    body: Body
    """``body.distance(points)`` gives the millimetres outside the true surface."""
    shape: Shape
    """The true landmarks."""
    image: Volume
    label: Volume
    """The true mask, in a border of zeros."""

    def mask(self) -> Volume:
        return self.label

    def surface(self) -> Shape:
        return surface_of(self.label)

    def drawn(self) -> Volume:
        return self.label

    def prompt(self) -> Prompt:
        """The centre as the seed, and a tube's two end contours."""
        return self.shape.topology.prompt(self.shape.points)

    def transformed(self, affine: Array) -> "Phantom":
        body, shape = self.body.transformed(affine), self.shape.transformed(affine)
        image, label = self.image.transformed(affine), self.label.transformed(affine)
        return Phantom(self.id, body, shape, image, label)

    def reordered(self, axes: tuple[int, ...], flipped: tuple[int, ...]) -> "Phantom":
        """The same patient, with the arrays transposed and then reversed along some axes."""
        image, label = (_reordered(it, axes, flipped) for it in (self.image, self.label))
        return replace(self, image=image, label=label)

    def copy(self) -> "Phantom":
        """With voxels of its own, which a plugin may spoil without harm to the next."""
        image, label = (Volume(it.array.copy("K"), it.grid) for it in (self.image, self.label))
        return replace(self, image=image, label=label)


@cache
def phantom(
    number: int, form: Form = "ball", look: Look = "plain", slender: bool = False
) -> Phantom:
    """A body about 32 x 25 x 44 mm. The number decides its shape, origin and voxel order.

    Parameters
    ----------
    number
        Any whole number from 0.
    form
        A "ball", a "tube", a "pair" of balls or a "ring".
    look
        "plain": grey 100 on 0, with noise of 5, at 1 x 1 x 2 mm. "cluttered": three times the
        noise, a core whose edge is stronger than the boundary, and two neighbours of the body's own
        grey. "wide": anywhere in a larger scan of 2 x 2 x 3 mm, with a darker decoy. "empty": that
        scan without the body.
    slender
        Half as wide. A slender tube also ends in the scan where its label does.

    Examples
    --------
    >>> tube = asmfw.conformance.phantom(0, "tube")
    >>> tube.shape.topology.kind, tube.shape.points.shape, tube.image.spacing
    ('rings', (300, 3), array([1., 1., 2.]))
    """
    rng, wide = np.random.default_rng([number, 5]), look in ("wide", "empty")
    spacing = np.array((2.0, 2.0, 3.0) if wide else (1.0, 1.0, 2.0))
    half = np.array((32, 28, 24) if wide else (29, 25, 17))
    origin = rng.uniform(-150, 150, 3)
    grid = Volume.from_array(np.empty(2 * half + 1, bool), spacing=spacing, origin=origin).grid
    offset = rng.uniform(-1, 1, 3) * (18 if wide else 1.5)
    if form == "tube":
        offset[2] = spacing[2] * round(offset[2] / spacing[2])
    turn = rng.normal(0, 0.08, 3) * ((0, 0, 1) if form == "tube" else 1)
    body = Body.draw(form, rng, spacing[2]).transformed(rigid(turn, grid.centre + offset))
    body = body.slender() if slender else body

    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    level = body.level(points)
    slope = np.sqrt(sum(it**2 for it in np.gradient(level, *spacing)))
    outside = level / np.maximum(slope, 1e-3)
    if slender and form == "tube":
        past = np.abs(points[..., 2] - body.pose[2, 3]) - body.half_axes[2] - spacing[2] / 2
        outside = np.maximum(outside, past)

    def inside(distance: Array) -> Array:
        return np.clip(0.5 - distance / (2 * spacing[0]), 0, 1)

    def ball(centre: Array, radius: float) -> Array:
        return inside(np.linalg.norm(points - centre, axis=-1) - radius)

    image = (look != "empty") * rng.normal(100, 5) * inside(outside)
    if look == "cluttered":
        image += 200 * inside(outside + rng.uniform(3, 6))
        for place in rng.normal([[1.45, 0.3, 0.2], [-0.6, -1.45, -0.3]], 0.1):
            image = np.maximum(image, rng.normal(100, 10) * ball(body.place(place), 9))
    if wide:
        image -= 60 * ball(grid.centre - 30 * np.sign(offset), 14) * (outside > 0)
    image += rng.normal(0, 15 if look == "cluttered" else 5, grid.shape)
    mask = level < 0
    if form == "tube":
        mask &= np.abs(points[..., 2] - body.pose[2, 3]) < body.half_axes[2] + 0.1
    label = Volume(mask, grid).trimmed().padded(2)
    label.array.flags.writeable = False
    made = Phantom(f"{form}_{number}", body, body.shape, Volume(frozen(image, "f4"), grid), label)
    return made.reordered(_ORDERS[number % 4], (0,) * (number % 3 == 1))


@dataclass(frozen=True, eq=False)
class Phantoms:
    """The phantoms of one form, with landmarks of one topology."""

    form: Form
    landmarks: Shape
    """In a body's own coordinates."""
    slender: bool = False

    def __call__(self, number: int, look: Look = "plain") -> Phantom:
        case = phantom(number, self.form, look, self.slender)
        points = case.body.place(self.landmarks.points)
        return replace(case, shape=self.landmarks.with_points(points))


def rigid(turn: Array, shift: Array) -> Array:
    """The 4 x 4 matrix of a rotation vector and a translation."""
    from scipy.spatial.transform import Rotation

    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), shift
    return affine


def _reordered(volume: Volume, axes: tuple[int, ...], flipped: tuple[int, ...]) -> Volume:
    array = np.flip(volume.array.transpose(axes), flipped)
    affine = volume.grid.affine[:, [*axes, 3]]
    for axis in flipped:
        affine[:, 3] += (array.shape[axis] - 1) * affine[:, axis]
        affine[:, axis] *= -1
    return Volume(frozen(array, None), Grid(array.shape, affine))

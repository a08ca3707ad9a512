"""Landmarks on rings that are perpendicular to a curved axis: a vessel as it really runs."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.surface import dragged
from asmfw.geometry.tubes import curves
from asmfw.geometry.tubes.diameters import Diameters
from asmfw.geometry.tubes.outlines import area_and_centroid
from asmfw.geometry.tubes.stack import RingStack
from asmfw.geometry.tubes.vessel import Vessel
from asmfw.geometry.volume import Volume

_LEAST_GAP = 0.1  # Between rings on the inside of a bend, as a share of that on the axis.
_MOST_SLANT = 0.45  # The cosine of a cut to the axis. A flatter one is made square.
_BEYOND = 5.0  # In radii: how far past an end a label is taken for the same vessel.


@dataclass(frozen=True, eq=False)
class Centreline(RingStack):
    """`count` rings of `points` landmarks, in rotation-minimising frames along a curved axis.

    The end rings lie in the planes in which the vessel is cut. The pose is a 3D similarity.

    Examples
    --------
    >>> pipe = asmfw.Vessel(np.outer(range(41), [0, 0, -1.0]), np.full((41, 24), 5.0))
    >>> topology = asmfw.Centreline(9, 24)
    >>> round(topology.measures(topology.landmarks(pipe))["length_mm"])
    40
    """

    kind: ClassVar[str] = "centreline"

    def landmarks(
        self, vessel: Vessel, ends: Array | None = None, towards: Array | None = None
    ) -> Array:
        """Landmarks on a vessel, between two places in mm along it, or from end to end.

        Each ring starts as nearly along `towards` (rings, 3) as frames without twist allow. By
        default that is to the back, with the first quarter turn to the left.
        """
        first, last = (0, vessel.length) if ends is None else ends
        places = np.linspace(first, last, self.count)
        sense = np.sign(places[-1] - places[0]) * (-1 if self.clockwise else 1)
        u, v = curves.interpolated(places, vessel.along, vessel.frames[:, :2]).swapaxes(0, 1)
        aims = np.array([-1j * sense, 1, 0]) if towards is None else towards
        roll = np.angle(np.sum((u + 1j * v) * aims))
        angles = roll + sense * np.linspace(0, 2 * np.pi, self.points, endpoint=False)
        rings = vessel.wall_at(places[:, None] + _slants(vessel, places, angles), angles)
        return _uncrossed(rings, vessel.centres_at(places)).reshape(-1, 3)

    def vessel(self, points: Array) -> Vessel:
        """The centreline and the perpendicular sections of the wall through the landmarks."""
        return Vessel.through(self.rings(points), self._cuts(points))

    def evened(self, points: Array) -> Array:
        """On the same wall, with the rings evenly spaced and perpendicular to the axis again."""
        return self.landmarks(self.vessel(points), towards=self._frames(points)[:, 0])

    def straightened(self, points: Array, like: Array) -> Array:
        turns = self._frames(points).swapaxes(1, 2) @ self._frames(like)
        return super().straightened(points, like) @ turns

    def normals(self, points: Array) -> Array:
        rings = self.rings(points)
        along = np.gradient(rings, axis=0)
        along[[0, -1]] = self._cuts(points)[:, None] * np.array([-1, 1])[:, None, None]
        around = np.roll(rings, -1, axis=1) - np.roll(rings, 1, axis=1)
        return unit(np.cross(-around if self.clockwise else around, along)).reshape(-1, 3)

    def prompt(self, points: Array) -> Prompt:
        middle = self.rings(points)[(self.count - 1) // 2 : self.count // 2 + 1]
        return Prompt(seed=area_and_centroid(middle)[1].mean(axis=0))

    def hold(self, points: Array, landmarks: Array, targets: Array) -> Array:
        points = dragged(points, landmarks, targets, self.radius(points))
        return super().hold(points, landmarks, targets)

    def diameters(self, points: Array) -> Diameters:
        return self.vessel(points).diameters

    def measures(self, points: Array) -> dict[str, float]:
        return self.vessel(points).measures

    def clip(self, mask: Volume, points: Array) -> Volume:
        """The mask, less what carries on past either end."""
        rings, voxels = self.rings(points), np.array(mask.array)
        centres = rings.mean(axis=1)
        along = curves.distance_along(centres)
        for end, normal in zip((0, -1), self._cuts(points), strict=True):
            radius = np.linalg.norm(rings[end] - centres[end], axis=1).max()
            box = mask.grid.box(centres[end], margin=_BEYOND * radius)
            indices = np.argwhere(voxels[box])
            offsets = mask.grid.crop(box).to_world(indices) - centres[end]
            indices, offsets = (it[offsets @ normal > 0] for it in (indices, offsets))
            # Past the plane, a winding vessel may come by again.
            others = centres - centres[end]
            nearest = (2 * offsets @ others.T - np.vecdot(others, others)).argmax(axis=1)
            own = np.abs(along[nearest] - along[end]) < 1.5 * radius
            voxels[box][tuple(indices[own].T)] = 0
        return Volume(voxels, mask.grid)

    def _cuts(self, points: Array) -> Array:
        """(2, 3): the outward normals of the end rings."""
        return self._frames(points)[[0, -1], 2] * np.array([[-1], [1]])

    def _frames(self, points: Array) -> Array:
        """(rings, 3, 3): towards where each ring starts, across that, and on to the next."""
        rings = self.rings(points)
        ahead = unit(area_and_centroid(rings)[0]) * (-1 if self.clockwise else 1)
        waves = np.cos(np.linspace(0, 2 * np.pi, self.points, endpoint=False))
        across = unit(np.cross(ahead, waves @ rings))
        return np.stack([np.cross(across, ahead), across, ahead], axis=1)


def _slants(vessel: Vessel, places: Array, angles: Array) -> Array:
    """How far (rings, points) each landmark slides along the axis, for an end to lie in its cut."""
    slants = np.zeros((len(places), len(angles)))
    for end, normal in zip((0, -1), () if vessel.cuts is None else vessel.cuts, strict=False):
        distances = np.abs(places - vessel.along[end])
        if distances.min() < 1e-6:
            slide, slope = np.zeros(len(angles)), vessel.frames[end, 2] @ normal
            if abs(slope) < _MOST_SLANT:
                continue
            for _ in range(2):
                wall = vessel.wall_at(vessel.along[end] + slide, angles)
                slide -= (wall - vessel.centres[end]) @ normal / slope
            reach = min(3 * np.abs(slide).max() + 1e-6, distances.max())
            slants += np.outer(np.maximum(1 - distances / reach, 0), slide)
    return slants


def _uncrossed(rings: Array, centres: Array) -> Array:
    """Inside a bend tighter than the vessel is wide, landmarks slide apart along the wall."""
    steps = np.diff(centres, axis=0)[:, None]
    least, loose = _LEAST_GAP * np.vecdot(steps, steps), np.zeros(rings.shape[:2], bool)
    for _ in range(200):
        crossed = np.vecdot(np.diff(rings, axis=0), steps) < least
        if not crossed.any():
            break
        # With those on either side, for a crossing can only be undone by taking room from them.
        for shift in (-1, 0, 1, 2):
            ring, point = np.nonzero(crossed)
            loose[(ring + shift).clip(0, len(rings) - 1), point] = True
        rings[1:-1] += loose[1:-1, :, None] * np.diff(rings, 2, axis=0) / 3
    return rings

"""Landmarks on a stack of evenly spaced, parallel rings: a tube."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import Grid
from asmfw.geometry.pose import similarity
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.tubes import ring_pins
from asmfw.geometry.tubes.diameters import Diameters, measure
from asmfw.geometry.tubes.outlines import distances_to_polygons, plane_frame
from asmfw.geometry.tubes.stack import RingStack
from asmfw.geometry.volume import Volume

_OVERHANG = 0.49  # In slices: the slice that an end ring lies in belongs to the tube.


@dataclass(frozen=True, eq=False)
class Rings(RingStack):
    """`count` rings from first to last, each of `points` landmarks.

    Seen from the last ring, each runs anticlockwise, unless the shape is a mirror image. The
    pose is a similarity within the rings' planes; the end rings fix it along the tube. Its
    turn and scale come from the rings' own outlines, so that a leaning axis cannot twist them.

    Examples
    --------
    >>> tube = asmfw.Shape(np.concatenate([square, square + [0, 0, 10]]), asmfw.Rings(2, 4))
    >>> round(tube.volume)
    40
    """

    kind: ClassVar[str] = "rings"
    free_axes: ClassVar[int] = 2

    def frame(self, points: Array) -> Array:
        """Rows: two axes in the rings' planes, and the normal towards the last ring."""
        rings = self.rings(points)
        ring = rings[0] - rings[0].mean(axis=0)
        normal = np.linalg.eigh(ring.T @ ring)[1][:, 0]
        return plane_frame(normal if (rings[-1, 0] - rings[0, 0]) @ normal > 0 else -normal)

    def place(self, points: Array, others: Array) -> Array:
        """How far along the tube other points (..., 3) lie: 0 at the first ring, 1 at the next."""
        normal = self.frame(points)[2]
        return (
            (self.count - 1) * ((others - points[0]) @ normal) / ((points[-1] - points[0]) @ normal)
        )

    def shares(self, places: Array) -> Array:
        """The weights (places, rings) that interpolate between the rings."""
        distances = np.abs(np.clip(places, 0, self.count - 1)[:, None] - np.arange(self.count))
        return np.maximum(1 - distances, 0)

    def normals(self, points: Array) -> Array:
        rings = self.rings(points)
        tangents = (np.roll(rings, -1, axis=1) - np.roll(rings, 1, axis=1)).reshape(-1, 3)
        u, v, _ = self.frame(points)
        quarter_turn = np.outer(v, u) - np.outer(u, v)
        return unit(tangents @ (-quarter_turn if self.clockwise else quarter_turn))

    def pose(self, source: Array, target: Array, weights: Array | None = None) -> Array:
        into, out_of = np.eye(4), np.eye(4)
        into[:3, :3], out_of[:3, :3] = self.frame(source), self.frame(target).T
        a, b = source @ into[:3, :3].T, target @ out_of[:3, :3]
        between = np.eye(4)
        weights = weights if weights is not None and weights.any() else np.ones(len(a))
        spokes = [self._spokes(shape, weights)[:, :2] for shape in (a, b)]
        between[:2, :2] = similarity(spokes[0], spokes[1], weights)[:2, :2]
        between[:2, 3] = weights @ (b[:, :2] - a[:, :2] @ between[:2, :2].T) / weights.sum()
        between[2, 2] = (b[-1, 2] - b[0, 2]) / (a[-1, 2] - a[0, 2])
        between[2, 3] = b[0, 2] - between[2, 2] * a[0, 2]
        return out_of @ between @ into

    def upright(self, points: Array) -> Array:
        return (points - points.mean(axis=0)) @ self.frame(points).T

    def prompt(self, points: Array) -> Prompt:
        rings = self.rings(points)
        middle = rings[(self.count - 1) // 2 : self.count // 2 + 1]
        return Prompt(seed=middle.mean(axis=(0, 1)), contours=(rings[0], rings[-1]))

    def pins(self, points: Array, constraints: Constraints) -> tuple[Array, Array]:
        return ring_pins.pins(self, points, constraints)

    @property
    def drawn(self) -> Array:
        return np.arange(self.count * self.points).reshape(self.count, -1)[[0, -1]]

    def split(self, constraints: Constraints) -> tuple[Constraints, Constraints]:
        contours = sorted(constraints.contours, key=lambda contour: contour[:, 2].mean())
        ends = (*contours[:1], *contours[1:][-1:])
        return Constraints(ends), Constraints(tuple(contours[1:-1]), constraints.points)

    def free_part(self, points: Array, move: Array) -> Array:
        normal = self.frame(points)[2]
        return move - (move @ normal) * normal

    def diameters(self, points: Array) -> Diameters:
        """The longest chord of each section perpendicular to the centre line.

        The centre line begins as the rings' centres, and is moved twice to the centres of its own
        perpendicular sections. Its direction is fitted over about one radius. Past its end rings,
        the tube is taken to run straight on.
        """
        return measure(self.rings(points))

    def measures(self, points: Array) -> dict[str, float]:
        curve = self.diameters(points)
        widest = curve.diameters.argmax()
        place = zip("xyz", curve.centres[widest], strict=True)
        return {
            "max_diameter_mm": float(curve.diameters[widest]),
            **{f"max_diameter_{axis}": float(value) for axis, value in place},
        }

    def contour_distances(self, points: Array, other: Array) -> Array:
        """From each landmark (landmarks,) to the same ring's outline in another shape, in mm."""
        return distances_to_polygons(self.rings(points), self.rings(other)).ravel()

    def clip(self, mask: Volume, points: Array) -> Volume:
        """The mask, less the slices beyond the end rings."""
        overhang = self._overhang(points, mask.grid)
        ends = np.array([points[0] - overhang, points[-1] + overhang])
        low, high = (ends - mask.origin) @ overhang
        steps = overhang @ mask.grid.affine[:3, :3]
        i, j, k = np.indices(mask.grid.shape, sparse=True)
        rows, along = i * steps[0] + j * steps[1], k * steps[2]
        between = (rows >= low - along) & (rows <= high - along)
        return Volume(np.asarray(mask.array) * between, mask.grid)

    def solid(self, points: Array, grid: Grid) -> tuple[Array, Array]:
        overhang = self._overhang(points, grid)
        ends = points[: self.points] - overhang, points[-self.points :] + overhang
        return replace(self, count=self.count + 2).mesh(np.concatenate([ends[0], points, ends[1]]))

    def _overhang(self, points: Array, grid: Grid) -> Array:
        normal = self.frame(points)[2]
        return _OVERHANG * normal / np.abs(grid.inverse[:3, :3] @ normal).max()

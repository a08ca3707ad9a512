"""A training scan as both networks learn from it, with bulges that no patient had."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asmfw import (
    Array,
    Arrays,
    Centreline,
    Grid,
    Shape,
    Volume,
    random_appearance,
    unit,
)
from asmfw_plugins._network import packed
from asmfw_plugins.initializer._following import sections
from asmfw_plugins.initializer._following.view import View

_LEVELS = 40  # Of a stored grey, in one unit.
_WIDE = 1.4  # Of a vessel's usual radius: a sac.
_UNLIKE = 0.3  # A grey that differs by this much from the lumen's is not blood.


@dataclass(frozen=True, eq=False)
class Lesson:
    greys: Volume
    inside: Volume
    """The share of each of those voxels that is labelled."""
    walls: Array
    """(sections, rays, 3)"""
    radius: float

    def to_arrays(self) -> Arrays:
        return {
            "greys": np.rint(_LEVELS * self.greys.array).astype(np.int8),
            "inside": np.rint(255 * self.inside.array).astype(np.uint8),
            "affine": self.greys.grid.affine,
            "walls": self.walls,
            "radius": np.array(self.radius),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Lesson":
        grid = Grid(arrays["greys"].shape, arrays["affine"])
        greys, inside = arrays["greys"] / np.float32(_LEVELS), arrays["inside"] / np.float32(255)
        return cls(
            Volume(greys, grid), Volume(inside, grid), arrays["walls"], float(arrays["radius"])
        )

    @cached_property
    def view(self) -> View:
        return View(self.greys, self.radius)

    @cached_property
    def centres(self) -> Array:
        return self.walls.mean(axis=1)

    @cached_property
    def radii(self) -> Array:
        return np.linalg.norm(self.walls - self.centres[:, None], axis=2).mean(axis=1)

    @cached_property
    def tangents(self) -> Array:
        return unit(np.gradient(self.centres, axis=0))

    @cached_property
    def lumen(self) -> float:
        return float(np.median(self.greys.sample(self.centres[~self._is_wide])))

    @cached_property
    def fillings(self) -> Array:
        """What fills each section of its sacs: the grey of a lining, or NaN for blood."""
        points = self.centres[:, None] + 0.7 * (self.walls - self.centres[:, None])
        greys = np.median(self.greys.sample(points), axis=1)[self._is_wide]
        return np.where(np.abs(greys - self.lumen) > _UNLIKE, greys, np.nan)

    @cached_property
    def _is_wide(self) -> Array:
        return self.radii > _WIDE * np.percentile(self.radii, 30)

    def varied(self, fillings: Array, rng: np.random.Generator) -> "Lesson":
        """The vessel's surroundings, with another contrast and perhaps a sac, which is filled as
        one of the cohort's own is."""
        box = self.greys.grid.box(self.centres, margin=7 * self.radius)
        near = replace(self, greys=self.greys.crop(box), inside=self.inside.crop(box))
        if rng.random() < 0.8:
            near = near._bulged(rng.choice(fillings) if len(fillings) else np.nan, rng)
        shape = Shape(near.walls.reshape(-1, 3), Centreline(*near.walls.shape[:2]))
        mask = Volume(near.inside.array >= 0.5, near.inside.grid)
        greys = random_appearance(near.greys, mask, shape, rng, neighbours=0, lesions=0)
        return replace(near, greys=greys)

    def _bulged(self, lining: float, rng: np.random.Generator) -> "Lesson":
        """The wall moves out and pushes its neighbours aside. Only the lumen is stretched, and
        then most of what it gained takes the grey `lining`, unless that is NaN."""
        middle, count = rng.integers(len(self.walls)), len(self.walls)
        origin, axis, radius = self.centres[middle], self.tangents[middle], self.radii[middle]
        height = rng.uniform(0.3, 3) * min(radius, 1.2 * self.radius)
        half = rng.uniform(0.9, 1.8) * (radius + height)
        lean = rng.uniform(0, 0.8) * unit(rng.normal(size=3))
        # Only as far as the vessel runs on in this direction.
        turned = np.flatnonzero(self.tangents @ axis < 0.3)
        own = slice(
            turned[turned < middle].max(initial=-1) + 1, turned[turned > middle].min(initial=count)
        )
        levels = (self.centres[own] - origin) @ axis

        def push(points: Array) -> tuple[Array, Array, Array]:
            """From the axis: the direction, the distance, and how far the wall moves there."""
            level = (points - origin) @ axis
            line = np.stack([np.interp(level, levels, x) for x in self.centres[own].T], axis=-1)
            spokes = points - line - ((points - line) @ axis)[..., None] * axis
            distances = np.sqrt(np.vecdot(spokes, spokes)) + 1e-6
            spokes /= distances[..., None]
            profile = np.maximum(1 - (level / half) ** 2, 0) ** 1.5
            return spokes, distances, height * profile * (1 + spokes @ lean)

        grid = self.greys.grid
        box = grid.box(origin, margin=max(half, 1.5 * radius + 2.5 * height))
        points = grid.crop(box).to_world(np.moveaxis(np.indices(grid.crop(box).shape), 0, -1))
        spokes, distances, moves = push(points)
        shares = np.minimum(
            distances / (moves + 0.5 * radius),
            2 - (distances - 1.5 * radius) / (moves + 1e-6) / 1.2,
        )
        sources = points - (moves * shares.clip(0, 1))[..., None] * spokes
        greys, inside = (Volume(it.array.copy(), it.grid) for it in (self.greys, self.inside))
        for it in (greys, inside):
            it.array[it.grid.box(grid.crop(box).corners)] = it.sample(sources)
        if not np.isnan(lining):
            open_share, blur = rng.uniform(0, 0.5), grid.spacing.min()
            before = self.inside.sample(points - (open_share * moves)[..., None] * spokes)
            gained = (inside.array[box] - before).clip(0, 1) * np.minimum(moves / blur, 1)
            noise = np.median(np.abs(np.diff(self.greys.sample(self.centres))))
            greys.array[box] += gained * (
                rng.normal(lining, noise, gained.shape) - greys.array[box]
            )
        spokes, _, moves = push(self.walls[own])
        walls = self.walls.copy()
        walls[own] += moves[..., None] * spokes
        return Lesson(greys, inside, walls, self.radius)

    def near(self, count: int, rng: np.random.Generator) -> Array:
        """Points in and round the vessel, and past its ends."""
        rows = rng.choice(len(self.walls), count, p=self._attention)
        spreads = rng.choice([0.6, 0.7, 1.3, 3], count) * self.radii[rows]
        return self.centres[rows] + spreads[:, None] * rng.normal(size=(count, 3))

    def anywhere(self, count: int, rng: np.random.Generator) -> Array:
        return self.greys.grid.to_world(rng.random((count, 3)) * self.greys.grid.shape - 0.5)

    def places(self, points: Array, rng: np.random.Generator) -> Arrays:
        points = points[self.greys.grid.contains(points)]
        features = packed(self.view.places(points, rng))
        return {"features": features, "targets": self.inside.sample(points)[:, None]}

    def sections(self, count: int, main: Array, rng: np.random.Generator) -> Arrays:
        """Sections that miss the true ones a little or altogether, or lie past the ends."""
        from scipy.spatial.transform import Rotation

        rows = rng.choice(len(self.walls), count, p=self._attention)
        past = np.where(rng.random(count) < 0.2, rng.uniform(0, 4, count), 0)
        rows = np.where(past > 0, rng.choice([0, len(self.walls) - 1], count), rows)
        misses = rng.choice([0.1, 0.25, 0.5, 1.2], count, p=[0.35, 0.3, 0.2, 0.15])
        # Some have swollen into a neighbour, which would otherwise pass for a sac.
        swollen = rng.random(count) < 0.2
        sizes = np.maximum(self.radii[rows], swollen * self.radius * rng.uniform(1.3, 4.5, count))
        misses = np.where(swollen, 0.6, misses)
        frames = sections.frames_of(self.tangents[rows], main)
        aside = np.hypot(misses, 0.2 * past)[:, None] * rng.normal(size=(count, 2))
        offsets = np.einsum("na,nax->nx", aside, frames[:, :2])
        offsets += (past * np.where(rows, 1, -1))[:, None] * self.tangents[rows]
        centres = self.centres[rows] + sizes[:, None] * offsets
        radii = sizes * rng.lognormal(-0.1 * misses, np.minimum(0.05 + 0.6 * misses, 0.4))
        # A path through a sac starts as wide as the rest of the vessel.
        narrow = np.minimum(radii, np.median(self.radii) * rng.lognormal(0.1, 0.2, count))
        radii = np.where(~swollen & (rng.random(count) < 0.15), narrow, radii)
        axes = frames @ Rotation.from_rotvec(rng.normal(0, 0.18, (count, 3))).as_matrix()
        axes = (np.eye(3) + rng.normal(0, 0.06, (count, 3, 3))) @ axes
        features = self.view.sections(centres, axes, radii, self.lumen, rng)
        present = (past == 0) * np.interp(np.hypot(*aside.T), [0.9, 1.4], [1, 0])
        targets = np.c_[sections.targets(self.walls[rows], centres, axes, radii), present]
        kept = self.greys.grid.contains(centres)
        return {"features": packed(features[kept]), "targets": targets[kept].astype(np.float32)}

    @cached_property
    def _attention(self) -> Array:
        """(sections,): the wide ones and the ends are rare, and are shown more often."""
        weights = self.radii.copy()
        weights[[0, 1, -2, -1]] *= 4
        return weights / weights.sum()

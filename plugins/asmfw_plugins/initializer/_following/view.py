"""A coarse copy of a scan in its own greys, and what a place or a section sees of it."""

import itertools
from functools import cached_property

import numpy as np

from asmfw import Array, Volume, sample_frames
from asmfw_plugins.initializer._coarse_view import coarse_copy

_CUBE = np.array(list(itertools.product(range(-2, 3), repeat=3)), dtype=float)
_BALL, _CORE = (_CUBE[np.linalg.norm(_CUBE, axis=1) < it] for it in (2.5, 2.1))


def _discs(heights: tuple[float, ...], radii: tuple[float, ...], rays: int) -> Array:
    turns = np.exp(2j * np.pi * (np.arange(rays) + np.arange(len(radii))[:, None] / 2) / rays)
    spokes = np.r_[0, (np.array(radii)[:, None] * turns).ravel()]
    return np.array([(it.real, it.imag, z) for z in heights for it in spokes])


_RAYS = 12
# In the radii that a section is thought to have, across the axis and then along it.
_SECTION = _discs((0,), (0.35, 0.65, 0.85, 1.05, 1.3, 1.6, 2.1), _RAYS)
_BESIDE = _discs((-0.7, 0.7), (0.5, 0.9, 1.3, 1.8), 8)
_FURTHER = _discs((-1.7, 1.7), (0.7, 1.4), 8)


def greys_of(scan: Volume, radius: float) -> Volume:
    """From -3 to 3, with the scan's typical tissue at 0, whatever its units."""
    coarse = coarse_copy(scan, 1.4 * radius)
    some = coarse.array[:: max(len(coarse.array) // 40, 1)]
    low, typical, high = np.percentile(some[some >= min(some.mean(), some.max())], [10, 50, 90])
    greys = (coarse.array - np.float32(typical)) / np.float32(high - low + 1e-30)
    return Volume(2 * greys / (1 + np.abs(greys) / np.float32(1.5)), coarse.grid)


class View:
    def __init__(self, greys: Volume, radius: float) -> None:
        self.greys, self.radius, self.grid = greys, radius, greys.grid

    @cached_property
    def _blurred(self) -> Volume:
        return self.greys.smoothed(0.3 * self.radius, spacing=0.5 * self.radius)

    @cached_property
    def _far(self) -> Volume:
        return self._blurred.smoothed(0.6 * self.radius, spacing=self.radius)

    def places(self, points: Array, rng: np.random.Generator | None = None) -> Array:
        """What points (n, 3) see; with `rng`, as in another patient."""
        axes = np.broadcast_to(self.radius * np.eye(3), (len(points), 3, 3))
        patterns = (self.greys, 0.4 * _BALL), (self._blurred, 0.9 * _BALL), (self._far, 2.2 * _CORE)
        if rng is None:
            return np.hstack([sample_frames(it, points, axes, at) for it, at in patterns])
        count = len(points)
        strain = rng.normal(0, 0.1, (count, 3, 3)) + rng.normal(0, 0.15, (count, 1, 1)) * np.eye(3)
        # A crooked vessel shears and bends what lies round it, whichever way it runs.
        across, along = rng.normal(0, 0.4, (2, count, 3))
        strain += along[:, :, None] * across[:, None]
        waves = rng.normal(0, 0.6, (3, 3))
        axes = self.radius * np.hstack([np.eye(3) + strain, rng.normal(0, 0.12, (count, 3, 3))])
        seen = [
            sample_frames(it, points, axes, np.c_[at, np.sin(at @ waves)]) for it, at in patterns
        ]
        return _varied(np.hstack(seen), rng)

    def sections(
        self,
        centres: Array,
        axes: Array,
        radii: Array,
        lumen: float,
        rng: np.random.Generator | None = None,
    ) -> Array:
        """What sections see, in their frames `axes` (n, 3, 3). `lumen` is the vessel's grey."""
        own = axes * radii[:, None, None]
        greys = np.hstack(
            [
                np.full((len(centres), 1), lumen, np.float32),
                sample_frames(self.greys, centres, own, np.r_[_SECTION, _BESIDE]),
                sample_frames(self._blurred, centres, own, _FURTHER),
                sample_frames(self._far, centres, self.radius * axes, 1.8 * _CORE),
            ]
        )
        greys = greys if rng is None else _varied(greys, rng)
        unlike = greys[:, 1 : 1 + len(_SECTION) + len(_BESIDE)] - greys[:, :1]
        sizes = 3 * np.log(radii / self.radius)[:, None]
        columns = [greys, 2 * unlike / (0.4 + np.abs(unlike)), _edges(greys), sizes]
        return np.hstack(columns, dtype=np.float32)


def _edges(greys: Array) -> Array:
    """How fast a section's greys change. A wall may be brighter or darker than what it touches."""
    rings = greys[:, 2 : 1 + len(_SECTION)].reshape(len(greys), -1, _RAYS)
    steps = np.abs(np.diff(rings, axis=1)) + np.abs(rings - np.roll(rings, 1, axis=2))[:, 1:] / 2
    return (4 * steps / (0.25 + steps) - 2).reshape(len(greys), -1)


def _varied(greys: Array, rng: np.random.Generator) -> Array:
    spreads = np.array([0.12, 0.1, 0.2, 0.15], np.float32)[:, None, None]
    gain, level, noise, tone = spreads * rng.standard_normal((4, len(greys), 1), np.float32)
    greys = np.exp(gain) * (greys + tone * np.maximum(greys, 0)) + level
    return greys + noise * (rng.random(greys.shape, np.float32) - np.float32(0.5))

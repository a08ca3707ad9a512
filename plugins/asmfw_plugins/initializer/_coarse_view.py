"""A whole scan as `auto` sees it: coarse, and in its own greys. Lengths are in radii."""

import itertools

import numpy as np

from asmfw import Array, Grid, Volume, finite, sample_frames
from asmfw_plugins._thinning import thinned

_VOXEL = 0.2
_STRIDE = 0.5  # Between the places that are tried.
_CUBE = np.array(list(itertools.product(range(-2, 3), repeat=3)), dtype=float)
_BALL = _CUBE[np.linalg.norm(_CUBE, axis=1) < 2.5]
_NEAR_STEP, _FAR_STEP = 0.38, 0.95


def coarse_copy(scan: Volume, radius: float) -> Volume:
    voxel = _VOXEL * radius
    sparse = thinned(scan, voxel)
    voxels = finite(sparse.array)
    # Scanners pad outside their field of view with a value far below air's.
    lowest, some = voxels.min(), voxels[::3, ::3, ::3]
    if 0.01 < np.mean(some == lowest) < 1:
        voxels = np.maximum(voxels, some[some > lowest].min())
    return Volume(voxels, sparse.grid).smoothed(0.6 * voxel, spacing=voxel)


class View:
    """0 is the scan's typical tissue, whatever its units."""

    def __init__(self, coarse: Volume, radius: float) -> None:
        voxels, self.grid, self.radius = coarse.array, coarse.grid, radius
        tissue = voxels[voxels >= min(voxels.mean(), voxels.max())]
        low, typical, high = np.percentile(tissue, [10, 50, 90])
        greys = (voxels - np.float32(typical)) / np.float32(high - low + 1e-30)
        # Beyond the scan is darker than air: any likelier grey would pass for anatomy.
        lifted = Volume(2 * greys / (1 + np.abs(greys) / 1.5) + 3, coarse.grid).padded(2)
        self.image = Volume(lifted.array - 3, lifted.grid)
        self.blurred = self.image.smoothed(1.5 * _VOXEL * radius, spacing=2 * _VOXEL * radius)

    def places(self) -> Array:
        """Points all over the scan."""
        grid = Grid.around(self.grid.corners, _STRIDE * self.radius)
        points = grid.to_world(np.indices(grid.shape).reshape(3, -1).T)
        within = points[self.grid.contains(points)]
        return within if len(within) else self.grid.centre[None]

    def features(self, points: Array) -> Array:
        return self._sampled(points, np.broadcast_to(np.eye(3), (len(points), 3, 3)), _BALL)

    def varied_features(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """As another patient might give them, and each point's axes (n, 3, 3) in that patient."""
        count = len(points)
        axes = np.eye(3) * rng.lognormal(0, 0.15, (count, 1, 1)) + rng.normal(
            0, 0.12, (count, 3, 3)
        )
        # Three more axes, for waves that bend the pattern of samples.
        waves = np.sin(_BALL @ rng.normal(0, 0.7, (3, 3)))
        bent = np.concatenate([axes, rng.normal(0, 0.15, (count, 3, 3))], axis=1)
        greys = self._sampled(points, bent, np.hstack([_BALL, waves]))
        gain, level, noise, tone = rng.normal(0, (0.15, 0.15, 0.18, 0.18), (count, 4)).T[..., None]
        greys = np.exp(gain) * (greys + tone * np.maximum(greys, 0)) + level
        return greys + noise * rng.standard_normal(greys.shape, np.float32), axes

    def _sampled(self, points: Array, axes: Array, offsets: Array) -> Array:
        images = ((self.image, _NEAR_STEP), (self.blurred, _FAR_STEP))
        return np.hstack(
            [sample_frames(it, points, self.radius * step * axes, offsets) for it, step in images]
        )

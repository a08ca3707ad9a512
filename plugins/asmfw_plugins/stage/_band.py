"""The voxels round a shape that are worth classifying, and what each of them sees."""

from functools import cached_property

import numpy as np

from asmfw import Array, Scene, Shape, Volume, sample_frames, unit
from asmfw_plugins._context import (
    Greys,
    anchors,
    drawing_style,
    situation,
    spread,
)
from asmfw_plugins.stage._band_kernel import nearest_landmarks


def _along(*depths: float) -> list[tuple[float, ...]]:
    return [(depth, 0, 0) for depth in depths]


def _aside(x: float, y: float, *depths: float) -> list[tuple[float, ...]]:
    """At (x, y) from the normal, and at each quarter turn of that."""
    return [(depth, *side) for depth in depths for side in ((x, y), (-y, x), (-x, -y), (y, -x))]


# Offsets from a voxel, in steps, along its nearest landmark's normal and two tangents.
_CENTRAL = [*_along(0, -1, 1, -2, 2, -3, 3, -4.5, 4.5), *_aside(1.5, 0, 0)]
_FINE = np.array([*_CENTRAL, *_aside(1.5, 0, -1.5, 1.5), *_aside(2.2, 2.2, 0, -2, 2)])
_COARSE = np.array([*_along(0, -4, 4, -7, 7, 11), *_aside(5.5, 0, -3, 0, 4)])
_EARLIER = np.array([*_along(0, -1.5, 1.5, -4, 4), *_aside(3, 0, 0)])


class Band:
    """Voxels within `width` steps of the shape, less those that an earlier stage is sure of."""

    def __init__(self, scene: Scene, shape: Shape, width: float) -> None:
        self.scene, self.shape = scene, shape
        edges = shape.points[shape.topology.faces[:, :2]]
        gap = float(np.percentile(np.linalg.norm(edges[:, 0] - edges[:, 1], axis=1), 90))
        reach = float(np.hypot(width * scene.step, 0.6 * gap))
        self.grid = grid = scene.image.grid.crop(scene.image.grid.box(shape.points, margin=reach))
        axes, extent = grid.affine[:3, :3], np.linalg.norm(grid.inverse[:3, :3], axis=1)
        self._nearest, self._squared = nearest_landmarks(
            grid.to_index(shape.points), axes.T @ axes, extent, grid.shape, reach
        )
        self._inside = shape.mask(grid).array
        doubtful = self._nearest >= 0
        if scene.probability is None:
            self.prior = self._inside.astype(np.float32)
        else:
            self.prior = scene.probability.resampled(grid).array
            certain = (self.prior > 0.5) == self._inside
            doubtful &= ~certain | (np.abs(self.prior - 0.5) < 0.475)
        self.voxels = np.flatnonzero(
            shape.topology.clip(Volume(doubtful, grid), shape.points).array
        )
        """Flat indices into the grid."""

    def points(self, voxels: Array) -> Array:
        return self.grid.to_world(np.transpose(np.unravel_index(voxels, self.grid.shape)))

    def features(self, voxels: Array) -> Array:
        scene, shape = self.scene, self.shape
        points, landmark = self.points(voxels), self._nearest.take(voxels)
        frames = self._frames.take(landmark, axis=0)
        fine = sample_frames(scene.image, points, frames, _FINE)
        offsets = points - shape.points.take(landmark, axis=0)
        height = np.einsum("nx,nx->n", offsets, frames[:, 0]) / scene.step**2
        side = np.where(self._inside.ravel()[voxels], -1, 1)
        distance = side * np.sqrt(np.abs(self._squared.ravel()[voxels])) / scene.step
        columns = [
            self._greys.wide(fine),
            self._greys.narrow(fine[:, : len(_CENTRAL)]),
            sample_frames(self._blurred, points, frames, _COARSE),
            np.stack([np.tanh(height), height / 3, distance / 3], axis=1, dtype=np.float32),
            self._by_landmark.take(landmark, axis=0),
        ]
        if scene.probability is not None:
            columns.append(4 * sample_frames(scene.probability, points, frames, _EARLIER) - 2)
        return np.hstack(columns)

    @cached_property
    def _greys(self) -> Greys:
        return Greys.of(self.scene, self.shape)

    @cached_property
    def _blurred(self) -> Volume:
        step = self.scene.step
        blurred = self.scene.image.smoothed(1.5 * step, spacing=2 * step)
        return Volume(self._greys.wide(blurred.array), blurred.grid)

    @cached_property
    def _frames(self) -> Array:
        """Each landmark's normal and two tangents (landmarks, 3, 3), one step long."""
        normals = unit(spread(self.shape, self.shape.normals, 1) + self.shape.normals)
        ends = anchors(self.shape)
        across = unit(np.cross(normals, ends[1] - ends[0]))
        return self.scene.step * np.stack([normals, across, np.cross(normals, across)], axis=1)

    @cached_property
    def _by_landmark(self) -> Array:
        scene, shape = self.scene, self.shape
        lines = self._greys.wide(scene.along_normals(shape, 4))
        style, lines = drawing_style(shape, lines[:, 2:6]), lines[:, ::2]
        columns = [spread(shape, lines, 2), style, situation(scene, shape)]
        if shape.topology.closed:  # A tube's width says nothing of its wall.
            size = 4 * np.tanh(np.log(shape.radius / (15 * scene.step)))
            columns.append(np.full((len(lines), 1), size))
        return np.hstack(columns, dtype=np.float32)

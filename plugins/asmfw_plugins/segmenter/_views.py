"""A scan as the networks see it: resampled in the model's frame, with greys of a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asmfw import Array, Grid, Volume, finite
from asmfw_plugins._thinning import thinned
from asmfw_plugins.segmenter._kernels import greys_at
from asmfw_plugins.segmenter._plan import Level, Plan
from asmfw_plugins.segmenter._pose import Pose, slice_axis

_STEPS = 2000  # Of int16, to a standard deviation.


@dataclass(frozen=True, eq=False)
class View:
    """What one network needs of one scan."""

    channels: tuple[Volume, ...]
    pose: Pose
    """In the coarse view it is the scan's own, as the anatomy has yet to be found."""
    slices: Array
    """Where the scan's slices lie along the pose's first axis."""

    def greys(self, points: Array, neighbours: Array | None) -> Array:
        """(channels, n) at points (3, n), and NaN outside the scan.

        With `neighbours`, the step to the next slice, the slices on either side follow.
        """
        shifts = [np.zeros(3)] if neighbours is None else [np.zeros(3), -neighbours, neighbours]
        rows = [
            greys_at(it.array, to_indices(it.grid, self.pose.centre + shift), points)
            for shift in shifts
            for it in self.channels
        ]
        return np.array(rows) * np.float32(1 / _STEPS)


def to_indices(grid: Grid, origin: Array) -> Array:
    """The matrix for points that are given from `origin`, which keeps them exact in float32."""
    return np.c_[grid.inverse[:3, :3], grid.to_index(origin)].astype(np.float32)


def corners_of(box: Array) -> Array:
    return box[np.indices((2, 2, 2)).reshape(3, -1).T, range(3)]


def coarse_view(plan: Plan, channels: Sequence[Volume]) -> View:
    grid = channels[0].grid
    return _view(plan, channels, Pose(plan.axes_of(grid), grid.centre), is_fine=False)


def fine_view(plan: Plan, channels: Sequence[Volume], pose: Pose, box: Array) -> View:
    """It holds `box`, two corners in the model's frame, and room to turn it."""
    corners, margin = pose.to_world(corners_of(box)), 0.3 * float(np.ptp(box, axis=0).max())
    crops = [it.crop(it.grid.box(corners, margin=margin)) for it in channels]
    return _view(plan, crops, pose, is_fine=True)


def _view(plan: Plan, channels: Sequence[Volume], pose: Pose, *, is_fine: bool) -> View:
    spacing, grid = Level.of(plan, is_fine=is_fine).spacing, channels[0].grid
    scaled = []
    for channel, window in zip(channels, plan.windows, strict=True):
        sparse = channel if plan.is_planar else thinned(channel, spacing.min())
        image = Volume(finite(np.asarray(sparse)), sparse.grid)
        if window.any():
            image = Volume(np.clip(image.array, *window.astype(np.float32)), image.grid)
        if (image.spacing < 0.7 * spacing.min()).any():
            image = image.coarsened(spacing.min())
        middle, deviation = window.mean(), np.ptp(window) / 5
        if not window.any():
            middle, deviation = _level_of(image, pose, plan.extent if is_fine else None)
        voxels = (image.array - np.float32(middle)) * np.float32(_STEPS / deviation)
        voxels = np.clip(voxels, -5 * _STEPS, 5 * _STEPS, out=voxels).astype(np.int16)
        scaled.append(in_memory_order(Volume(voxels, image.grid)))
    axis = slice_axis(grid, pose.axes[:, 0])
    planes = grid.to_world(np.outer(np.arange(grid.shape[axis]), np.eye(3)[axis]))
    return View(tuple(scaled), pose, np.sort(pose.to_model(planes)[:, 0]))


def in_memory_order(volume: Volume) -> Volume:
    """The same voxels in C order, without the cost of transposing a file's array."""
    order = np.argsort(-np.abs(volume.array.strides), kind="stable")
    voxels = np.ascontiguousarray(volume.array.transpose(order))
    return Volume(voxels, Grid(voxels.shape, volume.grid.affine[:, [*order, 3]]))


def _level_of(image: Volume, pose: Pose, box: Array | None) -> tuple[float, float]:
    """The mean and the standard deviation in the box, or else in the body."""
    rng = np.random.default_rng(0)
    values = image.array[tuple(rng.integers(image.grid.shape, size=(20_000, 3)).T)]
    if box is None:
        low, high = np.percentile(values, [1, 99])
        values = values[values >= low + 0.05 * (high - low)]
    else:
        points = pose.to_world(rng.uniform(box[0], box[1], size=(20_000, 3)))
        if (inside := image.grid.contains(points)).sum() > 100:
            values = image.array[
                tuple(
                    image.grid.to_index(points[inside])
                    .round()
                    .astype(int)
                    .clip(0, np.array(image.grid.shape) - 1)
                    .T
                )
            ]
    values = np.clip(values.astype(float), *np.percentile(values, [0.5, 99.5]))
    return float(values.mean()), float(values.std()) or 1.0

"""The pose of an anatomy: Procrustes alignment of its structures' centroids to their mean."""

from dataclasses import dataclass

import numpy as np

from asmfw import Array, Grid, unit


@dataclass(frozen=True, eq=False)
class Pose:
    axes: Array
    """(3, 3): its columns are the model's axes in the patient. The first runs across slices."""
    centre: Array

    def to_model(self, points: Array) -> Array:
        return (points - self.centre) @ self.axes

    def to_world(self, points: Array) -> Array:
        return points @ self.axes.T + self.centre


def turn(angle: float, axis: int = 0) -> Array:
    rotation, (a, b) = np.eye(3), [n for n in range(3) if n != axis]
    rotation[[a, b], [a, b]] = np.cos(angle)
    rotation[[b, a], [a, b]] = np.sin(angle), -np.sin(angle)
    return rotation


def slice_axis(grid: Grid, usual: Array) -> int:
    """The array axis of thick slices, or without one the axis nearest to the `usual` normal."""
    if grid.spacing.max() > 2 * np.median(grid.spacing):
        return int(grid.spacing.argmax())
    return int(np.abs(usual @ grid.direction).argmax())


def slice_axes(grid: Grid, usual: Array) -> Array:
    """The `usual` axes, tilted into the planes of this scan's slices."""
    normal = grid.plane_normal(slice_axis(grid, usual[:, 0]))
    return axes_across(normal if normal @ usual[:, 0] >= 0 else -normal, usual)


def axes_across(normal: Array, usual: Array) -> Array:
    near = usual[:, 1] if abs(usual[:, 1] @ normal) < 0.8 else usual[:, 0]
    second = unit(near - (near @ normal) * normal)
    return np.column_stack([normal, second, np.cross(normal, second) * np.linalg.det(usual)])


def weights_of(volumes: Array, usual: Array) -> Array:
    """A structure counts by its size, and for less if only a part of it is there."""
    weights = np.cbrt(usual) * np.minimum(volumes / (0.5 * usual), 1) ** 2
    return weights / max(weights.sum(), 1e-30)


def angle_to(layout: Array, centroids: Array, weights: Array) -> float:
    """The turn within the slices that carries `layout` onto `centroids`, both (structures, 3)."""
    ours, theirs = ((it - weights @ it) @ [0, 1, 1j] for it in (layout, centroids))
    return float(np.angle(np.sum(weights * theirs * ours.conj())))


def fitted_pose(
    axes: Array, layout: Array, centroids: Array, weights: Array, *, turns: bool
) -> Pose:
    if turns:
        axes = axes @ turn(angle_to(layout, centroids @ axes, weights))
    return Pose(axes, weights @ (centroids - layout @ axes.T))

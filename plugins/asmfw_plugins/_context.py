"""What the learned plugins know of a case besides its raw grey values.

All of it comes from the current shape, so none of it changes when the scan is moved, or when
its grey values are scaled or shifted.
"""

from dataclasses import dataclass

import numpy as np

import asmfw
from asmfw import Array, Scene, Shape

_ANCHORS = 10


@dataclass(frozen=True)
class Greys:
    """This patient's own interior, and how much it and its surroundings vary."""

    interior: np.float32
    texture: np.float32
    contrast: np.float32

    @classmethod
    def of(cls, scene: Scene, shape: Shape) -> "Greys":
        every = max(len(shape.points) // 400, 1)
        depths = shape.radius * np.array([[-0.22], [-0.15], [-0.08], [0.1], [0.2], [0.35]])
        lines = asmfw.sample_frames(
            scene.image, shape.points[::every], shape.normals[::every, None], depths
        )
        interior = _quantile(lines[:, :3], 0.5)
        inside, outside = np.abs(lines[:, :3] - interior), np.abs(lines[:, 3:] - interior)
        texture = _quantile(inside, 0.5)
        contrast = _quantile(outside, 0.65) + texture + np.float32(1e-4 * outside.max() + 1e-30)
        return cls(interior, texture + contrast / 30, contrast)

    def wide(self, values: Array) -> Array:
        """About -1 to 1 for the surroundings. Air and bone are drawn in."""
        return self._squashed(values, self.contrast / 2, np.float32(0.3))

    def narrow(self, values: Array) -> Array:
        """Spreads out the greys that are like the interior's."""
        return self._squashed(values, 2 * self.texture, np.float32(0.5))

    def _squashed(self, values: Array, scale: np.float32, bend: np.float32) -> Array:
        from asmfw_plugins._context_kernel import squashed

        return squashed(values.ravel(), self.interior, scale, bend).reshape(values.shape)


def _quantile(values: Array, share: float) -> np.float32:
    rank = int(share * values.size)
    return np.partition(values, rank, axis=None)[rank]


def anchors(shape: Shape) -> Array:
    """A few landmarks, the same in every case, spread by the golden ratio of their numbers."""
    shares = (0.5 + np.arange(_ANCHORS) * (np.sqrt(5) - 1) / 2) % 1
    return shape.points[(shares * len(shape.points)).astype(int)]


def situation(scene: Scene, shape: Shape) -> Array:
    """What geometry alone says of each landmark (landmarks, n).

    That is its distances from the anchors, which tell where on the shape it is, and how thick
    the scan's voxels are along its normal.
    """
    from scipy.spatial.distance import cdist

    distances = cdist(shape.points, anchors(shape))
    thickness = np.linalg.norm(shape.normals @ scene.image.grid.affine[:3, :3], axis=1)
    columns = [2 * distances / distances.mean() - 2, np.log(thickness / scene.step)]
    return np.column_stack(columns).astype(np.float32)


def drawing_style(shape: Shape, profiles: Array) -> Array:
    """The mean profile through each drawn contour: how generously this user draws the wall."""
    style = profiles[shape.topology.drawn].mean(axis=1).ravel()
    return np.broadcast_to(style, (len(profiles), len(style)))


def spread(shape: Shape, values: Array, passes: int) -> Array:
    """Per-landmark values (landmarks, n), averaged over the surface round each."""
    for _ in range(passes):
        values = shape.topology.neighbour_mean @ values
    return values


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))

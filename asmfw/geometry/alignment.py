"""Generalised Procrustes analysis, and the projection into the mean's tangent space."""

from collections.abc import Sequence

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.grid import transform
from asmfw.geometry.shape import Shape


def align(shapes: Sequence[Shape]) -> tuple[list[Shape], Array]:
    """The shapes in one frame, and the poses (shapes, 4, 4) that carry each back.

    The frame is centred, and keeps the shapes' mean orientation and mean size, so lengths
    in it are still millimetres of a typical case.

    Examples
    --------
    >>> aligned, poses = asmfw.align([ball, ball.transformed(np.diag([2, 2, 2, 1]))])
    >>> np.allclose(aligned[0].points, aligned[1].points), poses.shape
    (True, (2, 4, 4))
    """
    topology, free = shapes[0].topology, slice(shapes[0].topology.free_axes)
    upright = np.array([topology.upright(shape.points) for shape in shapes])
    size = np.mean([shape.radius for shape in shapes])
    typical = upright.mean(axis=0)

    def normalised(points: Array) -> Array:
        points = transform(topology.pose(points, typical), points)
        points[:, free] *= size / topology.radius(points)
        return points

    mean = normalised(upright[0])
    for _ in range(50):
        # Undoing the pose of the mean on a shape lands it in the mean's tangent space.
        poses = np.array([topology.pose(mean, shape.points) for shape in shapes])
        aligned = list(map(Shape.transformed, shapes, np.linalg.inv(poses)))
        previous, mean = mean, normalised(np.mean([shape.points for shape in aligned], axis=0))
        if np.linalg.norm(mean - previous) < 1e-7 * size:
            break
    return aligned, poses

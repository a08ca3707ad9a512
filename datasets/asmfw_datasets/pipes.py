"""Masks of round tubes along known curves, with flat ends."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from asmfw import Array, Grid, Volume

Course = Literal["tilted", "helical", "U-shaped"]


def course(form: Course, length: float = 200.0, turn: ArrayLike = (0, 0, 0)) -> Array:
    """Points (n, 3) a quarter of a millimetre apart, turned by a rotation vector.

    The line leans by 40 degrees. The helix has a radius of 25 mm, and rises 15 mm a radian. The
    U stands like an arch, with its limbs 50 mm apart.
    """
    s = np.linspace(-length / 2, length / 2, round(4 * length) + 1)
    if form == "tilted":
        points = np.outer(s, Rotation.from_euler("yz", [40, 25], degrees=True).apply([0, 0, 1]))
    elif form == "helical":
        angle = s / np.hypot(25, 15)
        points = np.c_[25 * np.cos(angle), 25 * np.sin(angle), 15 * angle]
    else:
        angle = np.clip(s / 25, -np.pi / 2, np.pi / 2)
        points = np.c_[0 * s, 25 * np.sin(angle), 25 * np.cos(angle) - np.abs(s - 25 * angle)]
    return Rotation.from_rotvec(turn).apply(points)


def pipe(axis: Array, radius: ArrayLike, spacing: ArrayLike, shift: ArrayLike = 0.3) -> Volume:
    """The voxels within `radius` mm of the axis: one number, or one for each of its points.

    The lattice is moved by `shift` voxels.
    """
    radii, steps = np.broadcast_to(radius, len(axis)), np.broadcast_to(spacing, 3)
    first = np.floor((axis.min(axis=0) - radii.max()) / steps) - 2 + shift
    shape = np.ceil((axis.max(axis=0) + radii.max()) / steps - first).astype(int) + 3
    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = first * steps
    return pipe_on(Grid(tuple(shape), affine), axis, radii)


def pipe_on(grid: Grid, axis: Array, radius: ArrayLike) -> Volume:
    radii = np.broadcast_to(radius, len(axis))
    points = grid.to_world(np.indices(grid.shape).reshape(3, -1).T)
    reach = radii.max() + 0.1
    distances, nearest = cKDTree(axis).query(points, distance_upper_bound=reach)
    inside = distances < np.r_[radii, 0][nearest]
    for end, inner in ((0, 1), (len(axis) - 1, -2)):
        inside &= (nearest != end) | ((points - axis[end]) @ (axis[inner] - axis[end]) > 0)
    return Volume(inside.reshape(grid.shape), grid)

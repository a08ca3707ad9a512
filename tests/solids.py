"""Solids whose measures are known in closed form, and other ways to store one volume."""

import numpy as np
from scipy.spatial import ConvexHull

from asmfw import Grid, Shape, Surface, Volume


def ellipsoid(half_axes=(10, 10, 10), centre=(0, 0, 0), landmarks=600):
    z = np.linspace(-1, 1, 2 * landmarks + 1)[1::2]
    angle = np.arange(landmarks) * np.pi * (3 - np.sqrt(5))
    points = np.c_[np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]
    faces = ConvexHull(points).simplices
    faces = np.where((np.linalg.det(points[faces]) < 0)[:, None], faces[:, ::-1], faces)
    return Shape(points * half_axes + centre, Surface(faces))


def voxel_centres(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def solid(inside, half_width=20, spacing=1.0):
    """The mask where ``inside(x, y, z)`` holds."""
    grid = Grid.around(np.zeros((1, 3)), spacing, margin=half_width)
    return Volume(inside(*np.moveaxis(voxel_centres(grid), -1, 0)), grid)


def reordered(volume, axes=(2, 0, 1), flips=(0,)):
    """The same anatomy, with the array's axes flipped and then permuted."""
    affine = volume.grid.affine.copy()
    for axis in flips:
        affine[:, 3] += (volume.grid.shape[axis] - 1) * affine[:, axis]
        affine[:, axis] *= -1
    array = np.flip(volume.array, flips).transpose(axes)
    return Volume(array.copy(), Grid(array.shape, affine[:, [*axes, 3]]))

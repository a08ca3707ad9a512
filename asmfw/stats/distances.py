"""Distances between surfaces. Landmarks that slide or crowd together do not change them."""

from collections.abc import Sequence

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.shape import Shape

_PLASTIC = 1.324717957244746  # Multiples of its inverse powers fill a square evenly.


def area_vectors(shape: Shape) -> Array:
    """Each face's outward normal (faces, 3), as long as its area."""
    a, b, c = (shape.points.take(corner, axis=0) for corner in shape.topology.faces.T)
    return np.cross(b - a, c - a) / 2


def spread_points(shape: Shape, count: int) -> Array:
    """Points (count, 3) of the surface that each stand for an equal area."""
    corners, weights = spread_weights(shape, count)
    return np.einsum("nc,ncx->nx", weights, shape.points[corners])


def spread_weights(shape: Shape, count: int) -> tuple[Array, Array]:
    """Those points as landmarks (count, 3), and their barycentric weights."""
    areas = np.cumsum(np.linalg.norm(area_vectors(shape), axis=1))
    steps = np.arange(count) + 0.5
    # Not equal steps, which would keep time with the rows of a regular mesh.
    places = (np.arange(count) + steps * np.pi % 1) / count
    faces = shape.topology.faces[np.searchsorted(areas, places * areas[-1])]
    s, t = np.sqrt(steps / _PLASTIC % 1), steps / _PLASTIC**2 % 1
    return faces, np.c_[1 - s, s * (1 - t), s * t]


def distances_to(shape: Shape, points: Array) -> Array:
    """From points (n, 3) to the surface between the landmarks. A tube's lids are not part of it."""
    from asmfw.geometry.triangles import closest_points

    nearest = closest_points(shape.points, shape.topology.faces, points)[0]
    return np.linalg.norm(nearest - points, axis=1)


def surface_distance(one: Shape, other: Shape, *, probes: int = 2000) -> float:
    """The mean distance in mm, over both surfaces' areas, from `probes` points on each."""
    return float(probe_distances([one], other, probes).mean())


def probe_distances(shapes: Sequence[Shape], other: Shape, probes: int) -> Array:
    """(shapes, 2 probes): from points of `other` to each shape, and from each shape's to it.

    Preparing a surface costs more than probing it, so `other` is prepared once for all.
    """
    on_other = spread_points(other, probes)
    on_shapes = np.concatenate([spread_points(shape, probes) for shape in shapes])
    there = [distances_to(shape, on_other) for shape in shapes]
    return np.c_[there, distances_to(other, on_shapes).reshape(len(shapes), -1)]

"""Distances between surfaces. Landmarks that slide or crowd together do not change them."""

from collections.abc import Sequence

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import expect
from asmfw.geometry.probes import spread_points
from asmfw.geometry.shape import Shape


def distances_to(shape: Shape, points: Array) -> Array:
    """From points (n, 3) to the surface between the landmarks. A tube's lids are not part of it."""
    from asmfw.geometry.triangles import closest_points

    nearest = closest_points(shape.points, shape.topology.faces, points)[0]
    return np.linalg.norm(nearest - points, axis=1)


def surface_distance(one: Shape, other: Shape, *, probes: int = 2000) -> float:
    """The mean distance in mm, over both surfaces' areas, from `probes` points on each.

    Examples
    --------
    >>> round(asmfw.stats.surface_distance(ball, ball.displaced(np.full(200, 2.0))))
    2
    """
    for shape in (one, other):
        expect(shape, Shape, "compare_masks takes masks.")
    return float(probe_distances([one], other, probes).mean())


def probe_distances(shapes: Sequence[Shape], other: Shape, probes: int) -> Array:
    """(shapes, 2 probes): from points of `other` to each shape, and from each shape's to it.

    Preparing a surface costs more than probing it, so `other` is prepared once for all.
    """
    on_other = spread_points(other, probes)
    on_shapes = np.concatenate([spread_points(shape, probes) for shape in shapes])
    there = [distances_to(shape, on_other) for shape in shapes]
    return np.c_[there, distances_to(other, on_shapes).reshape(len(shapes), -1)]

"""From warped spheres to landmarks that are evenly spread over the mean shape."""

from collections.abc import Sequence

import numpy as np

from asmfw import Array, Shape, Surface, closest_points, remeshed, similarity, unit
from asmfw_plugins.correspondence._mdl_descent import kernels_at, mean_of, warped
from asmfw_plugins.correspondence._mdl_sphere import Chart, even_sphere


def even_landmarks(charts: Sequence[Chart], warps: Array, count: int) -> list[Shape]:
    """Heimann's remeshing: new places, the same for all cases, so correspondence is kept."""
    dense = even_sphere(max(3 * count, 3000))
    mean = mean_of(_shapes(charts, warps, dense))
    even = remeshed(
        mean, count, lambda shape: shape.with_points(closest_points(*mean.mesh, shape.points)[0])
    )
    _, faces, weights = closest_points(*mean.mesh, even.points)
    places = unit(np.einsum("nc,ncx->nx", weights, dense.points[dense.topology.faces[faces]]))
    return [_unfolded(shape, even) for shape in _shapes(charts, warps, even.with_points(places))]


def _unfolded(shape: Shape, mean: Shape) -> Shape:
    """Triangles that span a crevice finer than themselves can fold, although the map does not."""
    like = mean.transformed(similarity(mean.points, shape.points)).points
    return shape.with_points(Surface(shape.topology.faces).unfolded(shape.points, like=like))


def _shapes(charts: Sequence[Chart], warps: Array, sphere: Shape) -> list[Shape]:
    places, _ = warped(sphere.points, kernels_at(sphere.points), warps)
    return [sphere.with_points(chart.at(u)[0]) for chart, u in zip(charts, places, strict=True)]

"""From warped spheres to landmarks that are evenly spread over the mean shape."""

from collections.abc import Sequence

import numpy as np

from asmfw import Array, Shape, decimated, projection, remeshed, unit
from asmfw_plugins.correspondence._mdl_descent import kernels_at, mean_of, warped
from asmfw_plugins.correspondence._mdl_sphere import Chart, even_sphere
from asmfw_plugins.correspondence._reference import is_slender


def even_landmarks(charts: Sequence[Chart], warps: Array, count: int) -> list[Shape]:
    """Heimann's remeshing: new places, the same for all cases, so correspondence is kept."""
    dense = even_sphere(max(3 * count, 3000))
    mean = mean_of(_shapes(charts, warps, dense))
    project = projection(*mean.mesh)
    if is_slender(mean):
        even = decimated(mean, count)
    else:
        even = remeshed(mean, count, lambda shape: shape.with_points(project(shape.points)[0]))
    _, faces, weights = project(even.points)
    places = unit(np.einsum("nc,ncx->nx", weights, dense.points[dense.topology.faces[faces]]))
    return _shapes(charts, warps, even.with_points(places))


def _shapes(charts: Sequence[Chart], warps: Array, sphere: Shape) -> list[Shape]:
    places, _ = warped(sphere.points, kernels_at(sphere.points), warps)
    return [sphere.with_points(chart.at(u)[0]) for chart, u in zip(charts, places, strict=True)]

"""Decimation by quadric error (Garland and Heckbert 1997), which keeps thin rims and tips."""

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.meshing.remeshing import flip_edges, merge_ends, subdivide
from asmfw.geometry.probes import area_vectors
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.geometry.triangles import closest_points

_EVENNESS = 0.03  # The cost of a step along the surface, against one across it.


def decimated(surface: Shape, landmarks: int) -> Shape:
    """A closed mesh as exactly `landmarks` points on it, which lie closer where it curves.

    Parameters
    ----------
    surface : Shape
    landmarks : int

    Examples
    --------
    >>> coarse = asmfw.decimated(ball, 60)
    >>> len(coarse.points), bool(ball.distance_to(coarse.points).max() < 1e-6)
    (60, True)
    """
    shape = surface
    while len(shape.points) < 3 * landmarks:
        vertices, faces = subdivide(*shape.mesh)
        shape = Shape(vertices, Surface(faces))
    centre = shape.points.mean(axis=0)
    points, faces = shape.points - centre, shape.topology.faces
    quadrics = _quadrics(Shape(points, shape.topology))
    while (count := len(points)) > landmarks:
        starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
        starts, ends = starts[starts < ends], ends[starts < ends]
        places, costs = _least(quadrics[starts] + quadrics[ends])
        order = np.argsort(costs, kind="stable")
        # Only cheap edges go in one pass, unless none of them can.
        for edges, upright in ((order[: len(order) // 4], True), (order, True), (order, False)):
            moves = (points, places[edges]) if upright else None
            faces, numbers = merge_ends(faces, starts[edges], ends[edges], landmarks, moves)
            if numbers.max() + 1 < count:
                break
        else:
            raise InputError(f"{landmarks} landmarks are too few for this surface. Ask for more.")
        quadrics = _summed(quadrics, numbers)
        points = _least(quadrics)[0]
        if count < 4 * landmarks:
            faces = flip_edges(points, faces, crease=np.radians(30))
    return Shape(closest_points(*surface.mesh, points + centre)[0], Surface(faces))


def _quadrics(shape: Shape) -> Array:
    """For each vertex, the form (4, 4) of a point's squared distance from the faces round it."""
    faces, vectors = shape.topology.faces, area_vectors(shape)
    areas = np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)[:, None, None]
    metrics = vectors[:, :, None] * vectors[:, None] / areas + _EVENNESS * areas * np.eye(3)
    metrics = _summed(metrics.repeat(3, axis=0), faces.ravel())
    offsets = np.concatenate(
        [np.broadcast_to(np.eye(3), metrics.shape), -shape.points[..., None]], 2
    )
    return offsets.mT @ metrics @ offsets


def _least(quadrics: Array) -> tuple[Array, Array]:
    """Where each form is least (n, 3), and its value there."""
    places = -np.linalg.solve(quadrics[:, :3, :3], quadrics[:, :3, 3:])[..., 0]
    return places, quadrics[:, 3, 3] + np.einsum("nx,nx->n", places, quadrics[:, 3, :3])


def _summed(matrices: Array, groups: Array) -> Array:
    entries = matrices.reshape(len(matrices), -1).T
    return np.stack([np.bincount(groups, it) for it in entries], 1).reshape(-1, *matrices.shape[1:])

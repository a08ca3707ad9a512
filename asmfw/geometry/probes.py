"""Points spread evenly over a mesh, whatever the size of its triangles."""

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.shape import Shape

_PLASTIC = 1.324717957244746  # Multiples of its inverse powers fill a square evenly.


def area_vectors(shape: Shape) -> Array:
    """Each face's outward normal (faces, 3), as long as its area."""
    a, b, c = (shape.points.take(corner, axis=0) for corner in shape.topology.faces.T)
    return np.cross(b - a, c - a) / 2


def area_of(shape: Shape) -> float:
    """The area of the landmarks' triangles, in mm².

    Parameters
    ----------
    shape : Shape

    Examples
    --------
    >>> asmfw.area_of(asmfw.Shape(square, asmfw.Surface(np.array([[0, 1, 2], [0, 2, 3]]))))
    4.0
    """
    return float(np.linalg.norm(area_vectors(shape), axis=1).sum())


def spread_points(shape: Shape, count: int) -> Array:
    """Points (count, 3) of the surface that each stand for an equal area."""
    corners, weights = spread_weights(shape, count)
    return np.einsum("nc,ncx->nx", weights, shape.points[corners])


def spread_weights(shape: Shape, count: int) -> tuple[Array, Array]:
    """Even points of a surface, as their faces' corners (count, 3) and barycentric weights.

    Parameters
    ----------
    shape : Shape
    count : int

    Examples
    --------
    >>> corners, weights = asmfw.spread_weights(ball, 50)
    >>> np.einsum("nc,ncx->nx", weights, ball.points[corners]).shape
    (50, 3)
    """
    areas = np.cumsum(np.linalg.norm(area_vectors(shape), axis=1))
    steps = np.arange(count) + 0.5
    # Not equal steps, which would keep time with the rows of a regular mesh.
    places = (np.arange(count) + steps * np.pi % 1) / count
    faces = shape.topology.faces[np.searchsorted(areas, places * areas[-1])]
    s, t = np.sqrt(steps / _PLASTIC % 1), steps / _PLASTIC**2 % 1
    return faces, np.c_[1 - s, s * (1 - t), s * t]

"""Closed planar curves: tracing them on a slice, and placing a ring of landmarks on them."""

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.constraints import evenly_spaced
from asmfw.geometry.grid import Grid

PARALLEL = float(np.cos(np.radians(1)))
"""Planes count as parallel when the product of their unit normals is at least this."""
_NEXT, _LAST = np.array([[1, 2, 0], [2, 0, 1]])


def plane_frame(normal: Array) -> Array:
    """Rows of a right-handed frame: nearest to the patient's left, across it, and `normal`.

    Examples
    --------
    >>> np.array_equal(asmfw.plane_frame(np.array([0, 0, 1.0])), np.eye(3))
    True
    """
    left = np.eye(3)[0 if abs(normal[0]) < 0.95 else 1]
    u = unit(left - (left @ normal) * normal)
    return np.array([u, _cross(normal, u), normal])


def area_and_centroid(polygons: Array) -> tuple[Array, Array]:
    """Vector areas (..., 3) and centres of mass (..., 3) of planar polygons (..., n, 3).

    Seen from the tip of its vector area, a polygon runs anticlockwise.

    Examples
    --------
    >>> asmfw.area_and_centroid(square)
    (array([0., 0., 4.]), array([1., 1., 0.]))
    """
    middle = polygons.mean(axis=-2, keepdims=True)
    here = polygons - middle
    ahead = np.roll(here, -1, axis=-2)
    triangles = _cross(here, ahead) / 2
    area = triangles.sum(axis=-2, keepdims=True)
    shares = area @ triangles.swapaxes(-1, -2) / np.maximum(area @ area.swapaxes(-1, -2), 1e-30)
    return area[..., 0, :], (middle + shares @ (here + ahead) / 3)[..., 0, :]


def trace(piece: Array, grid: Grid, axis: int, index: int) -> Array:
    """The outer outline (n, 3) of one connected piece of the slice `index` across `axis`.

    `piece` is that whole slice, as booleans; pixels that share a corner are connected. The
    pixels' staircase is smoothed away, yet every pixel's centre stays on its own side.

    Examples
    --------
    >>> outline = asmfw.trace(np.pad(np.ones((9, 9), bool), 2), scan.grid, axis=2, index=28)
    >>> np.ptp(outline, axis=0).round(-1)
    array([30., 30.,  0.])
    """
    from scipy import ndimage
    from skimage.measure import find_contours

    border = 4
    (block,) = ndimage.find_objects(piece.astype(np.uint8))
    inside = ndimage.binary_fill_holes(np.pad(piece[block], border))
    blurred = ndimage.gaussian_filter(inside.astype(float), 1.2)
    # Blurring alone would shrink the outline: blurring the loss and adding it back does not.
    field = 2 * blurred - ndimage.gaussian_filter(blurred, 1.2)
    field = np.where(inside, np.maximum(field, 0.53), np.minimum(field, 0.47))
    pixels = max(find_contours(field, 0.5, fully_connected="high"), key=len)[:-1]
    pixels += [part.start - border for part in block]
    return grid.to_world(np.insert(pixels, axis, index, axis=1))


def ring_on(polygon: Array, normal: Array, count: int) -> Array:
    """`count` evenly spaced landmarks on a polygon, anticlockwise about `normal`.

    The first is the posterior point straight behind the centre of mass.

    Examples
    --------
    >>> asmfw.ring_on(square, np.array([0, 0, 1.0]), 4)[0]
    array([1., 2., 0.])
    """
    area, centre = area_and_centroid(polygon)
    if area @ normal < 0:
        polygon = polygon[::-1]
    x, y, _ = plane_frame(normal) @ (polygon - centre).T
    here = np.flatnonzero((x > 0) != np.roll(x > 0, -1))
    ahead = (here + 1) % len(polygon)
    along = x[here] / (x[here] - x[ahead])
    edge = np.argmax(y[here] + along * (y[ahead] - y[here]))
    start = polygon[here[edge]] + along[edge] * (polygon[ahead[edge]] - polygon[here[edge]])
    return evenly_spaced(np.vstack([start, np.roll(polygon, -ahead[edge], axis=0)]), count)


def distances_to_polygons(points: Array, polygons: Array) -> Array:
    """From points (..., m, 3) to the edges of closed polygons (..., n, 3): (..., m)."""
    edges = (np.roll(polygons, -1, axis=-2) - polygons)[..., None, :, :]
    offsets = points[..., :, None, :] - polygons[..., None, :, :]
    along = (offsets * edges).sum(axis=-1) / np.maximum((edges * edges).sum(axis=-1), 1e-30)
    return np.linalg.norm(offsets - along.clip(0, 1)[..., None] * edges, axis=-1).min(axis=-1)


def _cross(a: Array, b: Array) -> Array:
    """On arrays as small as a ring, ``np.cross`` spends most of its time checking them."""
    return a.take(_NEXT, -1) * b.take(_LAST, -1) - a.take(_LAST, -1) * b.take(_NEXT, -1)

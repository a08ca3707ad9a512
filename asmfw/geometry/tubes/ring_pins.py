"""How drawn contours and boundary points hold a stack of rings, which stay in their planes."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.tubes.outlines import PARALLEL, area_and_centroid, ring_on

if TYPE_CHECKING:
    from asmfw.geometry.tubes.rings import Rings

_ON_A_RING = 0.02  # Of the gap between rings.
_LEVERAGE = 0.15  # A landmark never moves more than 1 / this times the error that it mends.


def pins(topology: "Rings", points: Array, constraints: Constraints) -> tuple[Array, Array]:
    """The landmarks (n,) that must move, or stay, for the wall to meet the constraints, and where.

    A contour parallel to the rings gives each column of landmarks a place to pass through, and
    a point gives the nearest column one. Any other contour gives the points where it cuts rings.
    """
    normal = topology.frame(points)[2]
    outlines, clicks = [], [constraints.points]
    rings = _as_rings(constraints, tuple(normal.round(9)), topology.points)
    for contour, ring in zip(constraints.contours, rings, strict=True):
        if ring is not None:
            outlines.append(np.roll(ring[::-1], 1, axis=0) if topology.clockwise else ring)
        else:
            clicks.append(_cuts(contour, topology.place(points, contour), topology.count))
    drawn = np.reshape(outlines, (-1, topology.points, 3))
    # From here on, arrays are (columns, places to pass through, ...). Without any points, all
    # columns share one set of equations.
    targets, applies = drawn.swapaxes(0, 1), np.ones((1, len(drawn)), bool)
    if len(clicked := np.concatenate(clicks)):
        nearest, clicked = Constraints(points=clicked).nearest_landmarks(points)
        own_column = nearest % topology.points == np.arange(topology.points)[:, None]
        applies = np.c_[applies.repeat(topology.points, axis=0), own_column]
        targets = np.concatenate([targets, np.tile(clicked, (topology.points, 1, 1))], axis=1)
    shares = topology.shares(topology.place(points, np.r_[drawn.mean(axis=1), clicked]))
    shares = shares * applies[..., None]
    on_a_ring = shares > 1 - _ON_A_RING
    settled: Array = on_a_ring.max(axis=1, keepdims=True)
    movable = (shares > _LEVERAGE) & ~settled & ~on_a_ring.any(axis=2, keepdims=True)
    held = topology.rings(points).swapaxes(0, 1).copy()
    in_plane = np.eye(3) - np.outer(normal, normal)
    for exact, levers in ((on_a_ring, on_a_ring), (shares, shares * movable.max(1, keepdims=True))):
        if levers.any():
            held += _least_change(levers, (targets - exact @ held) @ in_plane)
    pinned = np.flatnonzero(np.broadcast_to(settled[:, 0] | movable.any(axis=1), held.shape[:2]).T)
    return pinned, held.swapaxes(0, 1).reshape(-1, 3)[pinned]


@lru_cache(maxsize=8)  # Every iteration of a fit asks again.
def _as_rings(
    constraints: Constraints, normal: tuple[float, ...], count: int
) -> list[Array | None]:
    """Landmarks on each contour that is parallel to the rings."""
    axis = np.array(normal)
    return [
        ring_on(it, axis, count) if abs(unit(area_and_centroid(it)[0]) @ axis) >= PARALLEL else None
        for it in constraints.contours
    ]


def _least_change(levers: Array, errors: Array) -> Array:
    """The smallest moves for which ``levers @ moves`` is nearest to `errors`."""
    u, singular, vt = np.linalg.svd(levers.astype(float), full_matrices=False)
    gain = np.divide(1, singular, out=np.zeros_like(singular), where=singular > _LEVERAGE)
    return vt.swapaxes(1, 2) @ (gain[..., None] * (u.swapaxes(1, 2) @ errors))


def _cuts(contour: Array, places: Array, count: int) -> Array:
    """Where a contour crosses the inner rings' planes. At the ends it may follow the caps."""
    beyond = places - np.arange(1, count - 1)[:, None]
    ring, here = np.nonzero((beyond > 0) != np.roll(beyond > 0, -1, axis=1))
    ahead = (here + 1) % len(contour)
    along = beyond[ring, here] / (beyond[ring, here] - beyond[ring, ahead])
    return contour[here] + along[:, None] * (contour[ahead] - contour[here])

"""Open curves in space: their lengths, frames and smoothing."""

from itertools import combinations_with_replacement

import numpy as np

from asmfw.arrays import Array, unit


def distance_along(line: Array) -> Array:
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))]


def interpolated(places: Array, along: Array, values: Array) -> Array:
    """Values (n, ...) that are known at `along` (n,), at other places. Past an end, the end's."""
    index = np.interp(places, along, np.arange(len(along)))
    low = np.minimum(index.astype(int), len(along) - 2)
    share = (index - low).reshape(*index.shape, *[1] * (values.ndim - 1))
    return values[low] + share * (values[low + 1] - values[low])


def rotation_minimising_frames(line: Array) -> Array:
    """(n, 3, 3): right-handed rows u, v and the tangent, which never twist about the tangent."""
    t = unit(np.gradient(line, distance_along(line) + 1e-9 * np.arange(len(line)), axis=0))
    u = unit(np.cross(t, np.eye(3)[np.abs(t).argmin(axis=1)]))
    v = np.cross(t, u)
    # Any frames will do, once each is turned back by its twist from the one before.
    both = t[:-1] + t[1:]
    carried = (
        u[:-1] - both * (2 * np.vecdot(u[:-1], t[1:]) / (np.vecdot(both, both) + 1e-12))[:, None]
    )
    twist = np.r_[0, np.cumsum(np.arctan2(np.vecdot(carried, v[1:]), np.vecdot(carried, u[1:])))]
    u = np.cos(twist)[:, None] * u + np.sin(twist)[:, None] * v
    return np.stack([u, np.cross(t, u), t], axis=1)


def smoothed_line(line: Array, scales: Array, weights: Array) -> Array:
    """Evenly spaced points (n, 3), without detail finer than `scales` (n,), counted in points.

    It is third differences that are penalised, so a bend keeps its radius, and its length.

    Parameters
    ----------
    line, scales, weights : ndarray
        A point counts by its weight (n,), from 0 to 1.

    Examples
    --------
    >>> zigzag = np.c_[range(40), np.arange(40) % 2, np.zeros(40)]
    >>> print(asmfw.smoothed_line(zigzag, np.full(40, 2.0), np.ones(40))[20].round(1))
    [20.   0.5  0. ]
    """
    from scipy.linalg import solveh_banded

    count, weights = len(line), weights + 1e-6
    bands = np.r_[np.zeros((3, count)), [weights]]  # The upper ones of the normal equations.
    # Where there is nothing to follow, the line slowly straightens.
    for stencil, stiffness in (
        ([-1, 3, -3, 1], scales**6),
        ([1, -2, 1], np.maximum(1 - weights, 0) * scales**4 / 3),
    ):
        rows = max(count - len(stencil) + 1, 0)
        for a, b in combinations_with_replacement(range(len(stencil)), 2):
            bands[3 + a - b, b : b + rows] += stencil[a] * stencil[b] * stiffness[1 : rows + 1]
    middle = line.mean(axis=0)
    return middle + solveh_banded(bands, weights[:, None] * (line - middle))


def smoothed_wall(radii: Array, weights: Array, along: float, around: float) -> Array:
    """Weighted radii (sections, rays), without detail finer than so many sections and rays.

    Parameters
    ----------
    radii, weights : (sections, rays) ndarray
    along, around : float

    Examples
    --------
    >>> fluted = np.tile([4.0, 6.0], (10, 6))
    >>> print(asmfw.smoothed_wall(fluted, np.ones((10, 12)), 2, 2)[0, :2].round(1))
    [5. 5.]
    """
    from scipy.linalg import solveh_banded

    count, rays = radii.shape
    bend = np.eye(rays, k=0) * -2 + np.roll(np.eye(rays), 1, 0) + np.roll(np.eye(rays), -1, 0)
    # The upper bands of the normal equations, whose unknowns run round one section after another.
    bands = np.zeros((2 * rays + 1, count, rays))
    for offset in range(rays):
        bands[-1 - offset, :, offset:] = around**4 * np.diagonal(bend @ bend, offset)
    for offset, stencil in enumerate(([1, 4, 1], [-2, -2], [1])):
        diagonal = np.convolve(np.ones(count - 2), stencil)
        bands[-1 - offset * rays, offset:] += along**4 * diagonal[:, None]
    bands[-1] += weights
    flat = solveh_banded(
        bands.reshape(len(bands), -1), (weights * radii).ravel(), overwrite_ab=True
    )
    return flat.reshape(count, rays)

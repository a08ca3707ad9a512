"""Analytic tubes for the tests of rings and of the plugins that work on them."""

import numpy as np

from asmfw import Rings, Shape

ALONG = np.linspace(0, 1, 15)
HUMP = np.sin(np.pi * ALONG)


def circle(radius, centre, points=200):
    """Anticlockwise from above, from the posterior point."""
    angles = 2 * np.pi * np.arange(points) / points
    return np.add(centre, radius * np.c_[-np.sin(angles), np.cos(angles), np.zeros(points)])


def tube(radius=10.0, x=0.0, y=0.0, *, length=56.0, rings=15, points=24):
    """Round rings from z = 0 up. The radius and the axis may be given ring by ring."""
    radius, x, y, z = np.broadcast_arrays(radius, x, y, np.linspace(0, length, rings))
    stack = [circle(r, centre, points) for r, *centre in zip(radius, x, y, z, strict=True)]
    return Shape(np.concatenate(stack), Rings(rings, points))


def random_tubes(count, seed=0):
    """Tubes with a bend of any direction, and a sac of any size and place."""
    rng = np.random.default_rng(seed)
    sacs = np.exp(-0.5 * ((ALONG - rng.uniform(0.35, 0.65, (count, 1))) / 0.18) ** 2)
    return [tube(9 + rng.uniform(0, 6) * sac, *rng.normal(0, 4, (2, 1)) * HUMP) for sac in sacs]


def rings_of(shape):
    return shape.topology.rings(shape.points)


def radii(shape):
    rings = rings_of(shape)
    return np.linalg.norm(rings - rings.mean(axis=1, keepdims=True), axis=2)

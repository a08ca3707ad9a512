"""Balls and circles, whose volumes and outlines are known."""

import numpy as np

from asmfw import Volume

SPACING, SHAPE = (1.5, 1.5, 3.0), (64, 64, 32)
CENTRE = np.array([48.0, 48.0, 48.0])


def at(*offset):
    return CENTRE + offset


def ball(radius, centre=CENTRE):
    places = np.moveaxis(np.indices(SHAPE), 0, -1) * SPACING
    return Volume.from_array(np.linalg.norm(places - centre, axis=-1) < radius, spacing=SPACING)


def scan_of(mask, contrast=100):
    noise = np.random.default_rng(0).normal(0, 10, SHAPE)
    return Volume((contrast * mask.array + noise).astype(np.int16), mask.grid)


def circle(radius, axis=2, offset=0.0, centre=CENTRE):
    turns = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    return centre + np.insert(radius * np.c_[np.cos(turns), np.sin(turns)], axis, offset, axis=1)


def disc(radius, centre=CENTRE):
    places = np.moveaxis(np.indices(SHAPE[:2]), 0, -1) * SPACING[:2]
    return np.linalg.norm(places - centre[:2], axis=-1) < radius

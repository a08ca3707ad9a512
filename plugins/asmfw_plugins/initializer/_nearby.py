"""Starts to try when the one on a centre has slid onto a neighbour."""

from collections.abc import Iterator

import numpy as np

from asmfw import Array, LinearModel, Shape

SMALL = 0.7
"""Of the mean size. A start that is too large slides away more often than a small one."""


def starts_round(model: LinearModel, centre: Array, distance: float) -> Iterator[Shape]:
    """Small mean shapes, `distance` radii to each side of the centre along the patient's axes."""
    for direction in np.r_[np.eye(3), -np.eye(3)]:
        yield model.mean_at(centre + distance * model.mean.radius * direction, SMALL)

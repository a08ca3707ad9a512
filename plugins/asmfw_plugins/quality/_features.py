"""What a finished fit shows of its own quality, without a label."""

import numpy as np

from asmfw import Array, Arrays, Fit, Shape, Volume
from asmfw_plugins.quality._surroundings import Surroundings, boundary_likeness

_REACH = 3
LIKENESSES, SIZES = slice(2, 4), slice(6, 8)
"""Where these lie among the overall features, after `with_likeness`."""


def fit_features(fit: Fit, radii: Array | None = None) -> Arrays:
    """``overall`` (features,) grow as fits get worse. ``doubt`` (landmarks,) is the RMS distance
    at which the last stage expects the boundary, in mm.

    A size counts as far as it is beyond the least or greatest of `radii`, or else the mean's.
    """
    assert fit.model is not None
    shape, scene = fit.shape, fit.scenes[-1]
    scores = fit.score(shape, _REACH)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    doubt = np.sqrt(weights @ np.arange(-_REACH, _REACH + 1) ** 2 / weights.sum(axis=1))
    low, high = [fit.model.mean.radius] * 2 if radii is None else radii
    unexplained = fit.model.fit(shape, limit=2.0, rounds=1).points - shape.points
    overall = [
        np.log(doubt.mean() + 0.01),
        -scores[:, _REACH].mean(),
        _rms_along(unexplained, shape) / shape.radius,
        _rms_along(shape.points - fit.states[0].shape.points, shape) / shape.radius,
        max(np.log(shape.radius / high), 0),
        max(-np.log(shape.radius / low), 0),
    ]
    if scene.probability is not None:
        overall += _voxel_features(scene.probability, shape)
    return {"overall": np.array(overall), "doubt": scene.step * doubt}


def with_likeness(features: Arrays, found: Surroundings, look: Arrays) -> Arrays:
    """With two more overall features: how unlike the labels' its boundary and neighbours look."""
    overall = np.insert(features["overall"], LIKENESSES.start, unlikeness(found, look))
    return {**features, "overall": overall}


def unlikeness(found: Surroundings, look: Arrays) -> Array:
    return -np.array([boundary_likeness(look, found), found.neighbours @ look["neighbours"]])


def _voxel_features(probability: Volume, shape: Shape) -> list[float]:
    """How unsure the voxels are, and how far they disagree with the surface, as Dice losses."""
    p = shape.topology.clip(probability, shape.points).array
    inside, solid = p >= 0.5, shape.mask(probability.grid).array
    total = np.count_nonzero(inside) + np.count_nonzero(solid) + 1
    unsure, differing = np.minimum(p, 1 - p).sum(), np.count_nonzero(inside != solid)
    return [np.log(unsure / total + 1e-3), np.log(differing / total + 1e-3)]


def _rms_along(moves: Array, shape: Shape) -> float:
    return float(np.sqrt(np.mean(np.einsum("nx,nx->n", moves, shape.normals) ** 2)))

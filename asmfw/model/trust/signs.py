"""What a finished fit shows of its own quality, without a label."""

from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import Fit, TrainedStage
from asmfw.model.trust.surroundings import boundary_likeness

_REACH = 3


@dataclass(frozen=True, eq=False)
class Signs:
    overall: Array
    """(signs,): each grows as fits get worse."""
    doubt: Array
    """(landmarks,): the RMS distance at which the last stage expects the boundary, in mm."""


def read_signs(fit: Fit, last: TrainedStage, prior: LinearModel, look: Arrays) -> Signs:
    shape, scene = fit.state.shape, fit.scenes[-1]
    scores = last.score(scene, shape, _REACH)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    doubt = np.sqrt(weights @ np.arange(-_REACH, _REACH + 1) ** 2 / weights.sum(axis=1))
    size = np.log(shape.radius / prior.mean.radius)
    unexplained = prior.fit(shape, limit=2.0, rounds=1).points - shape.points
    overall = [
        np.log(doubt.mean() + 0.01),
        -scores[:, _REACH].mean(),
        -boundary_likeness(look, fit.surroundings),
        -fit.surroundings.neighbours @ look["neighbours"],
        _rms_along(unexplained, shape) / shape.radius,
        _rms_along(shape.points - fit.shapes[0].points, shape) / shape.radius,
        max(size, 0),
        max(-size, 0),
    ]
    if scene.probability is not None:
        overall += _voxel_signs(scene.probability, shape)
    return Signs(np.array(overall), last.step * doubt)


def _voxel_signs(probability: Volume, shape: Shape) -> list[float]:
    """How unsure the voxels are, and how far they disagree with the surface, as Dice losses."""
    p = shape.topology.clip(probability, shape.points).array
    inside, solid = p >= 0.5, shape.mask(probability.grid).array
    total = np.count_nonzero(inside) + np.count_nonzero(solid) + 1
    unsure, differing = np.minimum(p, 1 - p).sum(), np.count_nonzero(inside != solid)
    return [np.log(unsure / total + 1e-3), np.log(differing / total + 1e-3)]


def _rms_along(moves: Array, shape: Shape) -> float:
    return float(np.sqrt(np.mean(np.einsum("nx,nx->n", moves, shape.normals) ** 2)))

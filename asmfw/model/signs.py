"""What a finished fit shows of its own quality, without a label."""

from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.sampling import sample_frames
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import Fit, TrainedStage

_REACH = 3
_DEPTHS = np.array([[-0.25], [-0.15], [-0.07], [0.07], [0.15], [0.25], [0.4]])  # In radii.
_PROBES = 300


@dataclass(frozen=True, eq=False)
class Signs:
    overall: Array
    """(signs,): each grows as fits get worse."""
    doubt: Array
    """(landmarks,): the RMS distance at which the last stage expects the boundary, in mm."""


def surroundings(image: Volume, shape: Shape) -> Array:
    """Grey values (probes, depths) inside and outside a sample of the landmarks."""
    every = max(len(shape.points) // _PROBES, 1)
    normals = shape.normals[::every, None]
    return sample_frames(image, shape.points[::every], normals, shape.radius * _DEPTHS)


def pattern(greys: Array) -> Array:
    """The surroundings as a unit vector of ranks, which no change of grey scale alters."""
    ordered = np.sort(greys, axis=None)
    ranks = sum(np.searchsorted(ordered, greys.ravel(), side) for side in ("left", "right"))
    centred = ranks - np.mean(ranks)
    return centred / max(float(np.linalg.norm(centred)), 1e-9)


def read_signs(fit: Fit, last: TrainedStage, prior: LinearModel, typical: Array) -> Signs:
    """`typical` is the training cases' mean :func:`pattern`."""
    shape, scene = fit.state.shape, fit.scene
    assert scene is not None
    scores = last.score(scene, shape, _REACH)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    doubt = np.sqrt(weights @ np.arange(-_REACH, _REACH + 1) ** 2 / weights.sum(axis=1))
    size = np.log(shape.radius / prior.mean.radius)
    unexplained = prior.fit(shape, limit=2.0, rounds=1).points - shape.points
    found = pattern(surroundings(scene.image, shape))
    overall = [
        np.log(doubt.mean() + 0.01),
        -scores[:, _REACH].mean(),
        -found @ typical / np.linalg.norm(typical).clip(1e-9),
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

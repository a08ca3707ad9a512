"""The most probable shape, given the model's prior and each landmark's whole distribution.

Landmark i's scores are reduced to a mean offset dᵢ and a variance vᵢ along its normal nᵢ. With L
landmarks, the fit minimises this over the coefficients b and a small change of pose::

    (E / L) Σᵢ (nᵢ · (xᵢ(b) − pᵢ) − dᵢ)² / vᵢ + Σₖ bₖ² / λₖ

Neighbouring landmarks see much the same voxels, so together they count as only E observations. E,
the `evidence`, grows from stage to stage, which relaxes the prior.

A user's points and contours enter as nearly exact observations, so their neighbourhood follows the
posterior model. The image is trusted less near a point, since that is where it misled. The surface
is then put exactly through them.
"""

import itertools
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from pydantic import Field

from asmfw import Array, FitState, LinearModel, Optimizer, Problem, Shape, transform
from asmfw_plugins.optimizer._gaussians import gaussians

_POSE_SPREAD = 0.3  # A weak prior on each change of pose: radians, or shares of the size.


class ProbabilisticFit(Optimizer):
    """Each landmark's scores become a Gaussian along its normal; the posterior mean is the fit.

    Unlike a pull towards the best candidate, this leaves landmarks free to slide, and lets a
    doubtful landmark follow the sure ones.
    """

    name = "probabilistic-fit"

    iterations: int = Field(3, ge=1, le=1000)
    reach: int = Field(6, ge=1, le=100)
    """Candidates on each side of a landmark."""
    evidence: float = Field(100.0, gt=0)
    """How many independent observations all the landmarks count as. More relaxes the prior."""
    influence: float = Field(0.45, gt=0)
    """Within this share of the radius from a user's boundary point, the image is trusted less."""

    def iterate(self, problem: Problem, start: FitState) -> Iterator[FitState]:
        modes, shape = _modes_with_pose(problem.model), start.shape
        for _ in range(self.iterations):
            offset, variance = gaussians(problem.score(shape, self.reach))
            target = shape.displaced(problem.step * offset)
            precision = self.evidence / len(offset) / (problem.step**2 * variance)
            if len(clicks := problem.constraints.points):
                squared = np.square(shape.points[:, None] - clicks).sum(axis=2).min(axis=1)
                precision *= 1 - np.exp(-((squared / (self.influence * shape.radius) ** 2) ** 3))
            fitted = _posterior_mean(problem, modes, shape, target.points, precision)
            shape = problem.constraints.hold(fitted) if problem.constraints else fitted
            yield FitState(shape)


@lru_cache(maxsize=12)  # A recipe's stages, and their out-of-fold models.
def _modes_with_pose(model: LinearModel) -> Array:
    """(landmarks, 3, modes), each of unit prior variance: the shape's, and small moves of pose."""
    points, free = model.mean.points, model.mean.topology.free_axes
    moves = [points * (np.arange(3) < free)]
    moves += [
        np.broadcast_to(3 * model.mean.radius * np.eye(3)[a], points.shape) for a in range(free)
    ]
    for a, b in itertools.combinations(range(free), 2):
        moves.append(np.outer(points[:, a], np.eye(3)[b]) - np.outer(points[:, b], np.eye(3)[a]))
    modes = np.empty((len(points), 3, len(model.variances) + len(moves)), np.float32)
    modes[..., : len(moves)] = _POSE_SPREAD * np.stack(moves, axis=-1)
    modes[..., len(moves) :] = model.modes.reshape(len(points), 3, -1)
    return modes


def _posterior_mean(
    problem: Problem, modes: Array, shape: Shape, target: Array, precision: Array
) -> Shape:
    from scipy.linalg import solve

    mean = problem.model.mean
    pose = mean.topology.pose(mean.points, shape.points)
    posed, linear = transform(pose, mean.points), pose[:3, :3]
    directions = shape.normals * np.sqrt(precision)[:, None]
    design = np.matmul((directions @ linear).astype(np.float32)[:, None], modes)[:, 0]
    seen = np.einsum("nx,nx->n", target - posed, directions)
    normal, evidence = (design.T @ design).astype(np.float64), seen.astype(np.float32) @ design
    if problem.constraints:
        pinned, places = problem.constraints.pins(shape)
        noise = 0.25 * problem.step
        held = (linear @ modes[pinned]).reshape(-1, modes.shape[2]) / noise
        normal += held.T @ held
        evidence = evidence + (places - posed[pinned]).ravel() / noise @ held
    normal[np.diag_indices_from(normal)] += 1
    coefficients = solve(normal, evidence, assume_a="pos", check_finite=False)
    change = modes.reshape(-1, modes.shape[2]) @ coefficients.astype(np.float32)
    return shape.with_points(posed + change.reshape(-1, 3) @ linear.T)

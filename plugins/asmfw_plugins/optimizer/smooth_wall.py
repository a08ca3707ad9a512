"""A vessel's wall, free to be wider or more crooked than any in training."""

from collections.abc import Iterator
from typing import cast

import numpy as np
from pydantic import Field

from asmfw import Centreline, FitState, Optimizer, Problem, smoothed_wall
from asmfw_plugins.optimizer._gaussians import gaussians


class SmoothWall(Optimizer):
    """Moves the wall smoothly to its scores, and lays the rings along the axis that results.

    It asks nothing of the shape model: a doubtful landmark only follows its sure neighbours.
    """

    name = "smooth-wall"
    topologies = ("centreline",)

    iterations: int = Field(2, ge=1, le=1000)
    reach: int = Field(6, ge=1, le=100)
    """Candidates on each side of a landmark."""
    stiffness: float = Field(0.8, gt=0)
    """Over how many landmarks the moves are smooth, where they are sure to within a step."""

    def iterate(self, problem: Problem, start: FitState) -> Iterator[FitState]:
        shape, topology = start.shape, cast(Centreline, start.shape.topology)
        for _ in range(self.iterations):
            offset, variance = np.reshape(
                gaussians(problem.score(shape, self.reach)), (2, topology.count, -1)
            )
            moves = smoothed_wall(offset, 1 / variance, self.stiffness, self.stiffness)
            # A wall that crossed the axis would turn its ring inside out.
            rings = topology.rings(shape.points)
            radii = np.linalg.norm(rings - rings.mean(axis=1, keepdims=True), axis=2)
            moved = shape.displaced(np.maximum(problem.step * moves, -radii / 2).ravel())
            shape = problem.constraints.hold(moved.with_points(topology.evened(moved.points)))
            yield FitState(shape)

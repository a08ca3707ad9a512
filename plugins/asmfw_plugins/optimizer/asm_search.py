"""The classical active shape model search.

Pose and shape are fitted to the best candidates by least squares, with coefficients within ±3√λ. A
level ends after 70 iterations, or once the surface moves less than a twentieth of a step. Spiegel's
recipes have levels at 10%, 6% and 3% of the radius, with two candidates on each side. A longer
reach, or a tighter stop, is worse on real kidneys: every landmark counts alike, so those that find
a neighbour's edge drag the shape away.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from asmfw import FitState, Optimizer, Problem
from asmfw_plugins._references import SPIEGEL


class ASMSearch(Optimizer):
    """Move each landmark to its best candidate, fit pose and shape to them, and repeat."""

    name = "asm-search"
    reference = SPIEGEL

    iterations: int = Field(70, ge=1, le=10_000)
    """The most iterations at one stage."""
    reach: int = Field(3, ge=1, le=100)
    """Candidates on each side of a landmark."""
    limit: float = Field(3.0, gt=0)
    """Shape coefficients stay within this many standard deviations."""
    tolerance: float = Field(0.05, ge=0)
    """Stop once the surface moves less than this many steps (RMS) in an iteration."""

    def iterate(self, problem: Problem, start: FitState) -> Iterator[FitState]:
        shape = start.shape
        offsets = np.arange(-self.reach, self.reach + 1)
        # Of equal scores the nearest wins, so a flat image moves nothing.
        by_distance = np.argsort(np.abs(offsets), kind="stable")
        for _ in range(self.iterations):
            scores = problem.score(shape, self.reach)
            best = by_distance[scores[:, by_distance].argmax(axis=1)]  # (17)
            target = shape.displaced(problem.step * offsets[best])
            weights = None
            if problem.constraints:
                pinned, places = problem.constraints.pins(shape)
                weights, points = np.ones(len(best)), target.points.copy()
                points[pinned] = places
                # Together the pins weigh a twentieth of all landmarks, and each at least five.
                weights[pinned] = max(0.05 * len(best) / len(pinned), 5.0)
                target = shape.with_points(points)
            fitted = problem.model.fit(target, weights, limit=self.limit, rounds=1)
            moved = np.einsum("nx,nx->n", fitted.points - shape.points, shape.normals)
            shape = fitted
            yield FitState(problem.constraints.hold(shape) if problem.constraints else shape)
            if np.sqrt(moved @ moved / len(moved)) < self.tolerance * problem.step:
                return

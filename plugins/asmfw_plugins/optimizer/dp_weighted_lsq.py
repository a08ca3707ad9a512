"""Dynamic programming round each ring, then weighted least squares (section 3).

Each iteration has three steps.

1. It finds the candidates c on each ring that minimise Σ −log P(i, cᵢ) + s Σ ``|cᵢ − cᵢ₊₁|``. The
   sum closes round the ring, and the minimum is exact. The paper gives no cost, so s, the
   `smoothness`, is our choice.
2. It fits pose and shape to them by least squares weighted by P. Weights are at least 0.001, so
   where the image shows nothing the shape stays put.
3. It puts the drawn slices back. In the fit, each weighs as much as a ring with P = 1.

The linear model has no posterior. Its weights are its likelihoods divided by their sum over the
landmark's candidates, which is the posterior if exactly one candidate is the boundary. A landmark
with one clear edge then weighs more than one with several, and both recipes share one search.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np
from pydantic import Field

from asmfw import Array, FitState, Optimizer, Problem, Rings
from asmfw_plugins._references import DE_BRUIJNE

_LEAST_WEIGHT = 1e-3  # Where the image shows nothing, this holds the shape where it is.


class DPWeightedLSQ(Optimizer):
    """Find each ring's best smooth closed path, then fit the model, weighted by the posterior."""

    name = "dp-weighted-lsq"
    reference = DE_BRUIJNE
    topologies = ("rings",)

    iterations: int = Field(5, ge=1, le=10_000)
    """Iterations at one stage."""
    reach: int = Field(5, ge=1, le=30)
    """Candidates on each side of a landmark: the paper's n_s."""
    smoothness: float = Field(0.5, ge=0)
    """What a path pays, in log-probability, for each step between neighbours' moves."""
    limit: float = Field(3.0, gt=0)
    """Shape coefficients stay within this many standard deviations."""
    noise: float = Field(0.0, ge=0)
    """The error of a landmark of weight 1, in steps. Zero gives plain least squares."""

    def iterate(self, problem: Problem, start: FitState) -> Iterator[FitState]:
        from asmfw_plugins.optimizer._closed_paths import cheapest_closed_paths

        shape = problem.constraints.hold(start.shape)
        rings = cast(Rings, shape.topology)
        offsets = np.arange(-self.reach, self.reach + 1)
        for _ in range(self.iterations):
            scores = problem.score(shape, self.reach).astype(np.float64)
            # Of equal scores the nearest wins, so a flat image moves nothing.
            costs = (1e-6 * np.abs(offsets) - scores).reshape(rings.count, rings.points, -1)
            best = cheapest_closed_paths(costs, self.smoothness).ravel()
            posterior = _posterior(scores, problem.posterior)[np.arange(len(best)), best]

            points = shape.displaced(problem.step * offsets[best]).points.copy()
            weights = np.maximum(posterior, _LEAST_WEIGHT)
            pinned, places = problem.constraints.pins(shape)
            # What is given on a ring, be it one point, weighs as much as a whole ring of certainty.
            ring = pinned // rings.points
            points[pinned], weights[pinned] = places, rings.points / np.bincount(ring)[ring]
            fitted = problem.model.fit(
                shape.with_points(points),
                weights,
                noise=self.noise * problem.step,
                limit=self.limit,
            )
            shape = problem.constraints.hold(fitted)
            yield FitState(shape, start.probability, posterior)


def _posterior(scores: Array, is_posterior: bool) -> Array:
    """A model without a posterior gets one by assuming that one candidate is the boundary."""
    if is_posterior:
        return np.exp(scores)
    likelihood = np.exp(scores - scores.max(axis=1, keepdims=True))
    return likelihood / likelihood.sum(axis=1, keepdims=True)

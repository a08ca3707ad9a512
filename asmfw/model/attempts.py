"""Fitting a scan from one start after another, and choosing the best.

A start's score is the initializer's belief in it, times the quality estimator's score. With
`calibrated`, that is the predicted Dice over the usual one. It falls by up to a sixth if the
surroundings are unusual, and no more, since on another scanner the right structure is unusual too.

The search stops at the first fit that scores 0.8 and has at most 1.5 times the usual predicted
loss. Otherwise the best is kept, and gets `review` if it scores under 0.8 or differs from the
first. Under 0.55 the structure is absent, unless a prompt says that it is there.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import Grid
from asmfw.geometry.overlap import dice
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.contents import ModelContents
from asmfw.model.corrections import mean_miss, places_of
from asmfw.model.fitting import Fitting, crop_round, starts
from asmfw.model.masking import make_mask
from asmfw.plugin import guard
from asmfw.plugin.values import FitState, Verdict

_ATTEMPTS = 14
_ASTRAY = 0.3  # In radii: corrections further off than this say that the fit has gone astray.
_DRIFT = 1.0  # In radii: a fit that ends further from its start has found something else.
_HOPELESS, _CONVINCING = 0.55, 0.8
_HEAD_START = 0.02  # Of the first attempt: a smaller difference in score is noise.
_SAME = 0.8  # The Dice of two fits that found the same thing.


@dataclass(frozen=True, eq=False)
class Attempt:
    fitting: Fitting
    patch: Volume
    verdict: Verdict
    score: float
    """The initializer's belief in the start, times the verdict's score."""

    @property
    def convincing(self) -> bool:
        return self.score >= _CONVINCING and not self.verdict.improvable

    def doubted(self, reason: str) -> "Attempt":
        return replace(self, verdict=self.verdict.doubted(reason))


def search(
    model: ModelContents, scan: Volume, prompt: Prompt, first: Shape | None = None
) -> Attempt | None:
    """The best fit, or None if the structure is absent. `first` is a start to try first."""
    constraints = Constraints(prompt.contours, prompt.points)
    initializers = zip(model.require_appearance().initializers, model.initializers, strict=True)
    found = starts(list(initializers), scan, model.stages[0].model, prompt)
    found = itertools.chain([FitState(first)] if first else [], found)
    best, sure = choose(
        _attempt(model, scan, start, constraints)
        if start.frame is None
        else _attempt_in_frame(model, scan, start, start.frame, prompt)
        for start in found
    )
    # A user's click or drawing says that the structure is there.
    if best is None or (best.score < _HOPELESS and prompt.seed is None and not constraints):
        return None
    if sure or best.verdict.reasons or constraints:
        return best
    return best.doubted("the search was not sure that this is the structure")


def corrected(
    model: ModelContents, scan: Grid, earlier: Attempt, added: Constraints, every: Constraints
) -> Attempt | None:
    """With only the last stage run again. None if what was `added` is too far off for that."""
    shape = earlier.fitting.state.shape
    if shape.distance_to(places_of(added)).max() > _ASTRAY * shape.radius:
        return None
    fitting = earlier.fitting.before_last().through(model.stages[-1:], every)
    return _judged(model, scan, fitting, every)


def choose(attempts: Iterable[Attempt]) -> tuple[Attempt | None, bool]:
    """The first convincing attempt, or else the best; and whether it is beyond doubt."""
    tried = []
    for attempt in itertools.islice(attempts, _ATTEMPTS):
        if attempt.convincing:
            return attempt, True
        tried.append(attempt)
    if not tried:
        return None, False
    best = max(tried, key=lambda it: it.score + _HEAD_START * (it is tried[0]))
    # The best of several poor fits may owe its score to chance, unless it only refines the first.
    return best, best.score >= _CONVINCING and dice(best.patch, tried[0].patch) >= _SAME


def _attempt_in_frame(
    model: ModelContents, scan: Volume, start: FitState, frame: Array, prompt: Prompt
) -> Attempt:
    back, prompt = np.linalg.inv(frame), prompt.transformed(frame)
    found = _attempt(
        model,
        scan.transformed(frame),
        replace(start, shape=start.shape.transformed(frame), frame=None),
        Constraints(prompt.contours, prompt.points),
        magnification=float(np.linalg.norm(back[:3, 0])),
    )
    fitting, patch = found.fitting.transformed(back), found.patch.transformed(back)
    return Attempt(fitting, patch, found.verdict.transformed(back), found.score)


def _attempt(
    model: ModelContents,
    scan: Volume,
    start: FitState,
    drawn: Constraints,
    magnification: float = 1.0,
) -> Attempt:
    covered = [start.shape.points, drawn.points]
    if start.shape.topology.closed:  # A small start may grow to the usual size.
        covered.append(model.stages[0].model.mean_at(start.shape.points.mean(axis=0)).points)
    fitting = Fitting(crop_round(scan, np.concatenate(covered)), start)
    if model.require_appearance().mask == "surface":
        fitting = fitting.through(model.stages, drawn)
    else:
        fitting = _voxelwise_fit(model, fitting, drawn)
    return _judged(model, scan.grid, fitting, drawn, magnification)


def _voxelwise_fit(model: ModelContents, begun: Fitting, constraints: Constraints) -> Fitting:
    """Corrections steer every stage if the fit had gone astray, and else only the last.

    A click on a detail that the coarse stages cannot follow would only mislead them.
    """
    shape, stages = begun.start.shape, model.stages
    defining, corrections = shape.topology.split(constraints)

    def miss(fitting: Fitting) -> float:
        probability = fitting.state.probability
        return mean_miss(probability, corrections) if corrections and probability else 0.0

    free = begun.through(stages[:-1], defining).through(stages[-1:], constraints)
    if (allowed := miss(free) - _ASTRAY * shape.radius) < 0:
        return free
    steered = begun.through(stages, constraints)
    return steered if miss(steered) <= allowed else free


def _judged(
    model: ModelContents,
    scan: Grid,
    fitting: Fitting,
    drawn: Constraints,
    magnification: float = 1.0,
) -> Attempt:
    recipe, start, shape = model.require_appearance(), fitting.start, fitting.state.shape
    probability = fitting.state.probability if recipe.mask == "probability" else None
    patch = make_mask(shape, probability, scan, drawn)
    fit = replace(fitting.finished(model.stages, patch, scan), magnification=magnification)
    verdict = recipe.quality.judge(model.calibration, fit)
    guard.checked_verdict(recipe.quality, verdict, len(shape.points))
    belief = 1.0 if start.confidence is None else float(start.confidence.mean())
    attempt = Attempt(fitting, patch, verdict, belief * verdict.score)
    if not patch.array.any():
        attempt = attempt.doubted("the mask is empty")
    drift = np.linalg.norm(shape.points.mean(axis=0) - start.shape.points.mean(axis=0))
    if drift > _DRIFT * start.shape.radius and not drawn:
        attempt = attempt.doubted(f"it ended {drift:.0f} mm from its start")
        return replace(attempt, score=attempt.score * _HOPELESS)
    return attempt

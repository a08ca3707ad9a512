"""Segmenting one scan: mirror, start, fit, make the mask, and judge it."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from asmfw.geometry.constraints import Constraints
from asmfw.geometry.overlap import dice
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.volume import Volume
from asmfw.model.corrections import mean_miss, split
from asmfw.model.fitting import Fit, run_stages, starts
from asmfw.model.masking import make_mask
from asmfw.model.segmentation import Segmentation
from asmfw.model.trust.judging import Verdict, judge
from asmfw.plugin.values import FitState
from asmfw.training.cases import crop_round

if TYPE_CHECKING:
    from asmfw.model.model import Model

_ATTEMPTS = 10
_ASTRAY = 0.3  # In radii: how much nearer to the corrections steering must bring the mask.
_DRIFT = 1.0  # In radii: a fit that ends further from its start has found something else.
_HOPELESS, _CONVINCING = 0.55, 0.8
_HEAD_START = 0.02  # Of the first attempt: a smaller difference in promise is noise.
_SAME = 0.8  # The Dice of two fits that found the same thing.


@dataclass(frozen=True, eq=False)
class _Attempt:
    fit: Fit
    crop: Volume
    patch: Volume
    verdict: Verdict
    promise: float
    """The initializer's belief in the start, times the fit's merit."""

    @property
    def convincing(self) -> bool:
        return self.promise >= _CONVINCING and not self.verdict.improvable


def segment(model: "Model", scan: Volume, prompt: Prompt, *, mirror: bool) -> Segmentation:
    recipe = model.require_appearance()
    prompt.check_inside(scan.grid)
    seen, prompt = (scan.mirrored(), prompt.mirrored()) if mirror else (scan, prompt)
    constraints = Constraints(prompt.contours, prompt.points)
    initializers = list(zip(recipe.initializers, model.initializers, strict=True))
    found = starts(initializers, seen, model.stages[0].model, prompt)
    best, sure = _choose(_attempt(model, seen, start, constraints) for start in found)
    # A user's click or drawing says that the structure is there.
    if best is None or (best.promise < _HOPELESS and prompt.seed is None and not constraints):
        return Segmentation("absent", scan.grid, "the structure was not found in this scan.")

    shape, patch, crop, verdict = best.fit.state.shape, best.patch, best.crop, best.verdict
    if mirror:
        shape, patch, crop = shape.mirrored(), patch.mirrored(), crop.mirrored()
    measures = {"volume_ml": float(np.count_nonzero(patch.array) * scan.grid.voxel_volume / 1000)}
    if verdict.quality is not None:
        measures["quality"] = verdict.quality
    doubts = verdict.doubts
    if not (sure or doubts or constraints):
        doubts = ["the search was not sure that this is the structure"]
    return Segmentation(
        status="review" if doubts else "ok",
        grid=scan.grid,
        message=f"{'; '.join(doubts)}." if doubts else "",
        shape=shape,
        patch=patch,
        image=crop,
        measures=measures | shape.topology.measures(shape.points),
        uncertainty=verdict.uncertainty,
        iterations=best.fit.iterations,
    )


def _choose(attempts: Iterable[_Attempt]) -> tuple[_Attempt | None, bool]:
    """The first convincing attempt, or else the most promising; and whether it is beyond doubt."""
    tried = []
    for attempt in itertools.islice(attempts, _ATTEMPTS):
        if attempt.convincing:
            return attempt, True
        tried.append(attempt)
    if not tried:
        return None, False
    best = max(tried, key=lambda it: it.promise + _HEAD_START * (it is tried[0]))
    # The best of several poor fits may owe its score to chance, unless it only refines the first.
    return best, best.promise >= _CONVINCING and dice(best.patch, tried[0].patch) >= _SAME


def _attempt(model: "Model", scan: Volume, start: FitState, constraints: Constraints) -> _Attempt:
    covered = [start.shape.points, constraints.points]
    if start.shape.topology.kind == "surface":  # A small start may grow to the usual size.
        covered.append(model.shape_model.mean_at(start.shape.points.mean(axis=0)).points)
    crop = crop_round(scan, np.concatenate(covered))
    if model.require_appearance().mask == "surface":
        fit, probability = run_stages(model.stages, crop, start, constraints), None
    else:
        fit = _voxelwise_fit(model, crop, start, constraints)
        probability = fit.state.probability
    patch = make_mask(fit.state.shape, probability, scan.grid, constraints)
    verdict = judge(model, fit, patch, scan.grid)
    promise = 1.0 if start.confidence is None else float(start.confidence.mean())
    promise *= verdict.merit
    drift = np.linalg.norm(fit.state.shape.points.mean(axis=0) - start.shape.points.mean(axis=0))
    if drift > _DRIFT * start.shape.radius and not constraints:
        verdict = replace(
            verdict, doubts=[*verdict.doubts, f"it ended {drift:.0f} mm from its start"]
        )
        promise *= _HOPELESS
    return _Attempt(fit, crop, patch, verdict, promise)


def _voxelwise_fit(model: "Model", crop: Volume, start: FitState, constraints: Constraints) -> Fit:
    """Corrections steer every stage if the fit had gone astray, and else only the last.

    A click on a detail that the coarse stages cannot follow would only mislead them.
    """
    ends, corrections = split(constraints, start.shape)

    def miss(fit: Fit) -> float:
        probability = fit.state.probability
        return mean_miss(probability, corrections) if corrections and probability else 0.0

    free = run_stages(model.stages, crop, start, constraints, before_last=ends)
    if (allowed := miss(free) - _ASTRAY * start.shape.radius) < 0:
        return free
    steered = run_stages(model.stages, crop, start, constraints)
    return steered if miss(steered) <= allowed else free

"""Trials of the plugins that vary training cases and judge fits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.overlap import dice
from asmfw.model.fitting import make_scene
from asmfw.model.masking import make_mask
from asmfw.plugin import guard
from asmfw.plugin.values import (
    CalibrationFit,
    Fit,
    FitState,
    LabelledScan,
    Scene,
    Verdict,
    flat_scores,
)
from asmfw_datasets.phantoms import Phantom
from asmfw_specs.trials.base import STEP, BoundaryScore, Result, Trial, model_of, near, stream

_MISSES = (0.3, 0.6, 0.9, 1.2, 4.0, 9.0)  # In mm. The last two count as provoked.


class TransformTrial(Trial):
    """The result is a copy of the test case: its landmarks, and its greys and mask near them."""

    cases = 0

    def task_from(self, case: Phantom) -> LabelledScan:
        return LabelledScan(case.image, case.shape, case.label)

    def copy(self, case: LabelledScan, number: int = 0) -> LabelledScan:
        changed = self.plugin.apply(case, stream(number))
        return guard.checked_case(self.plugin, changed, len(case.shape.points))

    def apply(self, state: Arrays, task: LabelledScan, number: int = 0) -> Result:
        case = self.copy(task, number)
        greys = Scene(case.image, STEP).along_normals(case.shape, 6)
        return Result([case.shape], np.c_[greys, case.mask.padded(1).sample(case.shape.points)])


@dataclass(frozen=True, eq=False)
class QualityTrial(Trial):
    """Fits are the true shape, distorted and moved aside. The less sure a fit's probability, the
    further off it is. The result is the verdicts on the test case's fits."""

    voxelwise: bool = True

    def fit_to(self, case: Phantom, miss: float, rng: np.random.Generator) -> Fit:
        turn, grid = rng.uniform(0, 2 * np.pi), case.image.grid
        aside = case.body.pose[:3, :2] @ (np.cos(turn), np.sin(turn))
        wobble = 0.15 * min(miss, 2) * (near(case, rng).points - case.shape.points)
        shape = case.shape.with_points(case.shape.points + wobble + miss * aside)
        mask = make_mask(shape, None, grid, Constraints())
        probability = (
            mask.mask_on(grid).smoothed(0.5 + 0.4 * miss) if miss and self.voxelwise else None
        )
        scene = make_scene(case.image, shape, STEP, probability)
        states, score = (FitState(shape, probability),) * 2, BoundaryScore(case.body)
        return Fit(mask, grid, case.image, states, (scene, scene), self.model, score)

    def fits_to(self, case: Phantom, number: int) -> list[Fit]:
        rng = stream(number)
        return [self.fit_to(case, miss * rng.uniform(0.8, 1.2), rng) for miss in _MISSES]

    def lessons_from(self, cases: list[Phantom]) -> list[list[Fit]]:
        """For each case: its label as a fit, and then the fits that miss."""
        labels = [replace(self.fit_to(it, 0, stream()), score=flat_scores) for it in cases]
        return [[labels[n], *self.fits_to(case, n)] for n, case in enumerate(cases)]

    def task_from(self, case: Phantom) -> list[Fit]:
        return self.fits_to(case, 100)

    @cached_property
    def model(self) -> LinearModel:
        """Of other cases than those that are fitted, as an out-of-fold model is."""
        return model_of([self.phantoms(n) for n in range(7, 12)])

    @cached_property
    def calibration(self) -> tuple[list[CalibrationFit], list[CalibrationFit]]:
        labels, fits = [], []
        for n, (case, seen) in enumerate(zip(self.training, self.lessons, strict=True)):
            features = [self.checked(self.plugin.features(fit)) for fit in seen]
            label = CalibrationFit(features[0], n % 2, 1.0, np.zeros(len(case.shape.points)), "", n)
            labels.append(label)
            for fit, its, miss in zip(seen[1:], features[1:], _MISSES, strict=True):
                misses = case.shape.distance_to(fit.shape.points)
                ratio = case.label.millilitres / fit.mask.millilitres
                kind, true = "moved" * (miss > 2), dice(fit.mask, case.label)
                fits.append(CalibrationFit(its, n % 2, true, misses, kind, n, ratio))
        return labels, fits

    @cached_property
    def state(self) -> Arrays:
        return self.checked(self.plugin.fit(*self.calibration))

    def judge(self, state: Arrays, fit: Fit) -> Verdict:
        verdict = self.plugin.judge(state, fit)
        return guard.checked_verdict(self.plugin, verdict, len(fit.shape.points))

    @cached_property
    def judged(self) -> list[tuple[Verdict, float, Array]]:
        """For 24 fits to four other cases: the verdict, the true Dice and the true misses."""
        cases = [self.phantoms(n).copy() for n in (0, 12, 13, 14)]
        return [
            (
                self.judge(self.state, it),
                dice(it.mask, case.label),
                case.shape.distance_to(it.shape.points),
            )
            for n, case in enumerate(cases, 100)
            for it in self.fits_to(case, n)
        ]

    def apply(self, state: Arrays, task: list[Fit]) -> Result:
        numbers = []
        for it in (self.judge(state, fit) for fit in task):
            given = (it.score, len(it.reasons), it.improvable, it.dice, it.interval, it.uncertainty)
            numbers += [np.ravel(value) for value in given if value is not None]
        return Result([], np.concatenate(numbers))

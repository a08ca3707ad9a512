"""Fits on training cases by stages that never saw their subject, as a new scan would get.

Two models are trained, each on half of the subjects, and every case is fitted by the one that never
saw it. With under twelve subjects there are four, each on three quarters. They share the
correspondence, and also make the calibration fits. Seeds miss by 12% of the radius along each axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from asmfw.arrays import Arrays
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.linear_model import LinearModel
from asmfw.model.fitting import Fitting, TrainedStage, starts
from asmfw.plugin import guard
from asmfw.plugin.interfaces import Initializer, Transform
from asmfw.plugin.values import FitState, LabelledScan

_SEED_ERROR = 0.12  # Of the radius, along each axis: a hasty click, or an automatic one.


def augmented(
    case: LabelledScan, transforms: Sequence[Transform] | None, rng: np.random.Generator
) -> LabelledScan:
    for transform in transforms or ():
        if transform.probability == 1 or rng.random() < transform.probability:
            case = guard.checked_case(transform, transform.apply(case, rng), len(case.shape.points))
    return case


@dataclass(frozen=True, eq=False)
class OutOfFoldModel:
    """The stages so far, trained without one fold of the subjects."""

    initializers: Sequence[Initializer]
    model: LinearModel
    stages: tuple[TrainedStage, ...] = ()

    def fit(self, case: LabelledScan, rng: np.random.Generator, *, error: float = 1.0) -> Fitting:
        """Fit from the prompt that a user might give, with `error` times their usual error."""
        for initializer in self.initializers:
            if imitated := initializer.imitate(case.shape, error, rng):
                return Fitting(case.image, imitated).through(self.stages, Constraints())
        topology, points = case.shape.topology, case.shape.points
        prompt = topology.prompt(points)
        miss = rng.normal(0, error * _SEED_ERROR * self.model.mean.radius, 3)
        miss *= 2.5 if rng.random() < 0.2 else 1
        prompt = replace(prompt, seed=np.asarray(prompt.seed) + topology.free_part(points, miss))
        # A trained initializer has seen this case, so the mean shape on the seed stands in for it.
        start = FitState(self.model.mean_at(np.asarray(prompt.seed)))
        usable: list[tuple[Initializer, Arrays]] = [
            (it, {}) for it in self.initializers if not it.can("trained") and it.accepts(prompt)
        ]
        if usable:
            start = next(starts(usable, case.image, self.model, prompt), start)
        return Fitting(case.image, start).through(self.stages, Constraints(prompt.contours))

"""Showing the quality estimator what the labels, good fits and bad fits look like."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.errors import about
from asmfw.fingerprint import random_stream
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.meshing.isosurface import isosurface, smooth_field
from asmfw.geometry.overlap import dice
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.cases import TrainingCase
from asmfw.model.fitting import Fitting, TrainedStage, make_scene
from asmfw.model.masking import make_mask
from asmfw.plugin import guard
from asmfw.plugin.interfaces import QualityEstimator
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.values import CalibrationFit, FitState, LabelledScan
from asmfw.training.learning import Trainer
from asmfw.training.out_of_fold import OutOfFoldModel, augmented

# Most real fits succeed, so failures are provoked: seeds are missed by these multiples of the
# usual error, and a negative one also turns the greys over, as another modality might.
_ERRORS = ((1, 5), (1, 12), (1, 8), (1, -1), (3, 16))


def calibrate(trainer: Trainer, stages: Sequence[TrainedStage]) -> Arrays:
    """The state of the recipe's quality estimator."""
    recipe, run = trainer.recipe, trainer.run
    cases = list(zip(trainer.cases, trainer.shapes, trainer.folds.tolist(), strict=True))
    labels = labels_as_fits(trainer, stages)
    # Each case in turn gets a pair of errors, and on its next turn the next pair.
    order = random_stream(trainer.random_state, "calibration order").permutation(len(cases))
    errors: dict[int, list[int]] = defaultdict(list)
    for number in range(recipe.calibration_fits):
        turn, place = divmod(number // 2, len(order))
        errors[order[place]].append(_ERRORS[(place + turn) % len(_ERRORS)][number % 2])
    fitter = _CalibrationFitter(recipe, trainer.out_of_fold, trainer.random_state)
    fits = run.map("calibrating")(fitter, [(*cases[row], its) for row, its in errors.items()])
    state = recipe.quality.fit(labels, [fit for some in fits for fit in some])
    return guard.checked_state(recipe.quality, state)


def labels_as_fits(trainer: Trainer, stages: Sequence[TrainedStage]) -> list[CalibrationFit]:
    cases = list(zip(trainer.cases, trainer.shapes, trainer.folds.tolist(), strict=True))
    describe = partial(_as_a_fit, trainer.recipe.quality, stages)
    return trainer.run.map("describing labels")(describe, cases)


def _as_a_fit(
    quality: QualityEstimator, stages: Sequence[TrainedStage], item: tuple[TrainingCase, Shape, int]
) -> CalibrationFit:
    case, shape, fold = item
    with about(f"case {case.id}"):
        labelled, truth = case.labelled(shape, stages[-1].step), FitState(shape)
        scenes = tuple(make_scene(labelled.image, shape, stages[n].step) for n in (0, -1))
        fitting = Fitting(labelled.image, truth, (truth, truth), scenes)
        fit = fitting.finished(stages, labelled.mask, labelled.image.grid)
        # The stages have seen this case, so their scores would flatter it.
        features = quality.features(replace(fit, score=flat_scores))
        return CalibrationFit(
            guard.checked_state(quality, features), fold, 1.0, np.zeros(len(shape.points))
        )


@dataclass(frozen=True, eq=False)
class _CalibrationFitter:
    recipe: Recipe
    models: Sequence[OutOfFoldModel]
    random_state: int

    def __call__(self, item: tuple[TrainingCase, Shape, int, list[int]]) -> list[CalibrationFit]:
        case, shape, fold, errors = item
        with about(f"case {case.id}"):
            plain, fits = case.labelled(shape, self.models[fold].stages[-1].step), []
            boundary = cache(_boundary)
            for number, error in enumerate(errors):
                rng = random_stream(self.random_state, "calibration fit", case.id, number)
                # A case that comes round again is varied, unless it stands for the usual fit.
                is_varied = number >= 2 and error != 1
                varied = augmented(plain, self.recipe.transforms, rng) if is_varied else plain
                fits.append(self._fit(varied, boundary(varied), fold, error, rng))
            return fits

    def _fit(
        self, case: LabelledScan, boundary: Shape, fold: int, error: int, rng: np.random.Generator
    ) -> CalibrationFit:
        model, quality, grid = self.models[fold], self.recipe.quality, case.image.grid
        if error < 0:
            case = replace(case, image=Volume(-case.image.array.astype(np.float32), grid))
        fitting = model.fit(case, rng, error=abs(error))
        probability = fitting.state.probability if self.recipe.mask == "probability" else None
        mask = make_mask(fitting.state.shape, probability, grid, Constraints())
        features = quality.features(fitting.finished(model.stages, mask, grid))
        return CalibrationFit(
            guard.checked_state(quality, features),
            fold,
            dice(mask, case.mask),
            boundary.distance_to(fitting.state.shape.points),
            provoked=error != 1,
        )


def flat_scores(shape: Shape, reach: int) -> Array:
    return np.zeros((len(shape.points), 2 * reach + 1))


def _boundary(case: LabelledScan) -> Shape:
    """An open shape's label has caps that are no wall, so its landmarks stand for it."""
    return isosurface(smooth_field(case.mask)) if case.shape.topology.closed else case.shape

"""Showing the quality estimator what the labels, good fits and bad fits look like."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

import numpy as np

from asmfw.arrays import Arrays
from asmfw.errors import about
from asmfw.fingerprint import random_stream
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.meshing.isosurface import isosurface, smooth_field
from asmfw.geometry.overlap import dice
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.cases import TrainingCase
from asmfw.model.contents import OUT_OF_FOLD_DICE
from asmfw.model.fitting import Fitting, TrainedStage, crop_round, make_scene, starts
from asmfw.model.masking import make_mask
from asmfw.plugin import guard
from asmfw.plugin.interfaces import Initializer, QualityEstimator
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.values import CalibrationFit, Fit, FitState, LabelledScan, flat_scores
from asmfw.training.alterations import ALTERATIONS, altered
from asmfw.training.learning import Trainer
from asmfw.training.out_of_fold import OutOfFoldModel, augmented

SUSPECTS = "suspect_labels"
_SEED = "seed"
_SEED_ERRORS = (3, 16)  # The range of a spoilt seed's miss, in multiples of the usual one.
# Most real fits succeed, so most of these are spoilt.
_KINDS = [kind for n, it in enumerate(ALTERATIONS) for kind in (it, "" if n % 2 else _SEED)]


def calibrate(
    trainer: Trainer, stages: Sequence[TrainedStage], initializers: Sequence[Arrays]
) -> Arrays:
    recipe, run, rows = trainer.recipe, trainer.run, range(len(trainer.cases))
    labels, fits = labels_as_fits(trainer, stages), []
    if recipe.calibration_fits:
        further = max(recipe.calibration_fits - len(rows), recipe.calibration_fits * 2 // 3)
        kinds = dealt(_KINDS, rows, further, trainer.random_state)
        pairs = zip(recipe.initializers, initializers, strict=True)
        unprompted = [it for it in pairs if it[0].can("trained") and it[0].accepts(Prompt())]
        fitter = _CalibrationFitter(recipe, trainer.out_of_fold, unprompted, trainer.random_state)
        items = [(trainer.cases[n], trainer.shapes[n], labels[n], kinds[n]) for n in rows]
        by_case = run.map("calibrating")(fitter, items)
        labels = [replace(it, dice=own[0].dice) for it, own in zip(labels, by_case, strict=True)]
        fits = [fit for own in by_case for fit in own]
    natural = [it.dice for it in labels] if fits else []
    return calibration_of(recipe.quality, labels, fits, natural)


def calibration_of(
    quality: QualityEstimator,
    labels: Sequence[CalibrationFit],
    fits: Sequence[CalibrationFit],
    out_of_fold_dice: Sequence[float],
) -> Arrays:
    """The estimator's state, the Dice to expect, and why each label looks wrong, as lines."""
    suspects = np.frombuffer("\n".join(quality.audit(labels)).encode(), np.uint8)
    own = {OUT_OF_FOLD_DICE: np.array(out_of_fold_dice, float), SUSPECTS: suspects}
    return {**guard.checked_state(quality, quality.fit(labels, fits)), **own}


def dealt(
    kinds: Sequence[str], rows: Sequence[int], count: int, random_state: int
) -> dict[int, list[str]]:
    """For each row an unspoilt fit, and then its share of `count` more of the `kinds`."""
    rng, hands = random_stream(random_state, "calibration order"), {row: [""] for row in rows}
    order = (row for _ in range(count) for row in rng.permutation(rows).tolist())
    for _, row, kind in zip(range(count), order, cycle(kinds), strict=False):
        hands[row].append(kind)
    return hands


def beside_truth(
    quality: QualityEstimator, fit: Fit, truth: Volume, label: CalibrationFit, kind: str
) -> CalibrationFit:
    """`label` is the same case's, and gives the fold and the subject."""
    return replace(
        label,
        features=guard.checked_state(quality, quality.features(fit)),
        dice=dice(fit.mask, truth),
        provoked=kind,
        volume_ratio=truth.millilitres / max(fit.mask.millilitres, 1e-9),
    )


def labels_as_fits(trainer: Trainer, stages: Sequence[TrainedStage]) -> list[CalibrationFit]:
    numbers = (it.tolist() for it in (trainer.folds, trainer.subjects))
    cases = list(zip(trainer.cases, trainer.shapes, *numbers, strict=True))
    describe = partial(_as_a_fit, trainer.recipe.quality, stages)
    return trainer.run.map("describing labels")(describe, cases)


def _as_a_fit(
    quality: QualityEstimator,
    stages: Sequence[TrainedStage],
    item: tuple[TrainingCase, Shape, int, int],
) -> CalibrationFit:
    case, shape, fold, subject = item
    with about(f"case {case.id}"):
        labelled, truth = case.labelled(shape, stages[-1].step), FitState(shape)
        scenes = tuple(make_scene(labelled.image, shape, stages[n].step) for n in (0, -1))
        fitting = Fitting(labelled.image, truth, (truth, truth), scenes)
        fit = fitting.finished(stages, labelled.mask, labelled.image.grid)
        # The stages have seen this case, so their scores would flatter it.
        features = guard.checked_state(quality, quality.features(replace(fit, score=flat_scores)))
        return CalibrationFit(features, fold, 1.0, np.zeros(len(shape.points)), subject=subject)


@dataclass(frozen=True, eq=False)
class _CalibrationFitter:
    recipe: Recipe
    models: Sequence[OutOfFoldModel]
    unprompted: Sequence[tuple[Initializer, Arrays]]
    """Those that find the structure by themselves. They give each case's first start."""
    random_state: int

    def __call__(
        self, item: tuple[TrainingCase, Shape, CalibrationFit, list[str]]
    ) -> list[CalibrationFit]:
        case, shape, label, kinds = item
        model, quality, fits = self.models[label.fold], self.recipe.quality, []
        with about(f"case {case.id}"):
            plain = case.labelled(shape, model.stages[-1].step)
            boundary = _boundary(plain)
            for number, kind in enumerate(kinds):
                rng = random_stream(self.random_state, "calibration fit", case.id, number)
                varied, error = self._spoilt(plain, kind, rng)
                fitting = None if number else self._unprompted(case, model)
                fitting = fitting or model.fit(varied, rng, error=error)
                state, grid = fitting.state, fitting.crop.grid
                probability = state.probability if self.recipe.mask == "probability" else None
                mask = make_mask(state.shape, probability, grid, Constraints())
                fit = fitting.finished(model.stages, mask, grid)
                misses = (varied.shape if kind else boundary).distance_to(state.shape.points)
                fits.append(
                    replace(beside_truth(quality, fit, varied.mask, label, kind), misses=misses)
                )
        return fits

    def _spoilt(
        self, case: LabelledScan, kind: str, rng: np.random.Generator
    ) -> tuple[LabelledScan, float]:
        """With how many times the usual error its seed is to have."""
        if kind in ALTERATIONS:
            image, (mask,), motion = altered(kind, case.image, [case.mask], rng)
            return LabelledScan(image, case.shape, mask).transformed(motion), 1
        if kind == _SEED:
            return augmented(case, self.recipe.transforms, rng), rng.uniform(*_SEED_ERRORS)
        return case, 1

    def _unprompted(self, case: TrainingCase, model: OutOfFoldModel) -> Fitting | None:
        if not self.unprompted:
            return None
        scan = case.scan()
        start = next(starts(self.unprompted, scan, model.model, Prompt()), None)
        if start is None or start.frame is not None:
            return None
        fitting = Fitting(crop_round(scan, start.shape.points), start)
        return fitting.through(model.stages, Constraints())


def _boundary(case: LabelledScan) -> Shape:
    """An open shape's label has caps that are no wall, so its landmarks stand for it."""
    return isosurface(smooth_field(case.mask)) if case.shape.topology.closed else case.shape

"""Learning, from the training cohort's own held-out fits, what the signs say about quality."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.errors import about
from asmfw.evaluation.metrics import dice
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.isosurface import isosurface, smooth_field
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.cases import TrainingCase
from asmfw.model.fitting import make_scene
from asmfw.model.learning import Trainer
from asmfw.model.masking import make_mask
from asmfw.model.rehearsal import Subject, Understudy
from asmfw.model.signs import pattern, read_signs, surroundings
from asmfw.pipeline.fingerprint import random_stream

# Most real fits succeed, so failures are provoked: seeds are missed by these multiples of the
# usual error, and a negative one also turns the greys over, as another modality might.
_TRIALS = (1, 5, 1, 12, 1, 8, 1, -1, 3, 16)


def calibrate(trainer: Trainer, step: float) -> Arrays:
    """`step` is the last stage's."""
    cases = list(zip(trainer.cases, trainer.shapes, strict=True))
    greys = trainer.mapper("noting grey values")(partial(_surroundings, step), cases)
    patterns = np.array([pattern(it) for it in greys])
    calibration = {
        "pattern": patterns.mean(axis=0),
        "greys": np.array([grey_levels(it) for it in greys]),
    }
    if not trainer.recipe.rehearsals:
        return calibration
    typical = [
        patterns[trainer.folds != fold].mean(axis=0) for fold in range(len(trainer.understudies))
    ]
    rehearse = _Rehearsal(trainer.understudies, typical, trainer.recipe.mask, trainer.random_state)
    order = random_stream(trainer.random_state, "rehearsals").permutation(len(cases))
    rows = [order[n // 2 % len(order)] for n in range(trainer.recipe.rehearsals)]
    items: list[Any] = [
        (*cases[row], trainer.folds[row], n, n >= 2 * len(order)) for n, row in enumerate(rows)
    ]
    trials = trainer.mapper("calibrating")(rehearse, items)
    return calibration | _quality_model(trials) | _uncertainty_model(trials)


def grey_levels(greys: Array) -> Array:
    """The interior's typical grey, and the spread of the greys round the boundary."""
    return np.array([np.median(greys[:, :3]), np.ptp(np.percentile(greys, [10, 90]))])


def _surroundings(step: float, item: tuple[TrainingCase, Shape]) -> Array:
    subject = Subject.read(*item, step)
    return surroundings(make_scene(subject.crop, subject.shape, step).image, subject.shape)


@dataclass(frozen=True, eq=False)
class _Rehearsal:
    understudies: Sequence[Understudy]
    typical: Sequence[Array]
    mask: str
    random_state: int

    def __call__(self, item: tuple[TrainingCase, Shape, int, int, bool]) -> dict[str, Any]:
        case, shape, fold, number, repeated = item
        understudy, error = self.understudies[fold], _TRIALS[number % len(_TRIALS)]
        rng, last = random_stream(self.random_state, "rehearsal", number), understudy.stages[-1]
        with about(f"case {case.id}"):
            subject = Subject.read(case, shape, last.step)
            subject = subject.augmented(rng) if repeated and error != 1 else subject
            if error < 0:
                inverted = Volume(-subject.crop.array.astype(np.float32), subject.crop.grid)
                subject = replace(subject, crop=inverted)
            fit = understudy.rehearse(subject, rng, error=abs(error))
            signs = read_signs(fit, last, understudy.model, self.typical[fold])
        probability = fit.state.probability if self.mask == "probability" else None
        mask = make_mask(fit.state.shape, probability, subject.crop.grid, Constraints())
        # A tube's label has caps that are no wall, so its landmarks stand for it.
        truth = (
            isosurface(smooth_field(subject.mask))
            if shape.topology.kind == "surface"
            else subject.shape
        )
        return {
            "usual": error == 1,
            "dice": dice(mask, subject.mask),
            "signs": signs.overall,
            "doubt": signs.doubt,
            "misses": truth.distance_to(fit.state.shape.points),
        }


def _quality_model(trials: list[dict[str, Any]]) -> dict[str, Array]:
    """log(1 - Dice) as a sum of signs. Weights are not negative, so it extrapolates safely."""
    from scipy.optimize import nnls

    signs, overlap, usual = (
        np.array([it[key] for it in trials]) for key in ("signs", "dice", "usual")
    )
    # Below a half, how badly a fit failed is of no interest, and would only blur the rest.
    loss = np.log(np.clip(1 - overlap, 0.005, 0.6))
    centre, scale = signs.mean(axis=0), signs.std(axis=0) + 1e-9
    design = np.vstack([(signs - centre) / scale, np.sqrt(0.05 * len(signs)) * np.eye(len(scale))])
    weights = nnls(design, np.r_[loss - loss.mean(), np.zeros(len(scale))])[0] / scale
    good = signs[overlap >= np.percentile(overlap[usual], 15)]
    return {
        "usual_signs": np.array([good.mean(axis=0), good.std(axis=0) + 0.2 * scale]),
        "quality": np.r_[loss.mean() - centre @ weights, weights],
        "usual_dice": np.array(np.median(overlap[usual])),
    }


def predicted_dice(calibration: Arrays, signs: Array) -> float:
    """A sign far beyond any good fit's counts against it, even if no rehearsal failed that way."""
    usual, spread = calibration["usual_signs"]
    strange = np.maximum((signs - usual) / spread - 3, 0).sum()
    return 1 - float(np.exp(min(calibration["quality"] @ np.r_[1, signs] + 0.25 * strange, 0)))


def _uncertainty_model(trials: list[dict[str, Any]]) -> dict[str, Array]:
    """A landmark's miss, from its usual miss, its own doubt and the whole fit's."""
    from scipy.optimize import nnls

    # Failed fits are for the predicted Dice to catch: their misses would swamp the others'.
    floor = np.percentile([it["dice"] for it in trials if it["usual"]], 25)
    near = [it for it in trials if it["dice"] >= floor]
    misses, doubt = (np.array([it[key] for it in near]) for key in ("misses", "doubt"))
    usual = np.median(misses, axis=0)
    design = np.concatenate([uncertainty_terms(usual, it) for it in doubt])
    return {"usual_misses": usual, "uncertainty": nnls(design, misses.ravel())[0]}


def uncertainty_terms(usual_misses: Array, doubt: Array) -> Array:
    return np.column_stack([usual_misses, doubt, doubt**2, np.full(len(doubt), doubt.mean() ** 2)])

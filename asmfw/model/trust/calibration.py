"""Rehearsing on the training cohort, to learn what a good fit and a bad one look like."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from asmfw.arrays import Arrays
from asmfw.errors import about
from asmfw.fingerprint import random_stream
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.meshing.isosurface import isosurface, smooth_field
from asmfw.geometry.overlap import dice
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import TrainedStage, make_scene
from asmfw.model.masking import make_mask
from asmfw.model.trust.prediction import Trial, learn_dice, learn_misses
from asmfw.model.trust.signs import read_signs
from asmfw.model.trust.surroundings import Surroundings, learn_look
from asmfw.training.cases import TrainingCase
from asmfw.training.learning import Trainer
from asmfw.training.rehearsal import Subject, Understudy

# Most real fits succeed, so failures are provoked: seeds are missed by these multiples of the
# usual error, and a negative one also turns the greys over, as another modality might.
_ERRORS = ((1, 5), (1, 12), (1, 8), (1, -1), (3, 16))


def calibrate(trainer: Trainer, stages: Sequence[TrainedStage]) -> Arrays:
    cases = list(zip(trainer.cases, trainer.shapes, strict=True))
    note = partial(_surroundings, stages[0].step, stages[-1].step)
    seen = trainer.mapper("noting grey values")(note, cases)
    if not trainer.recipe.rehearsals:
        return learn_look(seen)
    looks = [
        learn_look([it for it, own in zip(seen, trainer.folds, strict=True) if own != fold])
        for fold in range(len(trainer.understudies))
    ]
    # Each case in turn gets a pair of errors, and on its next turn the next pair.
    order = random_stream(trainer.random_state, "rehearsals").permutation(len(cases))
    errors: dict[int, list[int]] = defaultdict(list)
    for number in range(trainer.recipe.rehearsals):
        turn, place = divmod(number // 2, len(order))
        errors[order[place]].append(_ERRORS[(place + turn) % len(_ERRORS)][number % 2])
    rehearse = _Rehearsals(trainer.understudies, looks, trainer.recipe.mask, trainer.random_state)
    items = [(*cases[row], int(trainer.folds[row]), its) for row, its in errors.items()]
    trials = [trial for some in trainer.mapper("calibrating")(rehearse, items) for trial in some]
    return {**learn_look(seen), **learn_dice(trials), **learn_misses(trials)}


def _surroundings(first: float, last: float, item: tuple[TrainingCase, Shape]) -> Surroundings:
    subject = Subject.read(*item, last)
    coarse, fine = (make_scene(subject.crop, subject.shape, step).image for step in (first, last))
    return Surroundings.of(subject.shape, fine=fine, coarse=coarse)


@dataclass(frozen=True, eq=False)
class _Rehearsals:
    understudies: Sequence[Understudy]
    looks: Sequence[Arrays]
    mask: str
    random_state: int

    def __call__(self, item: tuple[TrainingCase, Shape, int, list[int]]) -> list[Trial]:
        case, shape, fold, errors = item
        with about(f"case {case.id}"):
            subject = Subject.read(case, shape, self.understudies[fold].stages[-1].step)
            # A tube's label has caps that are no wall, so its landmarks stand for it.
            if shape.topology.kind == "surface":
                subject = replace(subject, wall=isosurface(smooth_field(subject.mask)))
            trials = []
            for number, error in enumerate(errors):
                rng = random_stream(self.random_state, "rehearsal", case.id, number)
                # A case that comes round again is varied, unless it stands for the usual fit.
                varied = subject.augmented(rng) if number >= 2 and error != 1 else subject
                trials.append(self._trial(varied, fold, error, rng))
            return trials

    def _trial(self, subject: Subject, fold: int, error: int, rng: np.random.Generator) -> Trial:
        understudy = self.understudies[fold]
        if error < 0:
            inverted = Volume(-subject.crop.array.astype(np.float32), subject.crop.grid)
            subject = replace(subject, crop=inverted)
        fit = understudy.rehearse(subject, rng, error=abs(error))
        probability = fit.state.probability if self.mask == "probability" else None
        mask = make_mask(fit.state.shape, probability, subject.crop.grid, Constraints())
        return Trial(
            usual=error == 1,
            dice=dice(mask, subject.mask),
            misses=(subject.wall or subject.shape).distance_to(fit.state.shape.points),
            signs=read_signs(fit, understudy.stages[-1], understudy.model, self.looks[fold]),
        )

"""Learning the stages, in order, from cases whose landmarks are known."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from asmfw.arrays import Array, Arrays, group, joined
from asmfw.errors import about
from asmfw.fingerprint import fingerprint, random_stream
from asmfw.geometry.alignment import align
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.model.cases import TrainingCase
from asmfw.model.fitting import TrainedStage, make_scene
from asmfw.parallel.run import Run
from asmfw.plugin import guard
from asmfw.plugin.interfaces import Initializer, ShapeModel, Transform
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.stage import Stage
from asmfw.plugin.values import Example, LabelledScan
from asmfw.training.folds import fold_numbers, subject_numbers
from asmfw.training.out_of_fold import OutOfFoldModel, augmented

_FEW_SUBJECTS = 12
_MOST_SCANS = 120  # That an initializer learns from: whole scans give large samples.


def fit_shape_model(plugin: ShapeModel | None, shapes: Sequence[Shape]) -> LinearModel:
    aligned = align(shapes)[0]
    if plugin is None:
        return LinearModel.from_shapes(aligned)
    return guard.checked_model(plugin, plugin.fit(aligned), len(shapes[0].points))


@dataclass(frozen=True, eq=False)
class Sampler:
    """The per-case half of training a stage."""

    stage: Stage
    step: float
    finest_step: float
    random_state: int
    share: float
    transforms: Sequence[Transform] | None
    earlier: Sequence[OutOfFoldModel]

    def __call__(self, item: tuple[TrainingCase, Shape, int, range]) -> list[Arrays]:
        case, shape, fold, copies = item
        with about(f"case {case.id}"):
            labelled = case.labelled(shape, self.finest_step)
            return [self._sample(labelled, case.id, fold, copy) for copy in copies]

    def _sample(self, case: LabelledScan, case_id: str, fold: int, copy: int) -> Arrays:
        number = len(self.earlier[0].stages) if self.earlier else 0
        rng = random_stream(self.random_state, case_id, copy, number)
        case = augmented(case, self.transforms, rng) if copy else case
        start, probability = None, None
        if self.earlier:
            state = self.earlier[fold].fit(case, rng).state
            start, probability = state.shape, state.probability
        scene = make_scene(case.image, start or case.shape, self.step, probability)
        example = Example(scene, case.shape, case.mask, start, self.share)
        return guard.checked_state(self.stage.learner, self.stage.sample(example, rng))


class Trainer:
    """Trains a recipe's stages, and out-of-fold models where their fits are needed."""

    def __init__(
        self,
        recipe: Recipe,
        cases: Sequence[TrainingCase],
        shapes: Sequence[Shape],
        run: Run,
        random_state: int,
        key: Any,
    ) -> None:
        """`key` changes whenever a file of the cases does."""
        self.recipe, self.cases, self.shapes = recipe, list(cases), shapes
        self.run, self.random_state = run, random_state
        self.out_of_fold: list[OutOfFoldModel] = []
        self._key = fingerprint([key, recipe, [it.points for it in shapes], random_state])
        self._models: dict[tuple[str, int | None], LinearModel] = {}

    @cached_property
    def subjects(self) -> Array:
        """With one subject, cases are all there is to hold out."""
        subjects = subject_numbers([case.case for case in self.cases])
        return subjects if subjects.any() else np.arange(len(self.cases))

    @cached_property
    def folds(self) -> Array:
        subjects = self.subjects
        # Half of a few subjects would train models far worse than the real one.
        count = 2 if subjects.max() + 1 >= _FEW_SUBJECTS else 4
        return fold_numbers(subjects, count, random_stream(self.random_state, "out-of-fold"))

    def resumed(self, what: str, compute: Callable[[], Arrays]) -> Arrays:
        return self.run.resumed(fingerprint([self._key, what]), compute)

    def shape_model(self, plugin: ShapeModel | None, without: int | None = None) -> LinearModel:
        if (key := (repr(plugin), without)) not in self._models:
            kept = [self.shapes[row] for row in np.flatnonzero(self.folds != without).tolist()]
            self._models[key] = fit_shape_model(plugin, kept)
        return self._models[key]

    def initializer(self, plugin: Initializer) -> Arrays:
        def learn() -> Arrays:
            radius = self.shape_model(self.recipe.stages[0].shape).mean.radius
            samples = self._scan_samples(plugin, radius)
            fit = partial(_fit, plugin, plugin, self.random_state)
            return self.run.map(f"training {plugin.name}")(fit, [samples])[0]

        return self.resumed(repr(plugin), learn) if plugin.can("trained") else {}

    def stages(self, voxels: Array) -> tuple[TrainedStage, ...]:
        """`voxels` (cases,) is each scan's finest spacing."""
        recipe, first = self.recipe, self.recipe.stages[0].shape
        radius, voxel = self.shape_model(first).mean.radius, float(np.median(voxels))
        steps = [stage.step(voxel=voxel, radius=radius) for stage in recipe.stages]
        self._coarsen(voxels, min(steps))

        wanting = [n for n, stage in enumerate(recipe.stages) if stage.can("out-of-fold")]
        needed = len(steps) if recipe.calibration_fits else max(wanting, default=-1)
        if needed >= 0:
            models = [self.shape_model(first, fold) for fold in range(self.folds.max() + 1)]
            self.out_of_fold = [OutOfFoldModel(recipe.initializers, model) for model in models]
        return tuple(
            self._stage(stage, steps, number, by_folds=number < needed)
            for number, stage in enumerate(recipe.stages)
        )

    def _stage(
        self, stage: Stage, steps: list[float], number: int, *, by_folds: bool
    ) -> TrainedStage:
        name, step = f"stage {number + 1} of {len(steps)}", steps[number]
        left_out = [None, *range(self.folds.max() + 1)] if by_folds else [None]

        def learn() -> Arrays:
            samples = self._samples(stage, steps, number)
            sets = [
                [sample for row in np.flatnonzero(self.folds != fold) for sample in samples[row]]
                for fold in left_out
            ]
            fit = partial(_fit, stage, stage.learner, self.random_state)
            states = self.run.map(f"training {name}")(fit, sets)
            return joined({f"set{n}": state for n, state in enumerate(states)})

        states = self.resumed(name, learn)
        whole, *partial_stages = (
            TrainedStage(stage, step, self.shape_model(stage.shape, fold), group(states, f"set{n}"))
            for n, fold in enumerate(left_out)
        )
        for fold, trained in enumerate(partial_stages):
            model = self.out_of_fold[fold]
            self.out_of_fold[fold] = replace(model, stages=(*model.stages, trained))
        return whole

    def _coarsen(self, voxels: Array, step: float) -> None:
        rows = np.flatnonzero(2 * voxels < step)
        coarsen = partial(_coarsened, step, len(self.cases))
        cropped = self.run.map("cropping")(coarsen, [self.cases[row] for row in rows])
        for row, case in zip(rows, cropped, strict=True):
            self.cases[row] = case

    def _samples(
        self, stage: Stage, steps: list[float], number: int, effort: float = 1.0
    ) -> list[list[Arrays]]:
        """For each case, of its copies. `effort` is the share of the stage's wants to meet."""
        copies = range(max(math.ceil(effort * stage.wanted_examples() / len(self.cases)), 1))
        share, transforms = effort / (len(copies) * len(self.cases)), self.recipe.transforms
        earlier = tuple(self.out_of_fold) if stage.can("out-of-fold") else ()
        sampler = Sampler(
            stage, steps[number], min(steps), self.random_state, share, transforms, earlier
        )
        items = [(*it, copies) for it in zip(self.cases, self.shapes, self.folds, strict=True)]
        return self.run.map(f"sampling stage {number + 1} of {len(steps)}")(sampler, items)

    def _scan_samples(self, plugin: Initializer, radius: float) -> list[Arrays]:
        sample = partial(_sample_scan, plugin, radius, self.random_state)
        order = random_stream(self.random_state, plugin.name).permutation(len(self.cases))
        rows = np.sort(order[:_MOST_SCANS])
        items = [(self.cases[row].without_crop(), self.shapes[row]) for row in rows]
        return self.run.map(f"sampling for {plugin.name}")(sample, items)


def _coarsened(step: float, cases: int, case: TrainingCase) -> TrainingCase:
    return case.coarsened(step).keeping(cases)


def _fit(
    plugin: Stage | Initializer, owner: Any, random_state: int, samples: list[Arrays]
) -> Arrays:
    return guard.checked_state(owner, plugin.fit(samples, random_stream(random_state, owner.name)))


def _sample_scan(
    plugin: Initializer, radius: float, random_state: int, item: tuple[TrainingCase, Shape]
) -> Arrays:
    case, shape = item
    with about(f"case {case.id}"):
        rng = random_stream(random_state, case.id, plugin.name)
        return guard.checked_state(plugin, plugin.sample(case.scan(), shape, radius, rng))

"""Learning the stages, in order, from cases whose landmarks are known."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.errors import about
from asmfw.fingerprint import random_stream
from asmfw.geometry.alignment import align
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.model.fitting import TrainedStage, make_scene
from asmfw.parallel.run import Map
from asmfw.plugin import guard
from asmfw.plugin.interfaces import AppearanceModel, Initializer, ShapeModel
from asmfw.plugin.recipe import Recipe, Stage
from asmfw.plugin.values import Example
from asmfw.training.cases import TrainingCase
from asmfw.training.folds import fold_numbers, subject_numbers
from asmfw.training.rehearsal import Subject, Understudy

Mapper: TypeAlias = Callable[[str], Map]
"""Gives a map that reports its progress under a task's name."""

_FEW_SUBJECTS = 12
_MOST_SCANS = 120  # That an initializer learns from: whole scans give large samples.


def fit_shape_model(plugin: ShapeModel, shapes: Sequence[Shape]) -> LinearModel:
    return guard.checked_model(plugin, plugin.fit(align(shapes)[0]), len(shapes[0].points))


@dataclass(frozen=True, eq=False)
class Sampler:
    """The per-case half of training a stage."""

    appearance: AppearanceModel
    step: float
    finest_step: float
    random_state: int
    share: float = 1.0
    understudies: Sequence[Understudy] = ()

    def __call__(self, item: tuple[TrainingCase, Shape, int, range]) -> list[Arrays]:
        case, shape, fold, copies = item
        with about(f"case {case.id}"):
            subject = Subject.read(case, shape, self.finest_step)
            return [self._sample(subject, case.id, fold, copy) for copy in copies]

    def _sample(self, subject: Subject, case_id: str, fold: int, copy: int) -> Arrays:
        earlier = len(self.understudies[0].stages) if self.understudies else 0
        rng = random_stream(self.random_state, case_id, copy, earlier)
        subject = subject.augmented(rng) if copy else subject
        start, probability = None, None
        if self.understudies:
            state = self.understudies[fold].rehearse(subject, rng).state
            start, probability = state.shape, state.probability
        scene = make_scene(subject.crop, start or subject.shape, self.step, probability)
        example = Example(scene, subject.shape, subject.mask, start, self.share)
        return guard.checked_state(self.appearance, self.appearance.sample(example, rng))


class Trainer:
    """Trains a recipe's stages. Where held-out fits are needed, it trains understudies too."""

    def __init__(
        self,
        recipe: Recipe,
        cases: Sequence[TrainingCase],
        shapes: Sequence[Shape],
        mapper: Mapper,
        random_state: int,
    ) -> None:
        self.recipe, self.cases, self.shapes = recipe, cases, shapes
        self.mapper, self.random_state = mapper, random_state
        self.understudies: list[Understudy] = []
        self._models: dict[tuple[str, int | None], LinearModel] = {}

    @cached_property
    def folds(self) -> Array:
        subjects = subject_numbers([case.case for case in self.cases])
        if subjects.max() == 0:  # With one subject, cases are all there is to hold out.
            subjects = np.arange(len(self.cases))
        # Half of a few subjects would train understudies far worse than the real stages.
        count = 2 if subjects.max() + 1 >= _FEW_SUBJECTS else 4
        return fold_numbers(subjects, count, random_stream(self.random_state, "understudies"))

    def shape_model(self, plugin: ShapeModel, without: int | None = None) -> LinearModel:
        if (key := (repr(plugin), without)) not in self._models:
            kept = [self.shapes[row] for row in np.flatnonzero(self.folds != without).tolist()]
            self._models[key] = fit_shape_model(plugin, kept)
        return self._models[key]

    def initializer(self, plugin: Initializer) -> Arrays:
        if "trained" not in plugin.capabilities:
            return {}
        radius = self.shape_model(self.recipe.stages[0].shape).mean.radius
        sample = partial(_sample_scan, plugin, radius, self.random_state)
        rows = np.sort(
            random_stream(self.random_state, plugin.name).permutation(len(self.cases))[:_MOST_SCANS]
        )
        items = [(self.cases[row], self.shapes[row]) for row in rows]
        samples = self.mapper(f"sampling for {plugin.name}")(sample, items)
        fit = partial(_fit, plugin, self.random_state)
        return self.mapper(f"training {plugin.name}")(fit, [samples])[0]

    def stages(self, voxel: float) -> tuple[TrainedStage, ...]:
        recipe, first = self.recipe, self.recipe.stages[0].shape
        radius = self.shape_model(first).mean.radius
        steps = [stage.step(voxel=voxel, radius=radius) for stage in recipe.stages]
        cascades = [
            n for n, it in enumerate(recipe.stages) if "cascade" in it.appearance.capabilities
        ]
        last_rehearsed = len(steps) if recipe.rehearsals else max(cascades, default=-1)
        if last_rehearsed >= 0:
            models = [self.shape_model(first, fold) for fold in range(self.folds.max() + 1)]
            self.understudies = [Understudy(recipe.initializers, model) for model in models]
        return tuple(
            self._stage(stage, steps, number, understudied=number < last_rehearsed)
            for number, stage in enumerate(recipe.stages)
        )

    def _stage(
        self, stage: Stage, steps: list[float], number: int, *, understudied: bool
    ) -> TrainedStage:
        name, step = f"stage {number + 1} of {len(steps)}", steps[number]
        cascade = "cascade" in stage.appearance.capabilities
        copies = range(max(math.ceil(stage.appearance.wanted_examples() / len(self.cases)), 1))
        share = 1 / (len(copies) * len(self.cases))
        understudies = tuple(self.understudies) if cascade else ()
        sampler = Sampler(
            stage.appearance, step, min(steps), self.random_state, share, understudies
        )
        items = [(*it, copies) for it in zip(self.cases, self.shapes, self.folds, strict=True)]
        samples = self.mapper(f"sampling {name}")(sampler, items)

        left_out = [None, *range(self.folds.max() + 1)] if understudied else [None]
        sets = [
            [sample for row in np.flatnonzero(self.folds != fold) for sample in samples[row]]
            for fold in left_out
        ]
        states = self.mapper(f"training {name}")(
            partial(_fit, stage.appearance, self.random_state), sets
        )
        whole, *partial_stages = (
            TrainedStage(stage, step, self.shape_model(stage.shape, fold), state)
            for fold, state in zip(left_out, states, strict=True)
        )
        for fold, trained in enumerate(partial_stages):
            understudy = self.understudies[fold]
            self.understudies[fold] = replace(understudy, stages=(*understudy.stages, trained))
        return whole


def _fit(plugin: AppearanceModel | Initializer, random_state: int, samples: list[Arrays]) -> Arrays:
    return guard.checked_state(
        plugin, plugin.fit(samples, random_stream(random_state, plugin.name))
    )


def _sample_scan(
    plugin: Initializer, radius: float, random_state: int, item: tuple[TrainingCase, Shape]
) -> Arrays:
    case, shape = item
    with about(f"case {case.id}"):
        rng = random_stream(random_state, case.id, plugin.name)
        return guard.checked_state(plugin, plugin.sample(case.scan(), shape, radius, rng))

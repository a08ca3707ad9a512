"""From a scan and a prompt, through every stage, to a fitted shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from asmfw.arrays import Array, Arrays, finite
from asmfw.errors import InputError
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import Grid
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.plugin import guard
from asmfw.plugin.interfaces import Initializer
from asmfw.plugin.stage import Stage
from asmfw.plugin.values import Fit, FitState, Scene

_SCENE_STEPS = 16  # How far round the shape a stage can see.


def crop_round(scan: Volume, points: Array) -> Volume:
    """All of the scan that a search near the points may need, in memory and finite."""
    width = float(np.median(np.ptp(points, axis=0)))
    margin = max(0.75 * width, 40 * float(scan.spacing.min()))
    crop = scan.crop(scan.grid.box(points, margin=margin))
    return Volume(finite(crop.array.copy(order="K")), crop.grid)


def make_scene(crop: Volume, shape: Shape, step: float, probability: Volume | None = None) -> Scene:
    near = crop.crop(crop.grid.box(shape.points, margin=_SCENE_STEPS * step))
    return Scene(near.coarsened(step), step, probability)


@dataclass(frozen=True, eq=False)
class TrainedStage:
    stage: Stage
    step: float
    model: LinearModel
    state: Arrays

    def apply(self, scene: Scene, start: FitState) -> FitState:
        stage, landmarks = self.stage, len(start.shape.points)
        end = guard.checked_fit(stage, stage.apply(self.state, scene, self.model, start), landmarks)
        if end.probability is not None and end.probability is not start.probability:
            guard.checked_probability(stage, end.probability)
        return replace(end, probability=end.probability or start.probability)


@dataclass(frozen=True, eq=False)
class Fitting:
    """A fit, as far as its stages have run. It keeps their work, so that the last can be redone."""

    crop: Volume
    start: FitState
    states: tuple[FitState, ...] = ()
    scenes: tuple[Scene, ...] = ()

    @property
    def state(self) -> FitState:
        return (self.start, *self.states)[-1]

    def through(self, stages: Sequence[TrainedStage], constraints: Constraints) -> "Fitting":
        """With further stages run."""
        fitting = self
        for stage in stages:
            start = replace(fitting.state, constraints=constraints, iterations=1)
            if fitting.scenes and fitting.scenes[-1].step == stage.step:
                scene = fitting.scenes[-1]
            else:
                scene = make_scene(self.crop, start.shape, stage.step, start.probability)
            end = stage.apply(scene, start)
            scenes = (*fitting.scenes, replace(scene, probability=end.probability))
            fitting = replace(fitting, states=(*fitting.states, end), scenes=scenes)
        return fitting

    def before_last(self) -> "Fitting":
        return replace(self, states=self.states[:-1], scenes=self.scenes[:-1])

    def finished(self, stages: Sequence[TrainedStage], mask: Volume, scan: Grid) -> Fit:
        """As a quality estimator sees it."""
        score = partial(stages[-1].stage.score, stages[-1].state, self.scenes[-1])
        fit = Fit(mask, scan, self.crop, self.states, self.scenes, stages[0].model, score)
        return replace(fit, grey_invariant=all(it.stage.can("grey-invariant") for it in stages))

    def transformed(self, affine: Array) -> "Fitting":
        """The same fit, moved by a 4 x 4 similarity."""

        def moved(state: FitState) -> FitState:
            probability = state.probability and state.probability.transformed(affine)
            return replace(state, shape=state.shape.transformed(affine), probability=probability)

        scale, states = float(np.linalg.norm(affine[:3, 0])), tuple(map(moved, self.states))
        scenes = tuple(
            Scene(scene.image.transformed(affine), scale * scene.step, state.probability)
            for scene, state in zip(self.scenes, states, strict=True)
        )
        return Fitting(self.crop.transformed(affine), moved(self.start), states, scenes)


def starts(
    initializers: Sequence[tuple[Initializer, Arrays]],
    scan: Volume,
    model: LinearModel,
    prompt: Prompt,
) -> Iterator[FitState]:
    """From the first initializer that accepts the prompt, best first. None, if it finds none."""
    for initializer, state in initializers:
        if initializer.accepts(prompt):
            if (first := initializer.start(state, scan, model, prompt)) is not None:
                yield guard.checked_fit(initializer, first, len(model.mean.points))
                for other in initializer.alternatives(state, scan, model, prompt):
                    yield guard.checked_fit(initializer, other, len(model.mean.points))
            return
    raise InputError(needs([initializer for initializer, _ in initializers]))


def needs(initializers: Sequence[Initializer]) -> str:
    wanted = " or ".join(initializer.needs for initializer in initializers)
    return f"this recipe needs {wanted or 'an initializer'}."

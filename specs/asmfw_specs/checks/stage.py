"""Checks for stages, besides those that they share with appearance models."""

from dataclasses import replace
from typing import Literal

import numpy as np

from asmfw.plugin.values import FitState, Scene
from asmfw_datasets.phantoms import Look, Phantom
from asmfw_specs.checks import corrections, misplaced, rms
from asmfw_specs.trials.fitting import StageTrial


def boundary_error(trial: StageTrial, *, look: Look = "plain") -> float:
    """The mean distance in mm to the true surface from the shape, if it was moved, or from the
    probability's edge, whichever is worse. The start's is 1.6."""
    if look != trial.look:
        trial = trial.of(trial.plugin, trial.phantoms, look)
    start = trial.task[1]
    moved = [it for it in trial.result.shapes if not np.array_equal(it.points, start.points)]
    return max(np.abs(trial.test.body.distance(it.points)).mean() for it in moved or [start])


def let_go(trial: StageTrial, *, kind: Literal["points", "contour"]) -> float | None:
    """The RMS distance in mm from constraints to the shape, if it moves that."""
    (scene, start), (constraints, places) = trial.task, corrections(trial.test, kind)
    end = trial.run(trial.state, scene, FitState(start, constraints=constraints)).shape
    return None if np.array_equal(end.points, start.points) else rms(end.distance_to(places))


def after_another(trial: StageTrial) -> float:
    """The share of points, 2 mm to either side of the boundary, that its shape or its probability
    puts on the wrong side, after a stage that left the true shape and a true probability."""

    def seen(scene: Scene, case: Phantom) -> Scene:
        return replace(scene, probability=case.label.padded(6).smoothed(1.0))

    state, truth, scene = trial.state, trial.test.shape, seen(trial.task[0], trial.test)
    if trial.can("out-of-fold"):
        pairs = zip(trial.lessons, trial.training, strict=True)
        lessons = [replace(it, scene=seen(it.scene, case)) for it, case in pairs]
        state = trial.fit([trial.sample(example, n) for n, example in enumerate(lessons)])
    end = trial.run(state, scene, FitState(truth, scene.probability))
    masks = end.probability, end.shape.mask(scene.image.grid)
    return max(misplaced(mask, truth, 2) for mask in masks if mask)

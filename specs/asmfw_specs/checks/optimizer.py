"""Checks for optimizers."""

from dataclasses import replace
from typing import Literal

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.grid import transform
from asmfw.geometry.shape import Shape
from asmfw.plugin.values import FitState
from asmfw_specs.checks import corrections, rms
from asmfw_specs.trials.base import stream
from asmfw_specs.trials.fitting import OptimizerTrial


def boundary_error(
    trial: OptimizerTrial, *, posterior: bool = False, misled: float = 0.0, blind: float = 0.0
) -> float:
    """The RMS distance in mm from the fit to the true surface. The start's is about 2.

    Of the landmarks, a share `misled` have a stronger false peak outside, and a share `blind`
    have only faint noise, which rises outwards.
    """
    problem, start = trial.task
    lots = stream().random(len(start.shape.points))

    def score(shape: Shape, reach: int) -> Array:
        scores = problem.score(shape, reach)
        scores[lots < misled, -1] = 0
        scores[lots > 1 - blind] = np.linspace(-6.1, -6, 2 * reach + 1)
        return scores

    fit = _fit(trial, start, score=score, posterior=posterior)
    return rms(trial.test.body.distance(fit.points))


def offset_scores(trial: OptimizerTrial) -> float:
    """How far, RMS in mm, the fit moves when each landmark's scores gain a constant of its own."""
    problem, start = trial.task
    offsets = stream().uniform(-1000, 1000, (len(start.shape.points), 1))
    fit = _fit(trial, start, score=lambda shape, reach: problem.score(shape, reach) + offsets)
    return rms(np.linalg.norm(fit.points - trial.result.shapes[0].points, axis=1))


def drift(trial: OptimizerTrial) -> float:
    """How far, RMS in mm, the surface leaves its start when all candidates are equally unlikely."""
    start = trial.task[1]

    def flat(shape: Shape, reach: int) -> Array:
        return np.full((len(shape.points), 2 * reach + 1), -800.0)

    fits = [_fit(trial, start, score=flat, posterior=posterior) for posterior in (False, True)]
    return max(rms(start.shape.distance_to(fit.points)) for fit in fits)


def let_go(trial: OptimizerTrial, *, kind: Literal["points", "contour"]) -> float:
    """The RMS distance in mm from constraints to the worst state. They are 2 mm off the truth."""
    (problem, start), (constraints, places) = trial.task, corrections(trial.test, kind)
    states = trial.states(replace(problem, constraints=constraints), start)
    return max(rms(state.shape.distance_to(places)) for state in states)


def lured_deviations(trial: OptimizerTrial) -> float:
    """The fit's largest coefficient, in deviations, when the truth is ten times less plausible."""
    problem, start = trial.task
    model = replace(problem.model, variances=problem.model.variances / 100)
    fit = _fit(trial, start, model=model)
    back = np.linalg.inv(fit.topology.pose(model.mean.points, fit.points))
    coefficients = model.project(transform(back, fit.points))
    return float(np.abs(coefficients / np.sqrt(model.variances)).max())


def _fit(trial: OptimizerTrial, start: FitState, **changes: object) -> Shape:
    return trial.states(replace(trial.task[0], **changes), start)[-1].shape

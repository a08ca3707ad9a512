"""Checks for shape models."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.shape import Shape
from asmfw.model.model import Model
from asmfw_specs.checks import difference, rms
from asmfw_specs.trials.base import stream
from asmfw_specs.trials.shapes import ShapeTrial


def stored(trial: ShapeTrial) -> float:
    """The largest difference in a fit after the linear model passes through a model file."""
    with tempfile.TemporaryDirectory() as folder:
        Model(trial.model).save(Path(folder) / "model")
        loaded = Model.load(Path(folder) / "model").shape_model
    before, after = (it.fit(trial.test.shape, limit=3.0) for it in (trial.model, loaded))
    return float(np.abs(before.points - after.points).max())


def reversed_cases(trial: ShapeTrial) -> float:
    """The largest difference when the same aligned shapes come in the opposite order."""
    backwards = replace(trial)
    backwards.lessons.reverse()
    return difference(trial.result, backwards.result)


def not_orthonormal(trial: ShapeTrial) -> float:
    """The largest difference between the basis' Gram matrix and the identity."""
    basis = trial.model.basis
    return float(np.abs(basis.T @ basis - np.eye(basis.shape[1])).max(initial=0))


def unsorted(trial: ShapeTrial) -> float:
    """Counts modes whose variance exceeds that of the mode before."""
    variances = trial.model.variances
    return int(np.sum(np.diff(variances) > 1e-9 * variances[:-1]))


def reprojected(trial: ShapeTrial) -> float:
    """How far, at most in mm, a second projection moves a projected shape."""
    model = trial.model
    once = model.instance(model.project(_wild(trial, 1.0), limit=3.0))
    twice = model.instance(model.project(once.points, limit=3.0))
    return float(np.abs(twice.points - once.points).max())


def projected_deviations(trial: ShapeTrial, *, limit: float) -> float:
    """The largest coefficient, in standard deviations, of a wild shape projected within `limit`."""
    model = trial.model
    projected = model.instance(model.project(_wild(trial, 50.0), limit=limit))
    coefficients = (projected.points - model.mean.points).ravel() @ model.basis
    return float(np.abs(coefficients / np.sqrt(model.variances)).max(initial=0))


def _wild(trial: ShapeTrial, size: float) -> Array:
    points = trial.model.mean.points
    return points + stream().normal(0, size, points.shape)


def unexplained(trial: ShapeTrial) -> float:
    """The share of the training shapes' variance that projection within 3 deviations loses."""
    model, points = trial.model, np.array([shape.points for shape in trial.lessons])
    projected = [model.instance(model.project(it, limit=3.0)).points for it in points]
    return (rms(points - projected) / rms(points - points.mean(axis=0))) ** 2


def out_of_plane(trial: ShapeTrial) -> float:
    """How far, at most in mm, one deviation of a mode lifts a landmark out of its ring's plane."""
    return float(np.abs(trial.model.modes[2::3]).max(initial=0))


def variance_ratio(trial: ShapeTrial) -> float:
    """The model's total variance over the training shapes'."""
    points = np.array([shape.points for shape in trial.lessons])
    return trial.model.variances.sum() / points.var(axis=0, ddof=1).sum()


def modes(trial: ShapeTrial, *, cases: int) -> float:
    """How many modes this many training shapes give."""
    return len(replace(trial, training=trial.training[:cases]).model.variances)


def unseen_error(trial: ShapeTrial) -> float:
    """The RMS landmark error in mm of fits, within 3 deviations, to four shapes not trained on."""
    unseen: list[Shape] = [trial.phantoms(n).shape for n in (0, 9, 10, 11)]
    errors = [trial.model.fit(it, limit=3.0).points - it.points for it in unseen]
    return rms(np.linalg.norm(errors, axis=-1))

"""Checks for initializers."""

from dataclasses import replace
from itertools import islice

import numpy as np

from asmfw.fingerprint import fingerprint
from asmfw.geometry.overlap import dice
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.tubes.outlines import distances_to_polygons
from asmfw.model.fitting import starts
from asmfw_datasets.phantoms import Look
from asmfw_specs.checks import as_stored, difference
from asmfw_specs.trials.base import stream
from asmfw_specs.trials.fitting import InitializerTrial


def overlap(trial: InitializerTrial) -> float:
    """The lowest Dice between the start and the truth, in three scans not trained on."""
    scores = []
    for case in (trial.phantoms(n, "wide") for n in (0, 7, 8)):
        (start,) = trial.apply(trial.state, trial.task_from(case.copy())).shapes
        scores.append(dice(start.mask(case.image.grid), case.label))
    return min(scores)


def stored_scan(trial: InitializerTrial) -> float:
    """The largest difference when the scan's voxels are in a store, and not a NumPy array."""
    scan, *rest = trial.task
    return difference(trial.result, trial.apply(trial.state, (as_stored(scan), *rest)))  # type: ignore[arg-type]


def learns_nothing(trial: InitializerTrial) -> float:
    """1 if other training cases give the same state."""
    other = replace(trial, training=trial.training[:3])
    return fingerprint(trial.state) == fingerprint(other.state)


def false_finds(trial: InitializerTrial) -> float | None:
    """In how many of four scans, two without the structure, it is wrong about whether that is
    there, if it needs no prompt. Any start or alternative with a confidence of a half finds it."""
    if not trial.plugin.accepts(Prompt()):
        return None

    def finds(number: int, look: Look) -> bool:
        scan = trial.phantoms(number, look).copy().image
        offered = starts([(trial.plugin, trial.state)], scan, trial.model, Prompt())
        return any(
            it.confidence is None or it.confidence.mean() >= 0.5 for it in islice(offered, 10)
        )

    return sum(finds(n, "empty") + (not finds(n, "wide")) for n in (0, 7))


def off_prompt(trial: InitializerTrial) -> float:
    """How far, at most in mm, the start misses an off-centre seed and a tube's end contours."""
    seed = np.array([3.0, -2.0, 0.0]) + trial.test.prompt().seed
    prompt = replace(trial.test.prompt(), seed=seed)
    (start,) = trial.apply(trial.state, (trial.task[0], trial.model, prompt)).shapes
    own = start.topology.prompt(start.points)
    missed = [it.max() for it in map(distances_to_polygons, own.contours, prompt.contours)]
    return float(max([np.linalg.norm(seed - own.seed), *missed]))


def tuned(trial: InitializerTrial, *, share: float) -> float:
    """How much of the way its start follows further cases whose labels lie 6 mm aside."""
    aside = np.array([6.0, 0, 0])
    cases = [
        replace(it, shape=it.shape.with_points(it.shape.points + aside)) for it in trial.training
    ]
    samples = replace(trial, training=tuple(cases)).samples
    state = trial.checked(trial.plugin.tune(trial.state, samples, share, stream()))
    moved = trial.apply(state, trial.task).shapes[0].centroid - trial.result.shapes[0].centroid
    return float(moved @ aside / (aside @ aside))

"""Checks for appearance models. Stages share most of them."""

from dataclasses import replace

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import make_scene
from asmfw_datasets.phantoms import Look, Phantom
from asmfw_specs.checks import difference, misplaced, rms
from asmfw_specs.trials.base import STEP, near, stream
from asmfw_specs.trials.fitting import AppearanceTrial


def boundary_error(trial: AppearanceTrial, *, look: Look = "plain", reach: int = 4) -> float:
    """The mean distance in mm from the best candidates to the true surface. The start's is 1.6."""
    if look != trial.look:
        trial = trial.of(trial.plugin, trial.phantoms, look)
    best = trial.apply(trial.state, trial.task, reach).shapes[-1]
    return float(np.abs(trial.test.body.distance(best.points)).mean())


def awkward_inputs(trial: AppearanceTrial, *, reaches: list[int]) -> float:
    """Scores these reaches, a blank image, and a shape half outside the scan. Gives 0 or raises."""
    (scene, start), image = trial.task, trial.test.copy().image
    for reach in reaches:
        trial.apply(trial.state, (scene, start), reach)
    blank = Volume(np.zeros_like(image.array), image.grid)
    half = image.crop((slice(image.grid.shape[0] // 2), slice(None), slice(None)))
    for scan in (blank, half):
        trial.apply(trial.state, (make_scene(scan, start, STEP), start), 3)
    return 0


def greatest_probability(trial: AppearanceTrial) -> float:
    """The greatest ``exp(score)``."""
    return float(np.exp(min(trial.result.numbers.max(), 700)))


def probability_contrast(trial: AppearanceTrial, *, steps: int) -> float:
    """The mean ``exp(score)`` on the true boundary, less that `steps` to either side."""
    scores = trial.score(trial.state, trial.task[0], trial.test.shape, steps)
    probability = np.exp(np.minimum(scores, 0)).mean(axis=0)
    return float(probability[steps] - probability[[0, -1]].mean())


def updated(trial: AppearanceTrial) -> float:
    """The largest difference in score between one fit, and a fit followed by two updates."""
    samples = trial.samples
    state = trial.fit(samples[:3])
    for more in (samples[3:4], samples[4:]):
        state = trial.checked(trial.plugin.update(state, more))
    return difference(trial.result, trial.apply(state, trial.task))


def regreyed(trial: AppearanceTrial, *, gains: list[float]) -> float:
    """The RMS change of the scores, over their spread, when greys are shifted and then scaled."""

    def scores(gain: float) -> Array:
        image = Volume((trial.test.image.array + 500) * np.float32(gain), trial.test.image.grid)
        return trial.result_with(lambda case: replace(case, image=image)).numbers

    before = trial.result.numbers
    return max(rms(scores(gain) - before) for gain in gains) / max(float(before.std()), 1e-30)


def cascade_unused(trial: AppearanceTrial) -> float:
    """1 if it gives the same result after learning from other starts in the same scenes."""
    pairs = enumerate(zip(trial.lessons, trial.training, strict=True))
    samples = [
        trial.sample(replace(it, start=near(case, stream(200))), n) for n, (it, case) in pairs
    ]
    return difference(trial.result, trial.apply(trial.fit(samples), trial.task)) == 0


def voxels_right(trial: AppearanceTrial, *, steps: float) -> float:
    """The share of points, `steps` inside and outside the boundary, that are classified rightly."""
    return 1 - misplaced(trial.classify(trial.state, *trial.task), trial.test.shape, steps * STEP)


def tuned(trial: AppearanceTrial, *, share: float) -> float:
    """How much of the way its boundary follows further cases that are drawn two steps wider."""

    def wider(case: Phantom) -> Phantom:
        shape = case.shape.displaced(np.full(len(case.shape.points), 2 * STEP))
        return replace(case, shape=shape, label=shape.mask(case.image.grid))

    samples = replace(trial, training=tuple(map(wider, trial.training))).samples
    state = trial.checked(trial.plugin.tune(trial.state, samples, share, stream()))
    before, after = (
        trial.test.body.distance(it.shapes[-1].points).mean()
        for it in (trial.result, trial.apply(state, trial.task))
    )
    return float(after - before) / (2 * STEP)

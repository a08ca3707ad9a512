"""Checks for segmenters."""

from dataclasses import replace
from typing import Literal

import numpy as np

from asmfw.arrays import Arrays
from asmfw.fingerprint import fingerprint
from asmfw.geometry.overlap import dice
from asmfw.geometry.volume import Volume
from asmfw.plugin.segmenter import IGNORED
from asmfw_datasets.phantoms import rigid
from asmfw_specs.checks import as_stored, difference
from asmfw_specs.trials.base import stream
from asmfw_specs.trials.segmenting import STRUCTURES, Scan, SegmenterTrial, scan_of

State = Literal["state", "updated", "semi_supervised"]


def _lowest_dice(found: Volume, truth: Volume) -> float:
    return min(
        dice(Volume(found.array == n, found.grid), Volume(truth.array == n, truth.grid))
        for n in range(1, STRUCTURES + 1)
    )


def _on_others(trial: SegmenterTrial, state: Arrays, channels: int = 1) -> float:
    scans = trial.others((0, 7), channels)
    return min(_lowest_dice(trial.predict(state, it.images).classes, it.classes()) for it in scans)


def _found(trial: SegmenterTrial) -> Volume:
    return trial.predict(trial.state, trial.task).classes


def overlap(trial: SegmenterTrial, *, state: State = "state") -> float:
    """The lowest Dice of either structure, in two scans not trained on. `state` may be "updated"
    or "semi_supervised"."""
    return _on_others(trial, getattr(trial, state))


def learns_nothing(trial: SegmenterTrial, *, state: State) -> float:
    """1 if the state that is "updated" or "semi_supervised" equals the plain one."""
    return fingerprint(getattr(trial, state)) == fingerprint(trial.state)


def shifted(trial: SegmenterTrial) -> float:
    """The lowest Dice between the results for a scan, and for it with another origin."""
    motion = rigid(np.zeros(3), np.array([-310.4, 250.7, -1200.2]))
    there = trial.predict(trial.state, [it.transformed(motion) for it in trial.task])
    return _lowest_dice(there.classes, _found(trial).transformed(motion))


def reordered(trial: SegmenterTrial) -> float:
    """The lowest Dice between the results for a scan, and for its voxels in another order."""
    other = trial.task_from(trial.test.reordered((2, 0, 1), (0,)))
    return _lowest_dice(trial.predict(trial.state, other).classes, _found(trial))


def stored_scan(trial: SegmenterTrial) -> float:
    """The largest difference when the scan's voxels are in a store, and not a NumPy array."""
    return difference(trial.result, trial.apply(trial.state, [*map(as_stored, trial.task)]))


def second_channel(trial: SegmenterTrial) -> float:
    """The lowest Dice if only a second channel, on a coarser grid, tells the structures apart."""
    return _on_others(trial, trial.learn([scan_of(it.copy(), 2) for it in trial.training]), 2)


def partly_labelled(trial: SegmenterTrial) -> float:
    """The lowest Dice if six of ten labels do not cover the second structure."""
    scans = [*trial.lessons[:4], *(it.partly_labelled() for it in trial.lessons)]
    return _on_others(trial, trial.learn(scans))


def partly_ignored(trial: SegmenterTrial) -> float:
    """The lowest Dice if only every third slice of each label is drawn, and the rest ignored."""

    def sparse(scan: Scan) -> Scan:
        truth = scan.classes().padded(6)
        slices = truth.array.swapaxes(0, truth.grid.slice_axis)
        slices[np.arange(len(slices)) % 3 > 0] = IGNORED
        return replace(scan, truth=truth)

    return _on_others(trial, trial.learn([*map(sparse, trial.lessons)]))


def false_finds(trial: SegmenterTrial) -> float:
    """How many structures it finds in a scan of noise, without a reason to look at them."""
    grid = trial.test.image.grid
    noise = Volume(stream().normal(0, 5, grid.shape).astype(np.float32), grid)
    found = trial.predict(trial.state, [noise])
    return sum(n in found.classes.array and not it for n, it in enumerate(found.reasons, 1))


def resumed(trial: SegmenterTrial) -> float | None:
    """1 if the state differs after training was stopped before its last two steps, and went on."""
    whole, names = trial.state, list(trial.steps)
    if not names:
        return None
    kept = {name: trial.steps[name] for name in names[:-2] or names[:1]}
    state = trial.learn(trial.lessons, resumed=lambda name, compute: kept.get(name) or compute())
    return fingerprint(state) != fingerprint(whole)

"""A segmenter that knows each structure by its greys alone, as suits CT with contrast."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from asmfw import Array, Arrays, Prediction, Segmenter, TrainingScan, TrainingSet, Volume


class GreyLevels(Segmenter):
    """Gives each voxel the likeliest class, by a Gaussian for each class and channel."""

    name = "grey-levels"
    capabilities = frozenset({"incremental"})

    def fit(self, training: TrainingSet) -> Arrays:
        return self.update({"moments": np.zeros(1)}, training)

    def update(self, state: Arrays, training: TrainingSet) -> Arrays:
        each = training.map(partial(_moments, training.structures), training.scans)
        return {"moments": state["moments"] + np.sum(each, axis=0)}

    def apply(self, state: Arrays, channels: Sequence[Volume]) -> Prediction:
        greys, scores = _greys(channels), []
        for count, total, squares in state["moments"] + 1e-9:
            mean = total / count
            variance = np.maximum(squares / count - mean**2, 1e-6)
            misfit = np.sum((greys - mean) ** 2 / variance + np.log(variance), axis=-1)
            scores.append(np.log(count[0]) - misfit / 2)
        classes = np.argmax(scores, axis=0).astype(np.uint8)
        reasons = [[] if n in classes else ["it was not found"] for n in range(1, len(scores))]
        return Prediction(Volume(classes, channels[0].grid), reasons)


def _greys(channels: Sequence[Volume]) -> Array:
    """(I, J, K, channels), on the first channel's grid."""
    return np.stack([it.resampled(channels[0].grid).array for it in channels], axis=-1)


def _moments(structures: int, scan: TrainingScan) -> Array:
    """(1 + structures, 3, channels): each class's count, sum and sum of squares."""
    channels, drawn = scan.channels(), scan.classes()
    greys, grid = _greys(channels).astype(float), channels[0].grid
    masks = [Volume(drawn.array == n + 1, drawn.grid).mask_on(grid) for n in range(structures)]
    # Ignored voxels are not zero, so they are no background.
    background = ~Volume(drawn.array > 0, drawn.grid).mask_on(grid).array
    chosen = [greys[background], *(greys[it.array] for it in masks)]
    moments = np.array([[np.sum(it**power, axis=0) for power in range(3)] for it in chosen])
    # A structure that the label does not cover hides in its background, which so counts little.
    moments[0] *= 1 if scan.labelled.all() else 1e-3
    return moments

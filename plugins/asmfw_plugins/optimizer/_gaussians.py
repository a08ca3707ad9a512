"""A landmark's scores as a Gaussian along its normal."""

import numpy as np

from asmfw import Array


def gaussians(scores: Array) -> tuple[Array, Array]:
    """The mean and variance of each landmark's offset, in steps."""
    offsets = np.arange(scores.shape[1]) - (scores.shape[1] - 1) / 2
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    total, first, second = (weights @ offsets[:, None] ** np.arange(3)).T
    mean = first / total
    return mean, second / total - mean**2 + 0.1

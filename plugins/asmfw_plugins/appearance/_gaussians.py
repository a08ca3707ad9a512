"""Gaussians of profiles, kept as sums so that more cases can be added exactly."""

import numpy as np

from asmfw import Array, Arrays


def no_sums() -> Arrays:
    return {name: np.zeros(1) for name in ("count", "sum", "products")}


def added(sums: Arrays, g: Array) -> Arrays:
    """The sums of each Gaussian, with further profiles `g` (..., examples, length)."""
    return {
        "count": sums["count"] + g.shape[-2],
        "sum": sums["sum"] + g.sum(axis=-2),
        "products": sums["products"] + g.mT @ g,
    }


def mean_of(sums: Arrays) -> Array:
    return sums["sum"] / sums["count"]


def whitening_of(sums: Arrays, shrinkage: float, floor: float) -> Array:
    """Lower triangular W (..., length, length), where W.T @ W inverts the covariance.

    The covariance is first shrunk towards a sphere, and `floor` is added to its variances.
    """
    from sklearn.covariance import shrunk_covariance

    scatter = sums["products"] - sums["sum"][..., None] * mean_of(sums)[..., None, :]
    covariance = shrunk_covariance(scatter / max(sums["count"][0] - 1, 1), shrinkage)
    return np.linalg.inv(np.linalg.cholesky(covariance + floor * np.eye(scatter.shape[-1])))

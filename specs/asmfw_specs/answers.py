"""Known answers for the built-in plugins, worked out by other means than theirs."""

from dataclasses import replace
from typing import Any

import numpy as np

from asmfw import Array, align

_REACH = 3


def pca_variances(trial: Any) -> float:
    """The largest relative difference from scikit-learn's explained variances."""
    from sklearn.decomposition import PCA

    rows = np.array([shape.points.ravel() for shape in trial.lessons])
    expected = PCA(len(rows) - 1, svd_solver="full").fit(rows).explained_variance_
    return float(np.abs(trial.model.variances / expected - 1).max())


def gp_covariance(trial: Any) -> float:
    """The largest difference from the covariance written out in full, in kernel variances."""
    from scipy.spatial.distance import cdist

    rows = np.array([shape.points.ravel() for shape in trial.lessons])
    mean, plugin, modes = trial.model.mean, trial.plugin, trial.model.modes
    kernel = np.exp(-0.5 * (cdist(mean.points, mean.points) / (plugin.width * mean.radius)) ** 2)
    smooth = (modes @ modes.T - np.cov(rows.T)) / (plugin.amplitude * mean.radius) ** 2
    return float(np.abs(smooth - np.kron(kernel, np.eye(3))).max())


def mahalanobis_distances(trial: Any) -> float:
    """The largest relative difference from SciPy's distances of normalised derivatives."""
    from scipy.spatial.distance import cdist

    def normalised(profiles: Array) -> Array:
        g = profiles[..., 2:] - profiles[..., :-2]
        return g / np.abs(g).sum(axis=-1, keepdims=True)

    length = trial.plugin.length + 2
    training = normalised(_training_profiles(trial, length, 0)).reshape(-1, length - 2)
    queries = normalised(_test_profiles(trial, length)).reshape(-1, length - 2)
    precision = np.linalg.inv(_shrunk(training, trial.plugin.shrinkage))
    expected = cdist(queries, training.mean(axis=0)[None], "mahalanobis", VI=precision)[:, 0]
    return float(np.abs(np.sqrt(-2 * _scores(trial).ravel()) / expected - 1).max())


def knn_posteriors(trial: Any) -> float:
    """The mean difference from the posteriors of scikit-learn's brute-force classifier."""
    from sklearn.neighbors import KNeighborsClassifier

    classes = _classes(trial)
    on_boundary = np.repeat([False, True, False], len(classes[0]))
    classifier = KNeighborsClassifier(trial.plugin.k, algorithm="brute")
    classifier.fit(np.concatenate(classes), on_boundary)
    queries = _test_profiles(trial, trial.plugin.length).reshape(-1, trial.plugin.length)
    return _posterior_error(trial, classifier.predict_proba(queries)[:, 1])


def qda_posteriors(trial: Any) -> float:
    """The mean difference from Bayes' rule on SciPy's Gaussian densities."""
    from scipy.special import softmax
    from scipy.stats import multivariate_normal

    queries = _test_profiles(trial, trial.plugin.length).reshape(-1, trial.plugin.length)
    log_densities = [
        multivariate_normal.logpdf(queries, it.mean(axis=0), _shrunk(it, trial.plugin.shrinkage))
        for it in _classes(trial)
    ]
    return _posterior_error(trial, softmax(log_densities, axis=0)[1])


def ring_layout(trial: Any) -> float:
    """The largest error in mm: of equal gaps along and between rings, and of a posterior start."""
    errors = []
    for shape in trial.result.shapes:
        rings = shape.topology.rings(shape.points)
        ahead = np.roll(rings, -1, axis=1)
        gaps = np.linalg.norm(ahead - rings, axis=2)
        # The shoelace formula for the centre of mass.
        cross = rings[..., 0] * ahead[..., 1] - ahead[..., 0] * rings[..., 1]
        centres = np.einsum("rp,rpx->rx", cross, rings + ahead) / (3 * cross.sum(axis=1)[:, None])
        start = (rings[:, 0] - centres)[:, :2]
        errors += [np.ptp(gaps, axis=1).max(), np.ptp(np.diff(rings[..., 2], axis=0))]
        errors.append(np.hypot(start[:, 0], np.minimum(start[:, 1], 0)).max())
    return float(max(errors))


def variance_kept(trial: Any) -> float:
    """The aligned landmarks' total variance, over that of the method's start."""

    def variance(shapes: Any) -> float:
        return float(np.var([shape.points for shape in align(shapes)[0]], axis=0).sum())

    start = replace(trial, plugin=trial.plugin.model_copy(update={"iterations": 0}))
    return variance(trial.result.shapes) / variance(start.result.shapes)


def _training_profiles(trial: Any, length: int, reach: int) -> Array:
    profiles = [it.scene.profiles(it.shape, length, reach) for it in trial.lessons]
    return np.concatenate(profiles).astype(np.float64)


def _test_profiles(trial: Any, length: int) -> Array:
    scene, start = trial.task
    return scene.profiles(start, length, _REACH).astype(np.float64)


def _classes(trial: Any) -> list[Array]:
    """Profiles inside, on and outside the boundary."""
    shift = trial.plugin.shift
    profiles = _training_profiles(trial, trial.plugin.length, shift)
    return [profiles[:, candidate] for candidate in (0, shift, 2 * shift)]


def _scores(trial: Any) -> Array:
    return trial.score(trial.state, *trial.task, _REACH)


def _posterior_error(trial: Any, expected: Array) -> float:
    # Both plugins raise a posterior of zero to a thousandth, to keep its logarithm finite.
    return float(np.abs(np.exp(_scores(trial).ravel()) - np.maximum(expected, 1e-3)).mean())


def _shrunk(rows: Array, shrinkage: float) -> Array:
    covariance = np.cov(rows.T)
    sphere = np.eye(len(covariance)) * np.trace(covariance) / len(covariance)
    return (1 - shrinkage) * covariance + shrinkage * sphere

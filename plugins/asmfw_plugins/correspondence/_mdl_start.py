"""The start: each case's sphere is turned to agree with a rigid match to a typical case."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from asmfw import Array, similarity, transform
from asmfw_plugins.correspondence._mdl_sphere import Chart

_CLEARLY_BETTER = 0.7  # Organs are nearly symmetric, so a slightly better match proves nothing.
_HALF_TURNS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


def typical(charts: Sequence[Chart]) -> Chart:
    """The case whose proportions are nearest to the median, its sphere turned as it lies."""
    radii = np.array([_principal_axes(chart.points)[0] for chart in charts])
    proportions = np.log(radii / np.linalg.norm(radii, axis=1, keepdims=True))
    chart = charts[np.linalg.norm(proportions - np.median(proportions, axis=0), axis=1).argmin()]
    return _turned(chart, chart.u, _standardised(chart.points))


def matched(chart: Chart, reference: Chart) -> Chart:
    """The chart, its sphere turned so that matching surface points have nearby places."""
    some = slice(None, None, max(len(chart.points) // 400, 1))
    source, target = _standardised(chart.points)[some], _standardised(reference.points)
    tree = cKDTree(target)

    def closest(rotation: Array) -> tuple[float, Array]:
        moved = source @ rotation.T
        for _ in range(12):
            pose = similarity(source, target[tree.query(moved)[1]], scale=False)
            moved = transform(pose, source)
        distances, nearest = tree.query(moved)
        return float(np.sqrt(np.mean(distances**2))), nearest

    own, other = _principal_axes(chart.points)[1], _principal_axes(target)[1]
    as_scanned = closest(np.eye(3))
    best = min((closest(other * signs @ own.T) for signs in _HALF_TURNS), key=lambda fit: fit[0])
    nearest = (best if best[0] < _CLEARLY_BETTER * as_scanned[0] else as_scanned)[1]
    return _turned(chart, chart.u[some], reference.u[nearest])


def _turned(chart: Chart, source: Array, target: Array) -> Chart:
    return replace(chart, u=chart.u @ similarity(source, target, scale=False)[:3, :3].T)


def _standardised(points: Array) -> Array:
    centred = points - points.mean(axis=0)
    return centred / centred.std()


def _principal_axes(points: Array) -> tuple[Array, Array]:
    variances, axes = np.linalg.eigh(np.cov(points.T))
    return np.sqrt(variances), axes * np.sign(np.linalg.det(axes))

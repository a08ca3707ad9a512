"""The start: each case's sphere is turned to agree with a rigid match to a typical case."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from asmfw import Array, similarity, transform
from asmfw_plugins.correspondence._mdl_sphere import Chart
from asmfw_plugins.correspondence._turns import turn_to


def typical(charts: Sequence[Chart]) -> Chart:
    """The case whose proportions are nearest to the median, its sphere turned as it lies."""
    radii = np.sqrt([np.linalg.eigvalsh(np.cov(chart.points.T)) for chart in charts])
    proportions = np.log(radii / np.linalg.norm(radii, axis=1, keepdims=True))
    chart = charts[np.linalg.norm(proportions - np.median(proportions, axis=0), axis=1).argmin()]
    return _turned(chart, chart.u, _standardised(chart.points))


def matched(chart: Chart, reference: Chart, *, alike: bool) -> Chart:
    """The chart, its sphere turned so that matching surface points have nearby places."""
    some = slice(None, None, max(len(chart.points) // 400, 1))
    source, target = _standardised(chart.points)[some], _standardised(reference.points)
    turn, tree = turn_to(reference.surface, chart.surface, alike=alike), cKDTree(target)
    moved = source if turn.as_scanned else source @ turn.rotation
    for _ in range(12):
        moved = transform(similarity(source, target[tree.query(moved)[1]], scale=False), source)
    return _turned(chart, chart.u[some], reference.u[tree.query(moved)[1]])


def _turned(chart: Chart, source: Array, target: Array) -> Chart:
    return replace(chart, u=chart.u @ similarity(source, target, scale=False)[:3, :3].T)


def _standardised(points: Array) -> Array:
    centred = points - points.mean(axis=0)
    return centred / centred.std()

"""Non-rigid iterated closest points, both ways, from a mesh of landmarks to a surface."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import asmfw
from asmfw import Array, Grid, Shape, Surface, unit
from asmfw_plugins.correspondence._clouds import Cloud, far_apart, plane_fit

_KERNELS = (6, 16, 40, 100)  # How many Gaussians bend space, level by level.
_SMOOTHING = (12, 8, 4, 2, 2, 1, 1)  # Rounds of it for the landmarks' shifts, step by step.
_MOST_FOLDED = 0.005  # The share of faces. A few may span a crevice that is finer than they are.


def finished(shape: Shape, start: Shape, surface: Shape, voxels: Grid) -> Shape:
    """The landmarks, moved no more than lands them. If that leaves a part bare, `start` settled."""
    shape = landed(shape, surface)
    for _ in range(2):
        found = asmfw.misfit(shape, surface, voxels)
        if found.bare <= 0.005 and found.bridged <= 0.02 and not (found.faults or _folds(shape)):
            break
        shape = start = settled(start, surface)
    return shape


def first_sound(attempts: Iterable[Shape], surface: Shape, voxels: Grid) -> Shape:
    """The first attempt without a fault or a tangle, or else the best of all."""
    tried = []
    for shape in attempts:
        faults, folds = asmfw.misfit(shape, surface, voxels).faults, _folds(shape)
        if not faults and folds <= _MOST_FOLDED * len(shape.topology.faces):
            return shape
        tried.append((len(faults), folds, shape))
    return min(tried, key=lambda attempt: attempt[:2])[2]


def bent(shape: Shape, surface: Shape, levels: int = len(_KERNELS)) -> Shape:
    """Space is bent by ever narrower Gaussians, so both sides of a plate move together."""
    target, (corners, weights) = Cloud.of(surface, 1500), asmfw.spread_weights(shape, 1500)
    points = shape.points
    for count in _KERNELS[:levels]:
        start = Cloud.at(points[corners], weights)
        chosen, gap = far_apart(start.points, count)
        centres = start.points[chosen]
        basis, at_landmarks, at_centres = (
            np.exp(-cdist(places, centres, "sqeuclidean") / (2 * gap) ** 2)
            for places in (start.points, points, centres)
        )
        before, stiffness = points, 0.006 / count * (at_centres + 1e-3 * np.eye(count))
        for _ in range(5):
            moved = Cloud.at(points[corners], weights)
            i, j = moved.pairs(target, 0.3 * gap)
            normals = unit(moved.normals[i] + target.normals[j])
            shifts = plane_fit(basis, i, target.points[j] - start.points[i], normals, stiffness)
            points = before + at_landmarks @ shifts
    return shape.with_points(points)


def settled(shape: Shape, surface: Shape) -> Shape:
    """The landmarks drawn onto the surface and over all of it. Where they fit, they stay."""
    mesh, count, edge = Surface(shape.topology.faces), len(shape.points), _edge(shape)
    target, points, mean = Cloud.of(surface, 3 * count), shape.points, mesh.neighbour_mean
    features = np.c_[target.points, 0.7 * edge * target.normals]
    tree, corners = cKDTree(features, balanced_tree=False), mesh.faces.ravel()
    for rounds in _SMOOTHING:
        normals = mesh.normals(points)
        middles = Cloud.at(points[mesh.faces], np.full(mesh.faces.shape, 1 / 3))
        places = np.r_[points, middles.points]
        own = np.c_[places, 0.7 * edge * np.r_[normals, middles.normals]]
        i = np.r_[np.arange(count), cKDTree(own, balanced_tree=False).query(features, eps=1)[1]]
        j = np.r_[tree.query(own[:count], eps=1)[1], np.arange(len(features))]
        gaps = target.points[j] - places[i]
        # A gap along the surface is only the points' spacing, until it is wider than that.
        along = _tangent(gaps, target.normals[j])
        gaps += _beyond(along, edge / 2) - along
        weights = 1 + np.square(gaps).sum(axis=1) / (edge / 4) ** 2  # The barest pull most.
        pulls = np.stack([np.bincount(i, weights * it, len(places)) for it in (*gaps.T, 1)], 1)
        shared = [np.bincount(corners, it.repeat(3)) / 3 for it in pulls[count:].T]
        pulls = pulls[:count] + np.stack(shared, axis=1)
        for _ in range(rounds):
            pulls = (pulls + mean @ pulls) / 2
        points = points + pulls[:, :3] / pulls[:, 3:]
        offsets = points - shape.points
        points = mesh.opened(points + 0.3 * _tangent(mean @ offsets - offsets, normals))
    # By way of the tangent plane, so that a landmark stays on its own side of a thin plate.
    j = tree.query(np.c_[points, 0.7 * edge * mesh.normals(points)])[1]
    points = target.points[j] + _tangent(points - target.points[j], target.normals[j])
    return landed(shape.with_points(points), surface, exactly=True)


def landed(shape: Shape, surface: Shape, *, exactly: bool = False) -> Shape:
    """Every landmark near the surface, or `exactly` on it but where a face would be folded."""
    project, mesh = asmfw.projection(*surface.mesh), Surface(shape.topology.faces)
    points, mean = shape.points.copy(), mesh.neighbour_mean
    leeway = 0.9 * asmfw.tolerance_of(surface)
    moved, best = np.ones(len(points), bool), (np.inf, points)
    for attempt in range(60):
        allowed = leeway * min(attempt / 8, 1) if exactly else leeway
        points[moved] += _beyond(project(points[moved])[0] - points[moved], allowed)
        folded = mesh.folded(points)
        if folded.sum() < best[0]:
            best = (folded.sum(), points.copy())
        if not folded.any():
            break
        before = points.copy()
        if attempt >= 10:  # A tangle. Relaxing wears rims and tips away, so it comes last.
            loose = np.zeros(len(points), np.float32)
            loose[mesh.faces[folded]] = 1
            for _ in range((attempt - 10) // 8 % 4):
                loose += mean @ loose
            for _ in range(2):
                points += 0.5 * (loose > 0)[:, None] * (mean @ points - points)
        points = mesh.opened(points)
        moved = (points != before).any(axis=1)
    return shape.with_points(best[1])


def _folds(shape: Shape) -> int:
    return int(Surface(shape.topology.faces).folded(shape.points).sum())


def _edge(shape: Shape) -> float:
    starts, ends = shape.points[shape.topology.faces.T[:2]]
    return float(np.linalg.norm(ends - starts, axis=1).mean())


def _tangent(vectors: Array, normals: Array) -> Array:
    return vectors - normals * np.einsum("nx,nx->n", vectors, normals)[:, None]


def _beyond(vectors: Array, length: float) -> Array:
    """What is left of each vector when it is shortened by this much."""
    return unit(vectors) * np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True) - length, 0)

"""Making the group's template, and carrying its landmarks to a label."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.spatial import cKDTree

import asmfw
from asmfw import Array, Label, Map, Shape, Surface
from asmfw_plugins.correspondence._clouds import Cloud
from asmfw_plugins.correspondence._reference import is_slender, meshed
from asmfw_plugins.correspondence._surface_match import bent, first_sound, landed, settled
from asmfw_plugins.correspondence._turns import posed, turn_to
from asmfw_plugins.correspondence._warps import Warps

_GATHERING_STEPS, _TIP_PROBES = 60, 15_000


def first_mesh(label: Label, landmarks: int) -> Shape:
    """A slender shape's has landmarks to spare, so that the mean's own rims decide which stay."""
    return meshed(label, landmarks * (2 if is_slender(label.surface()) else 1))[1]


def mean_of(labels: Sequence[Label], start: Shape, functions: int, alike: bool, map: Map) -> Shape:
    """The labels' mean surface, on the mesh of `start`. Those that it fits badly are left out."""
    fits = map(partial(_rough, Warps.of(start, functions), alike), labels)
    limit = 3 * np.median([miss for _, miss in fits])
    aligned = asmfw.align([shape for shape, miss in fits if miss <= limit])[0]
    return start.with_points(np.mean([it.points for it in aligned], axis=0))


def adapted(mean: Shape, landmarks: int) -> Shape:
    """So many landmarks on the mean, closer together where it curves."""
    shape = asmfw.decimated(mean, landmarks) if len(mean.points) > landmarks else _gathered(mean)
    return shape.with_points(Surface(shape.topology.faces).unfolded(shape.points))


def _gathered(shape: Shape) -> Shape:
    """Each landmark slid to the centre of its triangles, which weigh more where they curve."""
    faces, mean = shape.topology.faces, shape.topology.neighbour_mean

    def summed(of_faces: Array) -> Array:
        return np.bincount(faces.ravel(), of_faces.repeat(3))

    for _ in range(_GATHERING_STEPS):
        corners, normals = shape.points[faces], shape.normals
        areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1)
        turns, sizes = (summed(it.var(axis=1).sum(axis=1)) for it in (normals[faces], corners))
        curvature = mean @ (mean @ np.sqrt(turns / sizes))
        weights = areas * (1 + curvature / curvature.mean())[faces].mean(axis=1) ** 2
        centres = np.transpose([summed(weights * x) for x in corners.mean(axis=1).T])
        pull = centres / summed(weights)[:, None] - shape.points
        pull -= normals * np.einsum("nx,nx->n", pull, normals)[:, None]
        shape = shape.with_points(shape.points + pull)
    return shape


def carried(warps: Warps, alike: bool, label: Label) -> Shape:
    surface = label.surface()
    return first_sound(_attempts(warps, alike, surface), surface, label.drawn().grid)


def _attempts(warps: Warps, alike: bool, surface: Shape) -> Iterator[Shape]:
    """Landmarks for one surface, by ever more laborious means."""
    start = _posed(warps.template, alike, surface)
    warped = warps.fitted(start, surface)
    shape = _untangled(landed(_drawn_in(warped, surface), surface, exactly=True), warped, surface)
    yield _tipped(shape, surface) if is_slender(surface) else shape
    yield settled(warped, surface)
    for levels in (4, 2):  # A stiffer start folds less.
        yield settled(bent(start, surface, levels), surface)


def _untangled(shape: Shape, like: Shape, surface: Shape) -> Shape:
    """Where a crevice has folded the mesh, it is spanned as the smooth warp spans it."""
    mesh = Surface(shape.topology.faces)
    if not (folds := mesh.folded(shape.points).sum()):
        return shape
    again = landed(shape.with_points(mesh.unfolded(shape.points, like=like.points)), surface)
    return again if mesh.folded(again.points).sum() < folds else shape


def _tipped(shape: Shape, surface: Shape) -> Shape:
    """Each tip that stands out of the mesh takes the nearest landmark, unless that folds it."""
    mesh, points = Surface(shape.topology.faces), shape.points
    probes = surface.points[:: len(surface.points) // _TIP_PROBES + 1]
    nearest, faces, weights = asmfw.closest_points(*shape.mesh, probes)
    owners = mesh.faces[faces, weights.argmax(axis=1)]
    heights = np.einsum("nx,nx->n", probes - nearest, shape.normals[owners])
    tips = np.flatnonzero(heights > asmfw.tolerance_of(surface))
    if not len(tips):
        return shape
    tips = tips[np.argsort(-heights[tips])]
    tips, moved = tips[np.unique(owners[tips], return_index=True)[1]], points.copy()
    moved[owners[tips]] = probes[tips]
    again = landed(shape.with_points(moved), surface)
    return again if mesh.folded(again.points).sum() <= mesh.folded(points).sum() else shape


def _posed(template: Shape, alike: bool, surface: Shape) -> Shape:
    return posed(template, surface, turn_to(template, surface, alike=alike).rotation)


def _rough(warps: Warps, alike: bool, label: Label) -> tuple[Shape, float]:
    """The template near the label's surface, and how far the warp stayed from it for its size."""
    surface = label.surface()
    warped = warps.fitted(_posed(warps.template, alike, surface), surface, levels=3)
    shape = _drawn_in(warped, surface)
    return shape, float(np.linalg.norm(shape.points - warped.points) / shape.radius)


def _drawn_in(shape: Shape, surface: Shape) -> Shape:
    """Moved together across the last gap, each to its own side of a wall and out to any tip."""
    count, mesh = len(shape.points), Surface(shape.topology.faces)
    target, reach = Cloud.of(surface, max(count, 4000)), np.sqrt(asmfw.area_of(shape) / count) / 2
    others, points = np.c_[target.points, reach * target.normals], shape.points
    tree = cKDTree(others, balanced_tree=False)
    for rounds in (4, 2, 1):
        own = np.c_[points, reach * mesh.normals(points)]
        i = np.r_[np.arange(count), cKDTree(own, balanced_tree=False).query(others, eps=1)[1]]
        j = np.r_[tree.query(own, eps=0.5)[1], np.arange(len(others))]
        normals = asmfw.unit(target.normals[j] + own[i, 3:] / reach)
        gaps = np.einsum("nx,nx->n", target.points[j] - points[i], normals)
        weights = 1 + (4 * np.maximum(gaps, 0) / reach) ** 2  # The barest pull most.
        pulls = np.transpose([np.bincount(i, weights * it) for it in (*(gaps * normals.T), 1)])
        for _ in range(rounds):
            pulls = (pulls + mesh.neighbour_mean @ pulls) / 2
        points = points + pulls[:, :3] / pulls[:, 3:]
    return shape.with_points(points)

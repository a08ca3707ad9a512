"""How a surface is turned against a reference, whatever pose it lies in."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from asmfw import Array, Shape, similarity, unit
from asmfw_plugins.correspondence._clouds import Cloud, nearest, plane_fit
from asmfw_plugins.correspondence._surface_match import bent

_AXIS_TURNS = Rotation.create_group("O").as_matrix()  # The 24 ways to lay axes on axes.
_SAME = np.radians(35)
_RIVALS = 5
_CLEARLY = 0.7  # Organs are nearly symmetric, so a slightly smaller misfit proves nothing.
_DOUBT = 0.5  # Turns whose misfits are closer than this ratio are compared in detail.


@dataclass(frozen=True, eq=False)
class Turn:
    rotation: Array
    """(3, 3), from the reference to the surface."""
    as_scanned: bool
    """Whether it is the one reached from no turn at all."""


def turn_to(reference: Shape, surface: Shape, *, alike: bool) -> Turn:
    """The turn that fits best. If the cases lie `alike`, a large one must be clearly better."""
    source, target = (_standardised(Cloud.of(it, 2000)) for it in (reference, surface))
    starts = np.r_[np.eye(3)[None], _axes(target) @ _AXIS_TURNS @ _axes(source).T]
    found, costs = _roughly(source.first(80), target.first(300), starts)
    rivals = [found[0]]
    for n in np.argsort(costs):
        is_new = all(angle(found[n], it) > _SAME for it in rivals)
        if is_new and len(rivals) <= _RIVALS and (costs[n] < 0.9 * costs[0] or not alike):
            rivals.append(found[n])
    if len(rivals) == 1:
        return Turn(found[0], True)
    misfits, turns = zip(
        *(_closely(source.first(500), target.first(500), it) for it in rivals), strict=True
    )
    best = int(np.argmin(misfits))
    if alike:
        best *= bool(misfits[best] < _CLEARLY * misfits[0])
    elif len(close := np.flatnonzero(np.array(misfits) * _DOUBT < misfits[best])) > 1:
        best = min(
            close.tolist(), key=lambda n: _in_detail(posed(reference, surface, turns[n]), surface)
        )
    return Turn(turns[best], angle(turns[best], turns[0]) < _SAME)


def posed(reference: Shape, surface: Shape, rotation: Array) -> Shape:
    """The reference, turned, at the surface's place and size."""
    source, target = (Cloud.of(it, 2000) for it in (reference, surface))
    turned = (reference.points - source.centre) @ rotation.T
    return reference.with_points(target.centre + turned * target.radius / source.radius)


def _in_detail(shape: Shape, surface: Shape) -> float:
    """The misfit that a freer bend leaves, where it is large: at a ridge or a process."""
    shape = bent(shape, surface, levels=2)
    pairs = ((shape, surface), (surface, shape))
    return sum(np.mean(a.distance_to(Cloud.of(b, 1500).points) ** 3) for a, b in pairs)


def angle(one: Array, other: Array) -> float:
    """Between two rotations, in radians."""
    return float(np.arccos(np.clip((np.vdot(one, other) - 1) / 2, -1, 1)))


def _roughly(source: Cloud, target: Cloud, turns: Array) -> tuple[Array, Array]:
    """Iterated closest points from all the starts at once: the rotations, and their costs."""
    own, other = (np.c_[it.points, 0.15 * it.normals] for it in (source, target))
    vectors = own.reshape(-1, 3)
    for _ in range(6):
        moved = vectors @ turns.mT
        matches = other[nearest(moved.reshape(-1, 6), other)].reshape(moved.shape)
        u, _, vt = np.linalg.svd(matches.mT @ vectors)
        u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
        turns = u @ vt
    return turns, np.square(moved - matches).sum(axis=(1, 2))


def _closely(source: Cloud, target: Cloud, turn: Array) -> tuple[float, Array]:
    """The misfit that a gentle bend leaves, and the rotation within that bend.

    Bones differ more in their proportions than one end does from the other.
    """
    x, y, z = (source.points @ _axes(source)).T
    basis = np.c_[np.ones_like(x), x, y, z, x * x, y * y, z * z, x * y, y * z, z * x]
    stiffness = np.diag([0, *[3e-4] * 3, *[2e-3] * 6])
    points = source.points @ turn.T
    for _ in range(6):
        moved = Cloud(points, source.normals @ turn.T)
        i, j = moved.pairs(target, 0.1)
        normals, rigid = unit(moved.normals[i] + target.normals[j]), source.points @ turn.T
        weights = plane_fit(basis, i, target.points[j] - rigid[i], normals, stiffness)
        points = rigid + basis @ weights
        turn = similarity(source.points, points, scale=False)[:3, :3]
    gaps = np.einsum("px,px->p", target.points[j] - points[i], normals)
    return float(np.sqrt(np.mean(gaps**2) + np.vdot(weights, stiffness @ weights))), turn


def _standardised(cloud: Cloud) -> Cloud:
    return Cloud((cloud.points - cloud.centre) / cloud.radius, cloud.normals)


def _axes(cloud: Cloud) -> Array:
    axes = np.linalg.eigh(np.cov(cloud.points.T))[1]
    return axes * np.sign(np.linalg.det(axes))

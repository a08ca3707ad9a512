"""Training patches: each a new anatomy, made by posing, warping and shading a real one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from asmfw import IGNORED, Array, Volume
from asmfw_plugins.segmenter._kernels import classes_at
from asmfw_plugins.segmenter._plan import Level, Plan
from asmfw_plugins.segmenter._pose import turn
from asmfw_plugins.segmenter._views import View, to_indices

_WARP, _POSE_ERROR = 0.03, 0.04  # As shares of the anatomy's size.
_RESIZED, _MIXED, _ASTRAY = 0.5, 0.5, 0.1  # As shares of the patches.
_KNOTS = 5


@dataclass(frozen=True, eq=False)
class Source:
    """One scan, as one network learns from it."""

    view: View
    classes: Volume
    """In a border of background."""
    labelled: Array
    """(1 + structures,), with the background first."""
    points: Sequence[Array]
    """Places (n, 3) in the model's frame, in each structure that is there."""


@dataclass(frozen=True, eq=False)
class Batch:
    greys: Array
    places: Array
    classes: Array
    labelled: Array


def lattice(origin: Array, steps: Array, shape: Array) -> Array:
    """Points (3, z, y, x) at ``origin + steps @ index``."""
    z, y, x = (
        np.outer(steps[:, axis], np.arange(shape[axis])).astype(np.float32) for axis in range(3)
    )
    z += origin.astype(np.float32)[:, None]
    return (z[:, :, None] + y[:, None])[..., None] + x[:, None, None]


def places_of(plan: Plan, level: Level, corner: Array, cells: Array) -> Array:
    """(z, y, x, 3): of the cells whose first voxel is at `corner`, as shares of the anatomy."""
    half = np.ptp(plan.extent, axis=0) / 2
    first = corner + (level.cell - level.spacing) / 2
    return np.moveaxis(lattice(first / half, np.diag(level.cell / half), cells), 0, -1)


def make_batch(
    plan: Plan, level: Level, sources: Sequence[Source], cells: Array, rng: np.random.Generator
) -> Batch:
    made = [_patch(plan, level, source, cells, rng) for source in sources]
    greys, places, classes = map(np.array, zip(*made, strict=True))
    batch = Batch(greys, places, classes, np.array([it.labelled for it in sources]))
    if level.is_fine and (
        plan.is_planar or (cells * level.cell >= np.ptp(plan.extent, axis=0)).all()
    ):
        _swap_parts(batch, rng)
    return batch


def _patch(
    plan: Plan, level: Level, source: Source, cells: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    view, shape, size = source.view, cells * level.stride, np.ptp(plan.extent, axis=0)
    span, linear = (shape - 1) * level.spacing, _linear(plan, level, rng)
    centre = _centre(plan, level, source, span, rng)
    # The coarse network's pose is never exact.
    told = np.linalg.solve(linear, centre) + rng.normal(0, _POSE_ERROR * size)
    axes = view.pose.axes @ linear
    points = lattice(view.pose.axes @ centre - axes @ span / 2, axes * level.spacing, shape)
    reach = _WARP * rng.uniform(0, 1.3) * np.minimum(span, 1.25 * size)
    knots = rng.normal(size=(3, _KNOTS, _KNOTS, _KNOTS)) * reach[:, None, None, None]
    points += _smooth(np.tensordot(view.pose.axes, knots, 1), shape)
    points = points.reshape(3, -1)
    if level.is_fine and source.points and rng.random() < _RESIZED:
        own = source.points[int(rng.integers(len(source.points)))]
        _resize_one(plan, view.pose.axes, own, points, rng)
    greys = view.greys(points, axes[:, 0] * level.cell[0] if plan.is_planar else None)
    matrix = to_indices(source.classes.grid, view.pose.centre)
    classes = classes_at(source.classes.array, matrix, points)
    outside = np.isnan(greys)
    np.putmask(classes, outside[0], IGNORED)
    np.putmask(greys, outside, 0)
    greys = _shaded(plan, greys.reshape(-1, len(plan.windows), *shape), rng).reshape(-1, *shape)
    np.putmask(greys, outside, 0)
    places = places_of(plan, level, told - span / 2, cells)
    return np.moveaxis(greys, 0, -1), places, classes.reshape(shape)


def _resize_one(
    plan: Plan, axes: Array, structure: Array, points: Array, rng: np.random.Generator
) -> None:
    """Swell or shrink one structure, as disease does, and let its neighbours give way."""
    kept = axes[:, 1:] if plan.is_planar else axes
    own = structure @ axes.T @ kept
    spread = np.cov(own.T, ddof=0) + plan.cell**2 * np.eye(kept.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(spread)).astype(np.float32)
    offsets = np.float32(kept.T) @ points - own.mean(axis=0).astype(np.float32)[:, None]
    whitened = whitening @ offsets
    falloff = np.exp(np.einsum("in,in->n", whitened, whitened) * np.float32(-1 / 4.5))
    points += np.float32(np.expm1(rng.uniform(-0.45, 0.7)) * kept) @ (offsets * falloff)


def _linear(plan: Plan, level: Level, rng: np.random.Generator) -> Array:
    # Now and then the coarse network gets the angle wrong, and the fine one has to cope.
    is_turned_back = level.is_fine and plan.turns and rng.random() > _ASTRAY
    is_free = plan.any_way_round and not is_turned_back
    spread = 0.25 if plan.any_way_round else 0.12
    linear = turn(rng.uniform(0, 2 * np.pi) if is_free else rng.normal(0, spread))
    scales = np.exp(rng.normal(0, 0.15 if plan.is_planar else 0.09) + rng.normal(0, 0.06, 3))
    if plan.is_planar:
        scales[0] = rng.choice([1, 1, 1, 0.6])
    else:
        linear = linear @ turn(rng.normal(0, 0.1), 1) @ turn(rng.normal(0, 0.1), 2)
    if plan.mirrors:
        scales[[0, 2]] *= rng.choice([-1, 1], 2)
    return linear * scales


def _centre(
    plan: Plan, level: Level, source: Source, span: Array, rng: np.random.Generator
) -> Array:
    """Mostly on a structure, each as often as the others. In the model's frame."""
    view = source.view
    corners = view.pose.to_model(view.channels[0].grid.corners)
    box = np.array([corners.min(axis=0), corners.max(axis=0)])
    if level.is_fine:
        margin = 0.12 * np.ptp(plan.extent, axis=0) + level.cell
        box = np.clip(plan.extent + np.outer([-1, 1], margin), *box)
    centre = rng.uniform(*box)
    if source.points and rng.random() < (0.7 if level.is_fine else 0.5):
        points = source.points[int(rng.integers(len(source.points)))]
        centre = points[int(rng.integers(len(points)))] + rng.uniform(-0.3, 0.3, 3) * span
    across, room = centre[0], np.maximum(np.ptp(box, axis=0) - span, 0) / 2
    centre = np.clip(centre, box.mean(axis=0) - room, box.mean(axis=0) + room)
    centre += rng.uniform(-0.06, 0.06, 3) * span
    if plan.is_planar:
        # Every slice is as likely as another: those at the ends are the hardest.
        near = view.slices[
            np.abs(view.slices - box[:, 0].mean()) <= np.ptp(box[:, 0]) / 2 + level.cell[0]
        ]
        nearest = view.slices[np.abs(view.slices - across).argmin()]
        centre[0] = rng.choice(near) if len(near) and rng.random() < 0.7 else nearest
    return centre


def _shaded(plan: Plan, greys: Array, rng: np.random.Generator) -> Array:
    """`greys` is (neighbours, channels, z, y, x). Hounsfield units vary less than others."""
    for channel, window in enumerate(plan.windows):
        own = greys[:, channel]
        strength = 0.5 if window.any() else 1 if plan.is_planar else 0.7
        if rng.random() < 0.15:
            own = ndimage.gaussian_filter(own, rng.uniform(0.5, 1.1), axes=(2, 3), truncate=2)
        bend, rate, phase = rng.uniform(0, 0.6) * strength, rng.uniform(0.7, 2), rng.uniform(0, 7)
        own = own + bend / rate * np.sin(rate * own + phase)
        knots = rng.normal(0, 0.1 * strength, (1, _KNOTS, _KNOTS, _KNOTS))
        gain = (
            _smooth(knots, np.array(own.shape[1:])) + np.exp(rng.normal(0, 0.2 * strength)).item()
        )
        own = (own + 1.5) * gain - 1.5 * float(gain.mean()) + rng.normal(0, 0.2 * strength)
        if rng.random() < 0.3:
            own += rng.uniform(0, 0.3 * strength) * (rng.random(own.shape, np.float32) * 2 - 1)
        greys[:, channel] = own
    return greys


def _swap_parts(batch: Batch, rng: np.random.Generator) -> None:
    """Exchange a block between patients, who lie alike once their pose is undone (CutMix)."""
    shape = np.array(batch.classes.shape[1:])
    for first in range(len(batch.greys) // 2):
        pair = [first, -1 - first]
        if rng.random() < _MIXED and np.array_equal(*batch.labelled[pair]):
            size = np.ceil(shape * rng.uniform(0.3, 0.75, 3)).astype(int)
            start = rng.integers(shape - size + 1)
            box = tuple(map(slice, start, start + size))
            for array in (batch.greys, batch.classes):
                one, other = array[first][box], array[-1 - first][box]
                one[...], other[...] = other.copy(), one.copy()


def _smooth(knots: Array, shape: Array) -> Array:
    """(n, z, y, x): the cubic splines through values (n, knots, knots, knots)."""
    z, y, x = (_spline(int(size)) for size in shape)
    planes = z @ knots.astype(np.float32).reshape(len(knots), _KNOTS, -1)
    rows = y @ planes.reshape(len(knots), -1, _KNOTS, _KNOTS)
    return (rows.reshape(-1, _KNOTS) @ x.T).reshape(-1, *shape)


@cache
def _spline(size: int) -> Array:
    through = make_interp_spline(np.linspace(0, 1, _KNOTS), np.eye(_KNOTS), bc_type="natural")
    return through(np.linspace(0, 1, size)).astype(np.float32)

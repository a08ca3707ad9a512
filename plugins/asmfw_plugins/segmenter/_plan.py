"""The plan, derived from the data: spacing, 2D or 3D, and what the anatomy is like."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from asmfw import Array, Arrays, Grid, InputError, unit
from asmfw_plugins.segmenter._pose import (
    Pose,
    angle_to,
    axes_across,
    fitted_pose,
    slice_axes,
    slice_axis,
    turn,
    weights_of,
)
from asmfw_plugins.segmenter._survey import Survey

_PLANE_CELLS = 56**2
_CELLS_A_MINUTE = 38_000  # In 3D: an anatomy is cut into as many as can be learned in the time.
_COARSER = 2.25
_FEW_SLICES = 20


@dataclass(frozen=True, eq=False)
class Plan:
    axes: Array
    """As a pose's, for a scan that lies as the training scans did."""
    voxel: Array
    """(3,): the usual spacing along the axes."""
    extent: Array
    """(2, 3): the corners of the box that holds the anatomy, in the model's frame."""
    layout: Array
    """(structures, 3): the mean centroids."""
    radii: Array
    """(structures,): the usual RMS distance of each one's voxels from its centroid."""
    distances: Array
    """(2, structures, structures): between centroids, their mean and standard deviation."""
    cell: float
    """The spacing of the fine network's first features, in mm."""
    minutes: float
    is_planar: bool
    """Whether each slice is labelled by itself, with its neighbours as further channels."""
    any_way_round: bool
    """Whether the anatomy may be turned by any angle within the slices."""
    turns: bool
    """Whether that angle can be told from the centroids, and is undone."""
    mirrors: bool
    """Whether a reflection of the anatomy has the same labels."""
    windows: Array
    """(channels, 2): the range of Hounsfield units to show. Empty for any other kind of scan."""
    volumes: Array
    """(structures, 3): the smallest, median and largest in training, in cubic mm."""
    is_always_there: Array
    is_one_piece: Array
    is_solid: Array
    cases: int
    certainty: Array
    """(structures,): what the trained network's is, on its training scans."""

    @property
    def structures(self) -> int:
        return len(self.layout)

    def axes_of(self, grid: Grid) -> Array:
        return slice_axes(grid, self.axes) if self.is_planar else self.axes

    def pose(self, grid: Grid, centroids: Array, volumes: Array) -> Pose:
        weights = weights_of(volumes, self.volumes[:, 1])
        if not weights.any():
            return Pose(self.axes_of(grid), grid.centre)
        return fitted_pose(self.axes_of(grid), self.layout, centroids, weights, turns=self.turns)

    def to_arrays(self) -> Arrays:
        return {f"plan_{name}": np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, state: Arrays) -> "Plan":
        stored = (state[f"plan_{field.name}"] for field in fields(cls))
        return cls(*(it if it.ndim else it.item() for it in stored))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Level:
    """How one of the two networks sees a scan. It takes and gives `stride` voxels a cell."""

    cell: Array
    stride: Array
    is_fine: bool

    @classmethod
    def of(cls, plan: Plan, *, is_fine: bool) -> "Level":
        cell = np.maximum(plan.cell * (1 if is_fine else _COARSER), plan.voxel)
        cell[0] = plan.voxel[0] if plan.is_planar else cell[0]
        stride = np.where(cell >= 1.4 * plan.voxel, 2, 1)
        return cls(cell, stride, is_fine)

    @property
    def spacing(self) -> Array:
        return self.cell / self.stride


def make_plan(surveys: Sequence[Survey], minutes: float | None, unlabelled: int) -> Plan:
    facts = anatomy_facts(surveys)
    if not facts["volumes"][:, 1].all():
        raise InputError("one of the structures is in no training label.")
    surveys = [it for it in surveys if it.volumes.any()]
    weights = [weights_of(it.volumes, facts["volumes"][:, 1]) for it in surveys]
    axes, voxel, is_planar = _lattice(surveys)
    own_axes = [slice_axes(it.grid, axes) if is_planar else axes for it in surveys]
    centroids = [it.centroids @ own for it, own in zip(surveys, own_axes, strict=True)]

    layout = _mean_layout(centroids, weights, turns=True)
    angles = np.array([angle_to(layout, *it) for it in zip(centroids, weights, strict=True)])
    shares = np.mean(weights, axis=0)
    spreads = np.sqrt(np.abs(np.linalg.eigvalsh(layout[:, 1:].T * shares @ layout[:, 1:])))
    width = np.median([np.ptp(it.outline @ axes, axis=0)[1:].mean() for it in surveys])
    has_direction = spreads[1] > 0.08 * width
    is_scattered = has_direction and np.abs(np.exp(1j * angles).mean()) < np.cos(np.radians(22))
    # Thick slices are planned on the patient, at any angle.
    any_way_round = bool(is_planar or is_scattered)
    turns = bool(any_way_round and has_direction)
    is_unplaced = all(not it.grid.origin.any() for it in surveys)
    is_connected = np.mean([it.is_connected for it in surveys]) > 0.8
    is_in_line = spreads[0] < 0.03 * width
    mirrors = any_way_round and is_connected and is_in_line and (is_scattered or is_unplaced)
    layout = layout if turns else _mean_layout(centroids, weights, turns=False)

    poses = [
        fitted_pose(own, layout, it.centroids, share, turns=turns)
        for it, own, share in zip(surveys, own_axes, weights, strict=True)
    ]
    outlines = [pose.to_model(it.outline) for pose, it in zip(poses, surveys, strict=True)]
    low = np.percentile([it.min(axis=0) for it in outlines], 25, axis=0)
    high = np.percentile([it.max(axis=0) for it in outlines], 75, axis=0)
    size = np.maximum(high - low, 4 * voxel)
    if minutes is None:
        # There is more to learn from more voxels, and from more structures to tell apart.
        voxels = (len(surveys) + 1.5 * unlabelled) * np.prod(size / voxel)
        minutes = float(np.clip(np.round(2.1 * len(layout) * np.sqrt(voxels / 1e6)) / 2, 2.5, 11.5))
    return Plan(
        axes,
        voxel,
        np.array([low, low + size]),
        layout,
        np.array([_radius(own) for own in zip(*(it.points for it in surveys), strict=True)]),
        _distances(surveys),
        _cell(size, voxel, minutes, is_planar),
        minutes,
        is_planar,
        any_way_round,
        turns,
        bool(mirrors),
        _windows(surveys),
        **facts,
        certainty=np.zeros(len(layout)),
    )


def anatomy_facts(surveys: Sequence[Survey]) -> dict[str, Any]:
    volumes, labelled = (
        np.array([getattr(it, name) for it in surveys]) for name in ("volumes", "labelled")
    )
    present = volumes > 0

    def is_rare(name: str) -> Array:
        count = np.sum([getattr(it, name) for it in surveys] * present, axis=0)
        return count <= 0.1 * present.sum(axis=0)

    ranges = [np.percentile(it[it > 0], [0, 50, 100]) if it.any() else [0] * 3 for it in volumes.T]
    return {
        "volumes": np.array(ranges, float),
        "is_always_there": (present | ~labelled).all(axis=0),
        "is_one_piece": is_rare("is_split"),
        "is_solid": is_rare("has_cavity"),
        "cases": len(surveys),
    }


def widened(plan: Plan, surveys: Sequence[Survey]) -> dict[str, Any]:
    """The facts that hold for the plan's cases and for these."""
    new, volumes = anatomy_facts(surveys), plan.volumes.copy()
    seen = new["volumes"][:, 0] > 0
    volumes[seen, 0] = np.minimum(volumes[seen, 0], new["volumes"][seen, 0])
    volumes[:, 2] = np.maximum(volumes[:, 2], new["volumes"][:, 2])
    both = {
        it: getattr(plan, it) & new[it] for it in ("is_always_there", "is_one_piece", "is_solid")
    }
    return both | {"volumes": volumes, "cases": plan.cases + len(surveys)}


def _lattice(surveys: Sequence[Survey]) -> tuple[Array, Array, bool]:
    """The axes, the spacing along them, and whether the slices are too few and thick for 3D."""
    grids, patient = [it.grid for it in surveys], np.eye(3)[:, ::-1]
    spacings = np.sort([it.spacing for it in grids], axis=1)[:, ::-1]
    voxel = np.median(spacings, axis=0)
    normals = np.array([it.plane_normal(slice_axis(it, patient[:, 0])) for it in grids])
    slices = [
        np.ptp(it.outline @ normal) / voxel[0] for it, normal in zip(surveys, normals, strict=True)
    ]
    if voxel[0] >= 2.5 * voxel[1] and np.median(slices) < _FEW_SLICES:
        normal = unit(np.where(normals @ normals[0] < 0, -1, 1) @ normals)
        return axes_across(normal, patient), voxel[[0, 1, 1]], True
    along = [it.spacing[np.abs(patient.T @ it.direction).argmax(axis=1)] for it in grids]
    voxel = np.median(along, axis=0)
    order = np.roll(np.arange(3), -int(voxel.argmax()) if voxel.max() > 1.5 * voxel[0] else 0)
    return patient[:, order], voxel[order], False


def _mean_layout(centroids: Sequence[Array], weights: Sequence[Array], *, turns: bool) -> Array:
    """Generalised Procrustes analysis, for structures that some cases lack."""
    layout = centroids[int(np.argmax(np.count_nonzero(weights, axis=1)))]
    total = np.sum(weights, axis=0)
    for _ in range(6):
        placed = [
            share[:, None] * fitted_pose(np.eye(3), layout, it, share, turns=turns).to_model(it)
            for it, share in zip(centroids, weights, strict=True)
        ]
        layout = np.sum(placed, axis=0) / total[:, None]
    layout = layout - total @ layout / total.sum()
    # With its longest axis along the rows, a reflection is a flip of the array.
    return layout @ turn(np.angle(total @ (layout @ [0, 1, 1j]) ** 2) / 2) if turns else layout


def _radius(points: Sequence[Array]) -> float:
    return float(np.median([np.sqrt(it.var(axis=0).sum()) for it in points if len(it)]))


def _distances(surveys: Sequence[Survey]) -> Array:
    each = np.array(
        [np.linalg.norm(it.centroids[:, None] - it.centroids, axis=-1) for it in surveys]
    )
    lacking = np.array([np.outer(it.volumes, it.volumes) == 0 for it in surveys])
    known = np.ma.masked_array(each, lacking)
    # Of two structures that no label has together, any distance will do.
    return np.array([known.mean(axis=0).filled(0), known.std(axis=0).filled(1e4)])


def _cell(size: Array, voxel: Array, minutes: float, is_planar: bool) -> float:
    if is_planar:
        return float(np.sqrt(np.prod(1.25 * size[1:]) / _PLANE_CELLS))
    options = np.geomspace(voxel.min(), size.max(), 400)
    cells = np.prod(size / np.maximum(options[:, None], voxel), axis=1)
    return float(options[np.argmax(cells <= _CELLS_A_MINUTE * minutes)])


def _windows(surveys: Sequence[Survey]) -> Array:
    low, high = np.median([it.greys for it in surveys], axis=0).T
    margin = np.maximum((high - low) / 4, 100)
    return (
        np.c_[low - margin, high + margin]
        * (np.mean([it.is_ct for it in surveys], axis=0) >= 0.5)[:, None]
    )

"""From a scan to its classes: find the anatomy, undo its pose, label it, and keep it anatomical."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from asmfw import Array, Grid, Volume
from asmfw_plugins._prone import HALF_TURN
from asmfw_plugins.segmenter._cleaning import anatomical
from asmfw_plugins.segmenter._kernels import likeliest_on
from asmfw_plugins.segmenter._network import Network, has_bfloat16, softmax, unfold
from asmfw_plugins.segmenter._patches import lattice, places_of
from asmfw_plugins.segmenter._plan import Plan
from asmfw_plugins.segmenter._pose import Pose, turn
from asmfw_plugins.segmenter._views import View, coarse_view, fine_view

_FEW_CELLS = 100_000  # Up to here, a second look costs next to nothing.
_SLAB_CELLS = 2_000_000  # Labelled at a time, which bounds the memory.
_PUZZLED = 1.8  # Times the usual doubt.


@dataclass(frozen=True, eq=False)
class Found:
    """A network's answer, on its own lattice."""

    grid: Grid
    chances: Array
    """(z, y, x, 1 + structures)."""
    classes: Array
    removed: Array
    """(structures,): the voxels of each that lay apart from it."""
    earlier: tuple["Found", ...] = ()
    """The answers that led to this one."""

    @cached_property
    def voxels(self) -> list[Array]:
        """The indices (n, 3) of each structure."""
        found = ndimage.value_indices(self.classes, ignore_value=0)
        empty = np.empty((3, 0), int)
        return [np.transpose(found.get(n + 1, empty)) for n in range(len(self.removed))]

    @property
    def volumes(self) -> Array:
        return np.array([len(it) for it in self.voxels]) * self.grid.voxel_volume

    @cached_property
    def certainty(self) -> Array:
        """(structures,): the Dice that the network itself expects."""
        overlaps = [self.chances[*it.T, n + 1].sum() for n, it in enumerate(self.voxels)]
        expected = np.ones(self.classes.size, np.float32) @ self.chances.reshape(
            self.classes.size, -1
        )
        return 2 * np.array(overlaps) / (expected[1:] + [len(it) for it in self.voxels] + 1e-9)

    def agreement(self, other: "Found") -> Array:
        """(structures,): the Dice of the two answers."""
        shared = np.zeros(len(self.voxels))
        for n, voxels in enumerate(self.voxels):
            points = self.grid.to_world(voxels[:: len(voxels) // 3000 + 1])
            at = np.rint(other.grid.to_index(points)).astype(int)
            at = at.clip(0, np.array(other.grid.shape) - 1)
            shared[n] = np.count_nonzero(other.classes[*at.T] == n + 1) / max(len(at), 1)
        return np.minimum(2 * shared * self.volumes / (self.volumes + other.volumes + 1e-9), 1)

    def pose(self, plan: Plan, scan: Grid) -> Pose:
        centres = [it.mean(axis=0) if len(it) else np.zeros(3) for it in self.voxels]
        return plan.pose(scan, self.grid.to_world(centres), self.volumes)

    def box(self, plan: Plan, pose: Pose) -> Array:
        """Two corners in the model's frame: the usual anatomy and this one, and a margin."""
        size = np.ptp(plan.extent, axis=0)
        points = pose.to_model(self.grid.to_world(np.concatenate(self.voxels)[::7]))
        points = np.clip(np.r_[points, plan.extent], *(plan.extent + np.outer([-0.4, 0.4], size)))
        margin = 0.08 * size + np.maximum(plan.cell, plan.voxel)
        return np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])

    def on(self, grid: Grid) -> Volume:
        """The classes on a block of a scan's grid."""
        used = Volume(self.classes, self.grid).trimmed().padded(1).grid
        block = grid.crop(grid.box(used.corners))
        matrix = (self.grid.inverse @ block.affine)[:3, [2, 1, 0, 3]].astype(np.float32)
        return Volume(likeliest_on(self.chances, self.classes, matrix, block.shape[::-1]).T, block)


def predict(plan: Plan, coarse: Network, fine: Network, channels: Sequence[Volume]) -> Found:
    """A scan that the networks can make little of may be of a patient who lies on their front."""

    def doubt(found: Found) -> float:
        losses = (1 - found.certainty) / (1 - plan.certainty + 0.01)
        # With nothing found, every structure counts.
        return float(np.median(losses[found.volumes > 0] if found.volumes.any() else losses))

    found = _as_it_lies(plan, coarse, fine, channels)
    if plan.any_way_round or doubt(found) < _PUZZLED:
        return found
    turned = _as_it_lies(plan, coarse, fine, [it.transformed(HALF_TURN) for it in channels])
    is_better = (
        doubt(turned) < 0.7 * doubt(found) and turned.certainty.sum() > found.certainty.sum()
    )
    return _turned_back(turned) if is_better else found


def _turned_back(found: Found) -> Found:
    earlier = tuple(map(_turned_back, found.earlier))
    return replace(found, grid=found.grid.transformed(HALF_TURN), earlier=earlier)


def predict_from(plan: Plan, fine: Network, channels: Sequence[Volume], classes: Volume) -> Found:
    """With given classes in place of the coarse network's."""
    rough = Found(classes.grid, np.empty(0), classes.array, np.zeros(plan.structures))
    return _refined(plan, fine, channels, rough)


def _as_it_lies(plan: Plan, coarse: Network, fine: Network, channels: Sequence[Volume]) -> Found:
    everywhere = np.outer([-1, 1], np.full(3, np.inf))
    rough = look(plan, coarse, coarse_view(plan, channels), everywhere, flips=True)
    return _refined(plan, fine, channels, rough)


def _refined(plan: Plan, fine: Network, channels: Sequence[Volume], rough: Found) -> Found:
    grid, size = channels[0].grid, np.ptp(plan.extent, axis=0)
    is_small = np.prod(size / fine.level.cell) < _FEW_CELLS

    def closer(rough: Found, angle: float = 0.0, *, flips: bool = False) -> Found:
        pose = rough.pose(plan, grid)
        pose = Pose(pose.axes @ turn(angle), pose.centre)
        box = rough.box(plan, pose)
        return look(plan, fine, fine_view(plan, channels, pose, box), box, flips=flips)

    found = closer(rough)
    if plan.turns and is_small and (1 - found.certainty > 1.5 * (1 - plan.certainty)).any():
        others = (closer(rough, quarter * np.pi / 2) for quarter in (1, 2, 3))
        found = max(found, *others, key=lambda it: it.certainty.sum())
    moved = found.pose(plan, grid).to_model(rough.pose(plan, grid).centre) / size
    if is_small:
        return replace(closer(found, flips=True), earlier=(rough, found))
    found = closer(found, flips=True) if np.abs(moved).max() > 0.08 else found
    return replace(found, earlier=(rough,))


def look(plan: Plan, network: Network, view: View, box: Array, *, flips: bool = False) -> Found:
    """One network's answer in a box of the model's frame, as far as the scan reaches."""
    level, pose = network.level, view.pose
    corners = pose.to_model(view.channels[0].grid.corners)
    low, high = np.clip(box, corners.min(axis=0), corners.max(axis=0))
    spacing, multiple = level.spacing.copy(), network.multiple
    cells = np.ceil(((high - low) / level.cell + 1) / multiple).astype(int) * multiple
    corner = (low + high - (cells * level.stride - 1) * spacing) / 2
    if plan.is_planar:
        spacing[0] = np.diff(view.slices).mean() if view.slices[1:].size else spacing[0]
        own = view.slices[
            np.abs(view.slices - (low[0] + high[0]) / 2) <= (high - low + spacing)[0] / 2 + 1e-3
        ]
        cells[0], corner[0] = len(own), own[0]
    shape, affine = cells * level.stride, np.eye(4)
    affine[:3] = np.c_[pose.axes * spacing, pose.to_world(corner)]
    points = lattice(pose.axes @ corner, affine[:3, :3], shape).reshape(3, -1)
    greys = view.greys(points, pose.axes[:, 0] * level.cell[0] if plan.is_planar else None)
    outside = np.isnan(greys[0]).reshape(shape)
    greys = np.moveaxis(np.nan_to_num(greys, copy=False).reshape(-1, *shape), 0, -1)
    places = places_of(plan, level, corner, cells)
    if plan.is_planar:
        places[..., 0] = (own / (np.ptp(plan.extent[:, 0]) / 2))[:, None, None]
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)] if flips and plan.mirrors else [(1, 1)]
    chances = _chances(plan, network, greys, places, *signs[0])
    for across, within in signs[1:]:
        chances += _chances(plan, network, greys, places, across, within)
    chances /= len(signs)
    chances[outside] = 0
    grid = Grid(tuple(shape), affine)
    return Found(grid, chances, *anatomical(plan, grid, chances))


@torch.inference_mode()
def _chances(
    plan: Plan, network: Network, greys: Array, places: Array, across: int, within: int
) -> Array:
    """With the scan reflected where a sign is negative, and the answer reflected back."""
    flip = np.s_[::across, :, ::within]
    greys, places = greys[flip], places[flip] * np.array([across, 1, within], np.float32)
    if plan.is_planar and across < 0:
        greys = greys[..., np.arange(greys.shape[-1]).reshape(3, -1)[[0, 2, 1]].ravel()]
    device, stride = next(network.parameters()).device, network.level.stride
    chances = np.empty((*greys.shape[:3], network.classes), np.float32)
    step = int(network.multiple[0])
    depth = max(_SLAB_CELLS // (places[0, ..., 0].size * step), 4) * step
    kind = torch.bfloat16 if device.type == "cpu" and has_bfloat16() else torch.float32
    network.eval()
    for first in range(0, len(places), depth):
        start, stop = max(first - 2 * step, 0), first + depth + 2 * step
        slab = greys[start * stride[0] : stop * stride[0]], places[start:stop]
        inputs = (torch.from_numpy(it.copy())[None].to(device, kind) for it in slab)
        with torch.autocast("cpu", enabled=kind == torch.bfloat16):
            features = network.features(*inputs)[:, first - start :][:, :depth]
        # A few planes at a time, as a large volume's logits would not fit in the cache.
        for plane in range(0, features.shape[1], 2):
            logits = unfold(network.last(features[:, plane : plane + 2].float()), stride)[0]
            chances[flip][(first + plane) * stride[0] :][: len(logits)] = (
                softmax(logits).cpu().numpy()
            )
    return chances

"""From a scan to its classes: find the anatomy, undo its pose, label it, and keep it anatomical."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from asmfw import Volume
from asmfw_plugins._prone import HALF_TURN
from asmfw_plugins.segmenter._cleaning import anatomical
from asmfw_plugins.segmenter._found import Found
from asmfw_plugins.segmenter._looking import chances_in, look
from asmfw_plugins.segmenter._network import Network
from asmfw_plugins.segmenter._plan import Plan
from asmfw_plugins.segmenter._pose import Pose, turn
from asmfw_plugins.segmenter._views import coarse_view, fine_view

_FEW_CELLS = 100_000  # Up to here, further looks cost little.
_PUZZLED = 1.8  # Times the usual doubt.
# About each axis, in radians: as far as training turns its patches.
_TILTS = 0.17 * np.array([[1, 1, 1], [-1, -1, 1], [1, -1, -1], [-1, 1, -1]])


def predict(plan: Plan, coarse: Network, fine: Network, channels: Sequence[Volume]) -> Found:
    """A scan that the networks can make little of may be of a patient who lies on their front."""

    def doubt(found: Found) -> float:
        losses = (1 - found.certainty) / (1 - plan.certainty + 0.01)
        # With nothing found, every structure counts.
        return float(np.median(losses[found.volumes > 0] if found.volumes.any() else losses))

    found = _as_it_lies(plan, coarse, fine, channels)
    if not plan.any_way_round and doubt(found) >= _PUZZLED:
        prone = [it.transformed(HALF_TURN) for it in channels]
        turned = _as_it_lies(plan, coarse, fine, prone)
        if doubt(turned) < 0.7 * doubt(found) and turned.certainty.sum() > found.certainty.sum():
            return _turned_back(_averaged(plan, fine, prone, turned))
    return _averaged(plan, fine, channels, found)


def predict_from(plan: Plan, fine: Network, channels: Sequence[Volume], classes: Volume) -> Found:
    """With given classes in place of the coarse network's."""
    rough = Found(classes.grid, np.empty(0), classes.array, np.zeros(plan.structures))
    return _averaged(plan, fine, channels, _refined(plan, fine, channels, rough))


def _turned_back(found: Found) -> Found:
    earlier = tuple(map(_turned_back, found.earlier))
    return replace(found, grid=found.grid.transformed(HALF_TURN), earlier=earlier)


def _as_it_lies(plan: Plan, coarse: Network, fine: Network, channels: Sequence[Volume]) -> Found:
    everywhere = np.outer([-1, 1], np.full(3, np.inf))
    rough = look(plan, coarse, coarse_view(plan, channels), everywhere, flips=True)
    return _refined(plan, fine, channels, rough)


def _is_small(plan: Plan, fine: Network) -> bool:
    return bool(np.prod(np.ptp(plan.extent, axis=0) / fine.level.cell) < _FEW_CELLS)


def _closer(
    plan: Plan,
    fine: Network,
    channels: Sequence[Volume],
    rough: Found,
    angle: float = 0.0,
    *,
    flips: bool = False,
) -> Found:
    pose = rough.pose(plan, channels[0].grid)
    pose = Pose(pose.axes @ turn(angle), pose.centre)
    box = rough.box(plan, pose)
    return look(plan, fine, fine_view(plan, channels, pose, box), box, flips=flips)


def _refined(plan: Plan, fine: Network, channels: Sequence[Volume], rough: Found) -> Found:
    grid, closer = channels[0].grid, partial(_closer, plan, fine, channels)
    found, is_small = closer(rough), _is_small(plan, fine)
    if plan.turns and is_small and (1 - found.certainty > 1.5 * (1 - plan.certainty)).any():
        others = (closer(rough, quarter * np.pi / 2) for quarter in (1, 2, 3))
        found = max(found, *others, key=lambda it: it.certainty.sum())
    moved = found.pose(plan, grid).to_model(rough.pose(plan, grid).centre)
    is_off = (np.abs(moved) > 0.08 * np.ptp(plan.extent, axis=0)).any()
    if is_off and not (is_small and plan.mirrors):
        found = closer(found, flips=True)
    return replace(found, earlier=(rough,))


def _averaged(plan: Plan, fine: Network, channels: Sequence[Volume], found: Found) -> Found:
    """A small anatomy is posed again, and labelled in four reflections or else at four tilts."""
    if not _is_small(plan, fine):
        return found
    earlier = (*found.earlier, found)
    if plan.mirrors:
        return replace(_closer(plan, fine, channels, found, flips=True), earlier=earlier)
    pose = found.pose(plan, channels[0].grid)
    box, chances = found.box(plan, pose), found.chances.copy()
    view = fine_view(plan, channels, pose, box)
    for a, b, c in _TILTS:
        tilt = turn((2 * a + b) / 3) if plan.is_planar else turn(a) @ turn(b, 1) @ turn(c, 2)
        tilted = replace(view, pose=Pose(pose.axes @ tilt, pose.centre))
        grid, own = chances_in(plan, fine, tilted, box)
        for n in range(fine.classes):
            chances[..., n] += Volume(own[..., n], grid).resampled(found.grid).array
    chances /= chances.sum(axis=-1, keepdims=True) + 1e-9
    return Found(found.grid, chances, *anatomical(plan, found.grid, chances), earlier)

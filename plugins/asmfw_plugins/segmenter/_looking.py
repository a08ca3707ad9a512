"""Running one network on a box of a scan."""

import numpy as np
import torch

from asmfw import Array, Grid
from asmfw_plugins.segmenter._cleaning import anatomical
from asmfw_plugins.segmenter._found import Found
from asmfw_plugins.segmenter._network import Network, has_bfloat16, softmax, unfold
from asmfw_plugins.segmenter._patches import lattice, places_of
from asmfw_plugins.segmenter._plan import Plan
from asmfw_plugins.segmenter._views import View

_SLAB_CELLS = 2_000_000  # Labelled at a time, which bounds the memory.


def look(plan: Plan, network: Network, view: View, box: Array, *, flips: bool = False) -> Found:
    """One network's answer in a box of the model's frame, as far as the scan reaches."""
    grid, chances = chances_in(plan, network, view, box, flips=flips)
    return Found(grid, chances, *anatomical(plan, grid, chances))


def chances_in(
    plan: Plan, network: Network, view: View, box: Array, *, flips: bool = False
) -> tuple[Grid, Array]:
    """(z, y, x, classes), on average over four reflections if `flips` and the plan allows them."""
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
    if len(signs) > 1:
        chances /= len(signs)
    chances[outside] = 0
    return Grid(tuple(shape), affine), chances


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

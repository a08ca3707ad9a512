"""A plain U-Net, to compare with: nnU-Net's design at a size that suits a CPU.

It sees whole scans at their usual spacing, and knows no pose. So that only the method differs, it
shares the recipe anatomy's patch sampling, general augmentation and cleaning of the result.
"""

import time
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from asmfw import IGNORED, Prediction, Segmenter
from asmfw_plugins.segmenter._network import strides_of
from asmfw_plugins.segmenter._patches import Source, make_batch
from asmfw_plugins.segmenter._plan import Level, Plan, make_plan
from asmfw_plugins.segmenter._prediction import look
from asmfw_plugins.segmenter._survey import survey
from asmfw_plugins.segmenter._views import coarse_view, in_memory_order

WIDTHS = (16, 32, 64, 128)
MOST_VOXELS = 1e6  # In a 3D anatomy. Finer than this, it would hardly begin to learn in the time.


class UNet(nn.Module):
    def __init__(self, plan):
        super().__init__()
        self.level, self.classes = Level.of(plan, is_fine=False), plan.structures + 1
        self.is_planar, strides = plan.is_planar, strides_of(plan, self.level)
        self.multiple = np.prod(strides, axis=0)
        convolution, transposed, norm = (
            (nn.Conv2d, nn.ConvTranspose2d, nn.BatchNorm2d)
            if plan.is_planar
            else (nn.Conv3d, nn.ConvTranspose3d, nn.BatchNorm3d)
        )
        strides = [it[plan.is_planar :].tolist() for it in strides]

        def block(inputs, outputs, stride=1):
            return nn.Sequential(
                *(convolution(inputs, outputs, 3, stride, 1, bias=False), norm(outputs), nn.ReLU()),
                *(convolution(outputs, outputs, 3, 1, 1, bias=False), norm(outputs), nn.ReLU()),
            )

        steps = list(zip(WIDTHS, WIDTHS[1:], strides, strict=False))
        first = block(len(plan.windows) * (3 if plan.is_planar else 1), WIDTHS[0])
        self.down = nn.ModuleList([first, *(block(*it) for it in steps)])
        self.up = nn.ModuleList(transposed(wide, own, it, it) for own, wide, it in steps[::-1])
        self.merge = nn.ModuleList(block(2 * own, own) for own, _, _ in steps[::-1])
        self.last = nn.Linear(WIDTHS[0], self.classes)
        self.to(memory_format=torch.channels_last if plan.is_planar else torch.channels_last_3d)

    def forward(self, greys, places):
        return self.last(self.features(greys, places))

    def features(self, greys, places):
        skips = [(greys.flatten(0, 1) if self.is_planar else greys).movedim(-1, 1)]
        for layer in self.down:
            skips.append(layer(skips[-1]))
        features = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(torch.cat([skips.pop(), up(features)], 1))
        return features.movedim(1, -1).reshape(*greys.shape[:4], -1)


class PlainUNet(Segmenter):
    """Trains for `minutes` by the clock, with AdamW, cross-entropy and soft Dice."""

    name: ClassVar[str] = "plain-unet"
    minutes: float = 1

    def fit(self, training):
        start, rng = time.perf_counter(), np.random.default_rng(0)
        surveys = [survey(training.structures, it) for it in training.scans]
        plan = make_plan(surveys, self.minutes, 0)
        least = 0 if plan.is_planar else np.cbrt(np.ptp(plan.extent, axis=0).prod() / MOST_VOXELS)
        plan = replace(plan, voxel=np.maximum(plan.voxel, least), cell=0.0, turns=False)
        sources = []
        for scan, facts in zip(training.scans, surveys, strict=True):
            view, classes = coarse_view(plan, scan.channels()), scan.classes().padded(1)
            points = [view.pose.to_model(it) for it in facts.points if len(it)]
            covered = np.ones(1 + plan.structures, np.float32)
            sources.append(Source(view, in_memory_order(classes), covered, points))
        torch.manual_seed(0)
        network = UNet(plan)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
        whole = np.ceil(1.15 * np.ptp(plan.extent, axis=0) / plan.voxel / network.multiple)
        size = np.minimum(np.maximum(whole, 3) * network.multiple, (40, 56, 56)).astype(int)
        patches, size = (6, np.array([1, 112, 112])) if plan.is_planar else (2, size)
        is_halved = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        while (done := (time.perf_counter() - start) / (60 * self.minutes)) < 1:
            optimiser.param_groups[0]["lr"] = 6e-3 * min(done / 0.08, 1, (1 - done) / 0.7)
            chosen = [sources[n] for n in rng.integers(len(sources), size=patches)]
            batch = make_batch(plan, network.level, chosen, size, rng)
            with torch.autocast("cpu", enabled=is_halved):
                logits = network(torch.from_numpy(batch.greys), None)
            optimiser.zero_grad()
            _loss(
                logits.float().movedim(-1, 1).contiguous(), torch.from_numpy(batch.classes).long()
            ).backward()
            optimiser.step()
        weights = {name.replace(".", "_"): it.numpy() for name, it in network.state_dict().items()}
        return {**plan.to_arrays(), **weights}

    def apply(self, state, channels):
        network = UNet(plan := Plan.from_arrays(state))
        names = network.state_dict()
        network.load_state_dict({it: torch.tensor(state[it.replace(".", "_")]) for it in names})
        everywhere = np.outer([-1, 1], np.full(3, np.inf))
        found = look(plan, network, coarse_view(plan, channels), everywhere, flips=True)
        return Prediction(found.on(channels[0].grid), [[]] * plan.structures)


def _loss(logits, truth):
    logarithms, known = logits.log_softmax(1), truth != IGNORED
    chances, own = logarithms.exp() * known[:, None], truth * known
    count, hits = logits.shape[1], chances.gather(1, own[:, None]).flatten()
    overlap = torch.zeros(count).index_add(0, own.flatten(), hits)
    true = torch.bincount(own.flatten(), minlength=count)
    dice = 2 * overlap / (chances.sum((0, 2, 3, 4)) + true + 1)
    present = (true > 0)[1:]
    return functional.nll_loss(logarithms, truth, ignore_index=IGNORED) - (
        dice[1:] * present
    ).sum() / present.sum().clamp(1)

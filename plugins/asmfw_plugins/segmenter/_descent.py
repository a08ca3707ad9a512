"""Gradient descent on one network, in steps whose number follows from the effort alone."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from asmfw import Array, Arrays
from asmfw_plugins.segmenter._kernels import loss_gradient
from asmfw_plugins.segmenter._network import Network, fold, has_bfloat16, softmax
from asmfw_plugins.segmenter._patches import Batch, Source, make_batch
from asmfw_plugins.segmenter._plan import Plan

_RATE, _DECAY = 0.02, 0.03
# Two cores with bfloat16 arithmetic take about this long, in seconds.
_A_STEP, _A_MULTIPLICATION, _A_VOXEL, _A_LOGIT = 0.018, 1.8e-11, 4e-8, 3e-9
_WARM_UP, _SETTLING = 0.03, 0.88


@dataclass(frozen=True, eq=False)
class Batching:
    patches: int
    cells: Array


def batchings(plan: Plan, network: Network) -> list[Batching]:
    """They take turns. Small patches vary most, and a large one is like the whole at test time."""
    level, multiple = network.level, network.multiple
    whole = np.ptp(plan.extent, axis=0) / level.cell * (1.25 if level.is_fine else 1.7)

    def cells(most: Sequence[float]) -> Array:
        # In bfloat16, PyTorch gives wrong weight gradients for a volume only two cells deep.
        return np.maximum(np.round(np.minimum(whole, most) / multiple), 3).astype(int) * multiple

    if plan.is_planar:
        return [Batching(8, np.r_[1, cells([1, 64, 64])[1:]])]
    small, large = cells([24, 24, 32]), cells([40, 40, 48])
    if not level.is_fine:
        small, large = cells([24, 24, 24]), cells([24, 32, 40])
    if (large >= whole - multiple / 2).all():
        return [Batching(2, large)]
    return [*[Batching(3 if level.is_fine else 2, small)] * 2, Batching(1, large)]


def steps_in(minutes: float, plan: Plan, network: Network) -> int:
    cells = np.mean([it.patches * it.cells.prod() for it in batchings(plan, network)])
    greys = len(plan.windows) * (2 if plan.is_planar else 1)
    a_voxel = _A_VOXEL * greys + _A_LOGIT * network.classes
    a_cell = _A_MULTIPLICATION * network.operations() + a_voxel * network.level.stride.prod()
    return max(round(60 * minutes / (_A_STEP + cells * a_cell)), 8)


class Descent:
    """Muon (Jordan et al. 2024) on the hidden layers' weights, and Adam on the rest."""

    def __init__(self, plan: Plan, network: Network, steps: int, rate: float, device: str) -> None:
        self.plan, self.network, self.steps, self.rate = plan, network.to(device), steps, rate
        self.device = torch.device(device)
        self.is_halved = device == "cpu" and has_bfloat16()
        named = dict(network.named_parameters())
        self.hidden = [it for name, it in named.items() if it.ndim > 1 and name != "last.weight"]
        self.momenta = [torch.zeros_like(_matrix(it)) for it in self.hidden]
        self.others = [it for name, it in named.items() if it.ndim < 2 or name == "last.weight"]
        self.averaged = deepcopy(self.network).requires_grad_(False)
        """Over the latest steps, which is steadier than the network while the rate is high."""
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
                layer.momentum = min(max(0.03, 10 / steps), 0.5)
        self.adam = torch.optim.Adam(self.others, betas=(0.9, 0.99), fused=True)

    def run(
        self,
        steps: range,
        choose: Callable[[int], Sequence[Source]],
        rng: np.random.Generator,
        report: Callable[[int], None],
    ) -> None:
        """`choose` gives the sources of so many patches."""
        turns = batchings(self.plan, self.network)
        for step in steps:
            report(step)
            done, batching = (step + 0.5) / self.steps, turns[step % len(turns)]
            # The last steps see the same normalisation as new scans will.
            self.network.train(done < _SETTLING or self.steps < 200)
            sources = choose(batching.patches)
            self._backward(make_batch(self.plan, self.network.level, sources, batching.cells, rng))
            self._step(self.rate * min(done / _WARM_UP, 1, (1 - done) / 0.75))
            if step % 4 == 0:
                self._average(min(4 / (1 + 0.1 * step), 1))

    def to_arrays(self) -> Arrays:
        return {f"moment_{n}": it.cpu().numpy().copy() for n, it in enumerate(self._moments())}

    def load(self, arrays: Arrays) -> None:
        for parameter in self.others:
            zeros = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            self.adam.state[parameter] = {"step": torch.zeros((), device=self.device), **zeros}
        for n, moment in enumerate(self._moments()):
            moment.copy_(torch.tensor(arrays[f"moment_{n}"]))

    def _moments(self) -> list[Tensor]:
        names, state = ("step", "exp_avg", "exp_avg_sq"), self.adam.state
        averages = self.averaged.state_dict().values()
        return [
            *self.momenta,
            *averages,
            *(state[it][name] for it in self.others for name in names),
        ]

    def _average(self, share: float) -> None:
        states = (it.state_dict().values() for it in (self.averaged, self.network))
        for average, latest in zip(*states, strict=True):
            if average.is_floating_point():
                average.lerp_(latest, share)

    def _backward(self, batch: Batch) -> None:
        network, kind = self.network, torch.bfloat16 if self.is_halved else torch.float32
        inputs = [torch.from_numpy(it).to(self.device, kind) for it in (batch.greys, batch.places)]
        with torch.autocast("cpu", enabled=self.is_halved):
            logits = network(*inputs)
        rows = logits.detach().reshape(len(logits), -1, network.classes)
        chances = softmax(rows).cpu()
        truth = fold(torch.from_numpy(batch.classes)[..., None], network.level.stride).flatten(1)
        loss_gradient(chances.numpy(), truth.contiguous().numpy(), batch.labelled)
        network.zero_grad()
        logits.backward(chances.to(self.device, logits.dtype).view_as(logits))

    @torch.no_grad()
    def _step(self, rate: float) -> None:
        self.adam.param_groups[0]["lr"] = 0.4 * rate * _RATE
        self.adam.step()
        rate *= _RATE
        for weight, momentum in zip(self.hidden, self.momenta, strict=True):
            gradient = _matrix(weight.grad)
            direction = gradient.lerp(momentum.lerp_(gradient, 0.1), 0.9)
            direction = _orthogonalised(direction)
            _matrix(weight).mul_(1 - rate * _DECAY).sub_(direction, alpha=rate)


def _matrix(weight: Tensor | nn.Parameter | None) -> Tensor:
    assert weight is not None
    return weight.movedim(1, -1).reshape(len(weight), -1)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With all its singular values near one, by Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T * (len(matrix) / matrix.shape[1]) ** 0.5
    # On the Gram matrix, so that the long side is multiplied only twice.
    gram = product = matrix @ matrix.T
    scale = gram.trace() + 1e-24
    gram /= scale
    for iteration in range(4):
        factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        factor.diagonal().add_(3.4445)
        product = factor @ product if iteration else factor / scale.sqrt()
        gram = factor @ gram @ factor if iteration < 3 else gram
    return product @ matrix

"""A small residual U-Net, laid out for a CPU.

It works on cells of several voxels, folded into channels, so that no layer is both large and
narrow. The fine network is also told where each cell lies in the anatomy.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.backends import mkldnn

from asmfw import Array, Arrays
from asmfw_plugins.segmenter._plan import Level, Plan

_GROWTH = (1, 2, 3, 4)
# Unless it is told to, PyTorch does not give oneDNN a lone volume this small: 3 times slower.
_FEW_ROWS = 20_480


def strides_of(plan: Plan, level: Level) -> list[Array]:
    """From each depth to the next. An axis is not halved until the others have caught up."""
    cell, strides = level.cell.copy(), []
    for _ in _GROWTH[1:]:
        stride = np.where(cell < 1.75 * cell.min(), 2, 1)
        stride[0] = 1 if plan.is_planar else stride[0]
        strides.append(stride)
        cell = cell * stride
    return strides


def has_bfloat16() -> bool:
    """Without the instructions for it, bfloat16 is far slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def softmax(logits: Tensor) -> Tensor:
    """As float32. PyTorch's own is slow along an axis of only a few classes."""
    powers = logits.to(torch.float32, copy=True).clamp_(-40, 40).exp_()
    return powers.div_(powers @ powers.new_ones(powers.shape[-1], 1))


def fold(voxels: Tensor, stride: Array) -> Tensor:
    """(batch, z, y, x, channels), with each block of `stride` voxels as the channels of one."""
    batch, z, y, x, _ = voxels.shape
    a, b, c = stride.tolist()
    blocks = voxels.reshape(batch, z // a, a, y // b, b, x // c, -1)
    return blocks.permute(0, 1, 3, 5, 2, 4, 6).flatten(4)


def unfold(cells: Tensor, stride: Array) -> Tensor:
    batch, z, y, x, _ = cells.shape
    a, b, c = stride.tolist()
    blocks = cells.reshape(batch, z, y, x, a, b, -1).permute(0, 1, 4, 2, 5, 3, 6)
    return blocks.reshape(batch, z * a, y * b, x * c, -1)


class _Convolution(nn.Module):
    """With batch normalisation and ReLU, on (batch, z, y, x, channels)."""

    def __init__(self, inputs: int, outputs: int, size: int, *, is_planar: bool) -> None:
        super().__init__()
        kind = nn.Conv2d if is_planar else nn.Conv3d
        self.convolve = kind(inputs, outputs, size, padding=size // 2, bias=False)
        weight = self.convolve.weight.data
        self.convolve.weight.data = weight.movedim(1, -1).contiguous().movedim(-1, 1)
        self.normalise = (nn.BatchNorm2d if is_planar else nn.BatchNorm3d)(outputs)
        self.is_planar = is_planar

    def forward(self, cells: Tensor) -> Tensor:
        batch = cells.flatten(0, 1) if self.is_planar else cells
        result = self.normalise(self._convolved(batch.movedim(-1, 1))).relu_().movedim(1, -1)
        return result.reshape(*cells.shape[:4], -1)

    def _convolved(self, batch: Tensor) -> Tensor:
        is_small = batch.ndim == 5 and len(batch) == 1 and batch.shape[:4].numel() <= _FEW_ROWS
        if is_small and batch.is_cpu and batch.dtype == torch.float32 and mkldnn.is_available():
            convolved: Tensor = self.convolve(batch.to_mkldnn()).to_dense()
            return convolved.contiguous(memory_format=torch.channels_last_3d)
        return self.convolve(batch)


class Network(nn.Module):
    def __init__(self, plan: Plan, level: Level, width: int) -> None:
        super().__init__()
        self.level, self.strides, self.classes = level, strides_of(plan, level), plan.structures + 1
        widths, folded = [width * it for it in _GROWTH], int(level.stride.prod())
        cells = level.cell * np.cumprod([np.ones(3), *self.strides], axis=0)
        planar = [plan.is_planar or bool(it[0] > 2.5 * it[1]) for it in cells]
        inputs = folded * len(plan.windows) * (3 if plan.is_planar else 1) + 4 * level.is_fine

        def layer(depth: int, size: int = 3, inputs: int = 0) -> nn.Module:
            own = widths[depth]
            return _Convolution(inputs or own, own, size, is_planar=planar[depth] or size == 1)

        steps = [(n, int(stride.prod())) for n, stride in enumerate(self.strides)]
        self.first = layer(0, 3, inputs)
        self.down = nn.ModuleList(layer(n + 1, 1, widths[n] * count) for n, count in steps)
        # The finest depth costs most, so it has the fewest layers.
        self.encode = nn.ModuleList(
            nn.ModuleList(layer(n) for _ in range(min(n + plan.is_planar, 2))) for n in range(4)
        )
        self.up = nn.ModuleList(nn.Linear(widths[n + 1], widths[n] * count) for n, count in steps)
        self.decode = nn.ModuleList(layer(n) for n, _ in steps)
        self.last = nn.Linear(width, folded * self.classes)
        with torch.no_grad():  # Most voxels are background.
            self.last.bias.view(folded, -1)[:, 0] += np.log(5 * self.classes)

    @property
    def multiple(self) -> Array:
        """Of cells, that an input's size must be."""
        return np.prod(self.strides, axis=0)

    def forward(self, greys: Tensor, places: Tensor) -> Tensor:
        """Logits (batch, z, y, x, voxels of a cell x classes), from greys (batch, Z, Y, X,
        channels) and each cell's place (batch, z, y, x, 3) in the anatomy."""
        return self.last(self.features(greys, places))

    def features(self, greys: Tensor, places: Tensor) -> Tensor:
        cells = fold(greys, self.level.stride)
        if self.level.is_fine:
            # Beside the ones, a layer can tell its padding from the anatomy's centre.
            cells = torch.cat([cells, places, torch.ones_like(places[..., :1])], -1)
        cells, skips = self.first(cells), []
        for depth, layers in enumerate(self.encode):
            if depth:
                skips.append(cells)
                cells = self.down[depth - 1](fold(cells, self.strides[depth - 1]))
            change = cells
            for layer in layers.children():
                change = layer(change)
            cells = cells + change if change is not cells else cells
        for depth in reversed(range(len(skips))):
            cells = skips[depth] + unfold(self.up[depth](cells), self.strides[depth])
            cells = cells + self.decode[depth](cells)
        return cells

    def operations(self) -> float:
        """Multiplications for each cell, which is what a step's time goes by."""
        shares = 1 / np.cumprod([1, *np.prod(self.strides, axis=1)])
        depths = [[self.first, self.last], [], [], []]
        for depth, layers in enumerate(self.encode):
            depths[depth] += [layers, *self.decode[depth : depth + 1]]
            depths[depth] += [self.down[depth - 1], self.up[depth - 1]] if depth else []
        return float(
            shares @ [sum(it.numel() for it in nn.ModuleList(own).parameters()) for own in depths]
        )

    def to_arrays(self, prefix: str) -> Arrays:
        named = self.state_dict().items()
        return {_key(prefix, name): it.cpu().numpy().copy() for name, it in named}

    def load(self, arrays: Arrays, prefix: str) -> "Network":
        names = self.state_dict()
        self.load_state_dict({name: torch.tensor(arrays[_key(prefix, name)]) for name in names})
        return self


def _key(prefix: str, name: str) -> str:
    return f"{prefix}_{name.replace('.', '_')}"

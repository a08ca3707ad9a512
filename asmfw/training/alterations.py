"""Scans as a clinic might send them, made from training scans to provoke failures.

Unlike augmentation, an alteration may be more than a model can cope with.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array, finite, unit
from asmfw.geometry.overlap import on_one_grid
from asmfw.geometry.volume import Volume


@dataclass(eq=False)
class Altered:
    """A scan's first channel, and the true masks. `chosen` is the one that is aimed at."""

    image: Volume
    masks: list[Volume]
    chosen: int
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.image = Volume(finite(np.array(self.image, np.float32)), self.image.grid)
        self.motion = np.eye(4)
        """Still to be applied to the scan and the masks."""
        mask = self.masks[self.chosen]
        self.voxels = mask.grid.to_world(np.argwhere(mask.array))
        self.radius = float(np.cbrt(mask.millilitres * 1000 * 3 / (4 * np.pi)))
        near = self.image.crop(self.image.grid.box(mask.grid.corners, margin=self.radius / 3))
        self.interior = float(np.median(near.sample(self.voxels[:: len(self.voxels) // 500 + 1])))
        self.dark, self.bright = np.percentile(near.array[::2, ::2, ::2], [5, 95]).tolist()
        self.noise = float(np.median(np.abs(np.diff(near.array[::2, :, ::2], axis=1))))

    def direction(self) -> Array:
        return unit(self.rng.normal(size=3))

    def ball(self, size: float, height: float) -> Volume:
        """Of `size` radii, centred `height` of its own radii over an outermost voxel."""
        way, radius = self.direction(), size * self.radius
        centre = self.voxels[(self.voxels @ way).argmax()] + height * radius * way
        grid = self.image.grid.crop(self.image.grid.box(centre, margin=radius))
        offsets = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre
        return Volume(np.linalg.norm(offsets, axis=-1) < radius, grid)

    def paint(self, region: Volume, grey: float) -> None:
        block = self.image.array[self.image.grid.box(region.grid.corners)]
        block[region.array] = self.rng.normal(grey, self.noise, np.count_nonzero(region.array))


def _noise(case: Altered) -> None:
    spread = case.rng.uniform(0.3, 2) * (case.bright - case.dark)
    case.image.array[...] += spread * (case.rng.random(case.image.grid.shape, np.float32) - 0.5)


def _blur(case: Altered) -> None:
    case.image = case.image.smoothed(case.radius * case.rng.uniform(0.02, 0.2, 3))


def _inversion(case: Altered) -> None:
    """Greys beyond some level are folded back, as another modality might show them."""
    level = case.rng.uniform(1.5 * case.dark - 0.5 * case.bright, (case.dark + case.bright) / 2)
    case.image.array[...] = level - np.abs(case.image.array - level)


def _low_contrast(case: Altered) -> None:
    """Its outline fades into its surroundings, over half of it."""
    ball = case.ball(case.rng.uniform(0.7, 1.6), 0)
    box = case.image.grid.box(ball.grid.corners)
    weights = ball.smoothed(0.1 * case.radius).resampled(ball.grid).array
    grey = case.rng.normal(case.interior, case.noise, weights.shape)
    block = case.image.array[box]
    block += case.rng.uniform(0.6, 1) * weights * (grey - block)


def _neighbour(case: Altered) -> None:
    ball = case.ball(case.rng.uniform(0.6, 1.2), 0.6)
    for mask in case.masks:
        ball.array[...] &= ~mask.mask_on(ball.grid).array
    case.paint(ball, case.interior)


def _mass(case: Altered) -> None:
    """The label includes it."""
    ball = case.ball(case.rng.uniform(0.4, 1), case.rng.uniform(-0.3, 0.7))
    case.paint(ball, case.rng.uniform(case.dark, case.bright))
    for number, mask in enumerate(case.masks):
        if number == case.chosen:
            added, mask = on_one_grid(ball, mask)
            case.masks[number] = Volume(mask.array | added.array, mask.grid)
        else:
            case.masks[number] = Volume(mask.array & ~ball.mask_on(mask.grid).array, mask.grid)


def _padding(case: Altered) -> None:
    """Constant fill takes the place of one end of the scan, and of part of the structure."""
    axis, step = int(case.rng.integers(3)), int(case.rng.choice([-1, 1]))
    voxels = case.image.array.swapaxes(0, axis)[::step]
    along = case.image.grid.to_index(case.voxels)[:, axis]
    along = along if step > 0 else len(voxels) - 1 - along
    voxels[int(np.quantile(along, case.rng.uniform(0.5, 0.9))) + 1 :] = voxels.min()


def _distortion(case: Altered) -> None:
    """A far turn or stretch."""
    from scipy.linalg import expm

    way, centre = case.direction(), case.voxels.mean(axis=0)
    turn = np.cross(np.eye(3), way) * case.rng.uniform(0.3, 0.9)
    stretch = np.outer(way, way) * case.rng.uniform(0.3, 0.7) * case.rng.choice([-1, 1])
    case.motion[:3, :3] = expm(turn if case.rng.random() < 0.5 else stretch)
    case.motion[:3, 3] = centre - case.motion[:3, :3] @ centre


ALTERATIONS: dict[str, Callable[[Altered], None]] = {
    "noise": _noise,
    "low contrast": _low_contrast,
    "distortion": _distortion,
    "mass": _mass,
    "blur": _blur,
    "neighbour": _neighbour,
    "inversion": _inversion,
    "padding": _padding,
}


def altered(
    kind: str, image: Volume, masks: Sequence[Volume], rng: np.random.Generator
) -> tuple[Volume, list[Volume], Array]:
    """The image, the true masks, and a 4 x 4 matrix that is still to move them all."""
    chosen = rng.choice([number for number, it in enumerate(masks) if it.array.any()])
    case = Altered(image, list(masks), int(chosen), rng)
    ALTERATIONS[kind](case)
    return case.image, case.masks, case.motion

"""Kidney-like phantoms: a bean with a bright rim, among neighbours that touch it."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from asmfw import Array, Case, Grid, Volume

_FIELD = np.array([[-64.0, -56.0, -84.0], [64.0, 56.0, 84.0]])
_FAT, _MEDULLA, _CORTEX = -90.0, 110.0, 170.0


def kidney(seed: int, *, spacing: float | tuple[float, float, float] = (1.5, 1.5, 3.0)) -> Case:
    """One patient, in Hounsfield-like units, with its label and its centroid as the seed."""
    rng = np.random.default_rng([seed, 1])
    voxel = np.broadcast_to(np.asarray(spacing, dtype=float), 3)
    shape = tuple(np.ceil(np.ptp(_FIELD, axis=0) / voxel).astype(int))
    grid = Volume.from_array(np.empty(shape, bool), spacing=voxel, origin=_FIELD[0]).grid
    world = grid.to_world(np.moveaxis(np.indices(shape), 0, -1))

    turn = Rotation.from_rotvec(rng.normal(0, 0.12, 3)).as_matrix()
    centre, half_axes = rng.normal(0, 4, 3), rng.normal((29, 23, 52), (2.5, 2, 4))
    level = _bean((world - centre) @ turn / half_axes, rng)
    label = level < 1

    image = np.full(shape, _FAT)
    # A liver nearly as bright as the kidney, a muscle, and a loop of bowel.
    for towards, size, grey in (
        ((-0.6, -0.4, 0.7), 38, 105),
        ((0.7, 0.7, -0.2), 22, 55),
        ((-0.5, -0.8, -0.4), 15, 80),
    ):
        direction = np.array(towards) + rng.normal(0, 0.15, 3)
        direction /= np.linalg.norm(direction)
        rim = 1 / np.linalg.norm(direction @ turn / half_axes)
        middle = centre + direction * (rim + 0.85 * size)
        image[np.linalg.norm(world - middle, axis=-1) < size] = grey + rng.normal(0, 15)
    enhancement = rng.normal(0, 15)
    # Voxels on the surface are partly kidney and partly not.
    slope = np.linalg.norm(np.gradient(level), axis=0)
    share = np.clip(0.5 + (1 - level) / (slope + 1e-9), 0, 1)
    image += share * (np.where(level > 0.72, _CORTEX, _MEDULLA) + enhancement - image)
    image = ndimage.gaussian_filter(image, 1.0 / voxel) + rng.normal(0, 25, shape)
    return Case(
        id=f"kidney_{seed:03d}",
        image=Volume(image.astype(np.int16), grid),
        label=Volume(label.astype(np.uint8), grid),
        seed=_centroid(label, grid),
    )


def _bean(points: Array, rng: np.random.Generator) -> Array:
    """Below 1 inside. `points` are in units of the half axes."""
    x, y, z = np.moveaxis(points, -1, 0)
    x = x - rng.normal(0.3, 0.07) * z**2
    taper = np.exp(rng.normal(0, 0.08) * z)
    level = np.sqrt((x**2 + y**2) * taper**2 + z**2)
    hilum = (x - 0.9) ** 2 + y**2 + 4 * (z - rng.normal(0, 0.08)) ** 2
    level += rng.normal(0.35, 0.06) * np.exp(-hilum / 0.35)
    for wave in rng.normal(0, 2, (3, 3)):
        level += 0.015 * np.sin(points @ wave + rng.uniform(0, 2 * np.pi))
    return level


def _centroid(label: Array, grid: Grid) -> tuple[float, float, float]:
    x, y, z = grid.to_world(np.argwhere(label).mean(axis=0))
    return x, y, z

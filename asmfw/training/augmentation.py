"""Copies of a training case as another patient, scanner or contrast phase might have given it."""

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.grid import Box
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume


def random_appearance(
    image: Volume,
    mask: Volume,
    shape: Shape,
    rng: np.random.Generator,
    *,
    neighbours: float = 1.0,
    lesions: float = 0.3,
) -> Volume:
    """The image as float32, with other neighbours, contrast, shading, sharpness, noise and gain.

    Parameters
    ----------
    mask, shape : Volume, Shape
        The structure, which stays where it is.
    neighbours : float
        How many bodies are pressed against it, on average.
    lesions : float
        The probability that it gets a cyst.

    Examples
    --------
    >>> asmfw.random_appearance(scan, label, shape, rng).array.shape == scan.array.shape
    True
    """
    image = image.smoothed(0.0)
    image = Volume(image.array.copy(), image.grid)
    near = image.crop(image.grid.box(shape.points, margin=4 * float(image.spacing.max())))
    low, high = np.percentile(near.array[::2, ::2, ::2], [2, 98]).astype(np.float32)
    spread = max(high - low, np.float32(1e-6))
    _change_structure(near, mask, shape, lesions, rng)
    for _ in range(rng.poisson(neighbours)):
        # Not a middling grey, which would teach that a cyst at the surface lies outside.
        level = rng.uniform(0.7, 1.5) if rng.random() < 0.75 else rng.uniform(-0.5, 0)
        _add_neighbour(image, mask, shape, low + level * spread, rng)
    voxels = _as_another_scanner(Volume((image.array - low) / spread, image.grid), shape, rng)
    return Volume(voxels * np.float32(spread * rng.uniform(0.9, 1.1)) + low, image.grid)


def _change_structure(
    near: Volume, mask: Volume, shape: Shape, lesions: float, rng: np.random.Generator
) -> None:
    """Its contrast with its surroundings grows or fades, as between phases. It may get a cyst."""
    voxels, inside = near.array, _on_grid_of(near, mask)
    if inside.array.all() or not inside.array.any():
        return
    inner, outer = voxels[inside.array].mean(), voxels[~inside.array].mean()
    # The change follows the image's own edge. Following the label's would give the label away.
    region = np.minimum(2 * inside.smoothed(1.5 * near.spacing).array, 1)
    alike = np.clip((voxels - outer) / (inner - outer + np.float32(1e-30)), 0, 1)
    voxels += np.float32(rng.uniform(-0.5, 0.5)) * (inner - outer) * region * alike
    if lesions and rng.random() < lesions:
        box, weights = _ball(near, shape, rng.uniform(0.2, 0.7), -rng.uniform(0.3, 1), rng)
        weights *= inside.smoothed(0.6 * near.spacing).array[box]
        voxels[box] += weights * (outer + rng.uniform(-0.3, 0.6) * (inner - outer) - voxels[box])


def _add_neighbour(
    image: Volume, mask: Volume, shape: Shape, grey: float, rng: np.random.Generator
) -> None:
    """A bright or dark body pressed against the structure, as a gut full of gas or dye is."""
    box, weights = _ball(image, shape, rng.uniform(0.3, 1), rng.uniform(0.5, 1.2), rng)
    block = image.crop(box)
    inside = _on_grid_of(block, mask).smoothed(rng.uniform(0.6, 2) * image.spacing.min()).array
    block.array[...] += weights * np.clip(1 - 2.5 * inside, 0, 1) * (grey - block.array)


def _ball(
    image: Volume, shape: Shape, size: float, height: float, rng: np.random.Generator
) -> tuple[Box, Array]:
    """Weights in a box, for a ball of `size` radii, `height` of its own radii over a landmark."""
    landmark, radius = rng.integers(len(shape.points)), size * shape.radius
    centre = shape.points[landmark] + height * radius * shape.normals[landmark]
    box = image.grid.box(centre, margin=radius)
    block = image.grid.crop(box)
    axes = zip(
        np.indices(block.shape, sparse=True), block.to_index(centre), block.spacing, strict=True
    )
    distance = np.sqrt(sum(((index - middle) * spacing) ** 2 for index, middle, spacing in axes))
    return box, 0.9 * np.clip((radius - distance) / block.spacing.max(), 0, 1)


def _on_grid_of(image: Volume, mask: Volume) -> Volume:
    # In C order, which smoothing keeps.
    return Volume(np.ascontiguousarray(mask.mask_on(image.grid).array), image.grid)


def _as_another_scanner(image: Volume, shape: Shape, rng: np.random.Generator) -> Array:
    """With another tone curve, shading, sharpness and noise. Most greys are from 0 to 1."""
    voxels, bend = image.array, np.clip(image.array, 0, 1)
    voxels += np.float32(rng.uniform(-0.6, 0.6)) * bend * (1 - bend)
    for axis, size in enumerate(voxels.shape):
        along = np.arange(size) * image.spacing[axis] / shape.radius
        shading = 1 + 0.05 * np.sin(rng.uniform(0.3, 1.5) * along + rng.uniform(0, 2 * np.pi))
        voxels *= np.expand_dims(shading.astype(np.float32), tuple({0, 1, 2} - {axis}))
    if rng.random() < 0.3:
        voxels = image.smoothed(rng.uniform(0, 0.8, 3) * image.spacing).array
    if rng.random() < 0.5:
        voxels += np.float32(rng.uniform(0, 0.2)) * (rng.random(voxels.shape, np.float32) - 0.5)
    return voxels

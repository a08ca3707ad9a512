"""Copies of a training case as another patient, scanner or contrast phase might have given it."""

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume

_LESIONS = 0.3  # The share of copies that get one.


def random_pose(centre: Array, rng: np.random.Generator) -> Array:
    """A 4 x 4 matrix that turns, stretches and shears a little about `centre`."""
    from scipy.linalg import expm

    turn, strain = rng.normal(0, 0.11, (3, 3)), rng.normal(0, 0.03, (3, 3))
    affine = np.eye(4)
    affine[:3, :3] = expm(turn - turn.T + strain + strain.T + rng.normal(0, 0.09) * np.eye(3))
    affine[:3, 3] = centre - affine[:3, :3] @ centre
    return affine


def random_appearance(
    image: Volume, mask: Volume, shape: Shape, rng: np.random.Generator
) -> Volume:
    """With other contrast, shading, sharpness, noise and gain. `image` is float32."""
    voxels = image.array.copy()
    box = image.grid.box(shape.points, margin=4 * float(image.spacing.max()))
    low, high = np.percentile(voxels[box][::2, ::2, ::2], [2, 98]).astype(np.float32)
    spread = max(high - low, np.float32(1e-6))

    grid = image.grid.crop(box)
    inside = Volume(np.ascontiguousarray(mask.mask_on(grid).array), grid)
    if inside.array.any() and not inside.array.all():
        # The structure's contrast with its surroundings grows or fades, as between phases.
        inner, outer = voxels[box][inside.array].mean(), voxels[box][~inside.array].mean()
        # The change follows the image's own edge. Following the label's would give the label away.
        region = np.minimum(2 * inside.smoothed(1.5 * grid.spacing).array, 1)
        alike = np.clip((voxels[box] - outer) / (inner - outer + np.float32(1e-30)), 0, 1)
        voxels[box] += np.float32(rng.uniform(-0.5, 0.5)) * (inner - outer) * region * alike
        if shape.topology.kind == "surface" and rng.random() < _LESIONS:
            voxels[box] += _lesion(inside, shape, rng) * (
                np.float32(outer + rng.uniform(-0.3, 0.6) * (inner - outer)) - voxels[box]
            )

    voxels = (voxels - low) / spread
    bend = np.clip(voxels, 0, 1)
    voxels += np.float32(rng.uniform(-0.6, 0.6)) * bend * (1 - bend)
    for axis, size in enumerate(voxels.shape):
        along = np.arange(size) * image.spacing[axis] / shape.radius
        shading = 1 + 0.05 * np.sin(rng.uniform(0.3, 1.5) * along + rng.uniform(0, 2 * np.pi))
        voxels *= np.expand_dims(shading.astype(np.float32), tuple({0, 1, 2} - {axis}))
    if rng.random() < 0.3:
        voxels = Volume(voxels, image.grid).smoothed(rng.uniform(0, 0.8, 3) * image.spacing).array
    if rng.random() < 0.5:
        voxels += np.float32(rng.uniform(0, 0.2)) * (rng.random(voxels.shape, np.float32) - 0.5)
    return Volume(voxels * np.float32(spread * rng.uniform(0.9, 1.1)) + low, image.grid)


def _lesion(inside: Volume, shape: Shape, rng: np.random.Generator) -> Array:
    """Weights from 0 to 1: a ball that reaches the surface, cut off where the structure ends."""
    grid, landmark = inside.grid, rng.integers(len(shape.points))
    size = rng.uniform(0.2, 0.7) * shape.radius
    centre = shape.points[landmark] - rng.uniform(0.3, 1) * size * shape.normals[landmark]
    box, weights = grid.box(centre, margin=size), np.zeros(grid.shape, np.float32)
    block = grid.crop(box)
    distance = np.linalg.norm(
        block.to_world(np.moveaxis(np.indices(block.shape), 0, -1)) - centre, axis=-1
    )
    weights[box] = np.clip((size - distance) / grid.spacing.max(), 0, 1)
    return 0.85 * weights * inside.smoothed(0.6 * grid.spacing).array

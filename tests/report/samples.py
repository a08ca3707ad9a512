"""Results and models whose right pictures are known, made without any training."""

import numpy as np

from asmfw.geometry.alignment import align
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.geometry.tubes.rings import Rings
from asmfw.geometry.volume import Volume
from asmfw.model.contents import TrainingShape
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw_datasets.known_correspondence import phantom, sphere

MARKUP = "</script></title><img src=x onerror=alert(1)>\"'{{ 7 * 7 }}&amp;<!--"
HALF_AXES = np.array([30.0, 20.0, 40.0])


def world_of(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def centred_grid(direction=None, spacing=(1.5, 1.5, 3.0), side=130):
    shape = np.ceil(side / np.array(spacing)).astype(int)
    grid = Volume.from_array(np.empty(shape, bool), spacing=spacing, direction=direction).grid
    shift = np.eye(4)
    shift[:3, 3] = -grid.centre
    return grid.transformed(shift)


def ellipsoid_result(grid=None, dtype=np.int16):
    """Its scan brightens towards the left, twice as fast to the back, and thrice to the head."""
    grid = grid or centred_grid()
    world = world_of(grid)
    directions, surface = sphere(200)
    mask = Volume(np.linalg.norm(world / HALF_AXES, axis=-1) < 1, grid).trimmed()
    image = Volume((1000 + world @ (1, 2, 3)).astype(dtype), grid)
    shape = Shape(directions * HALF_AXES, surface)
    return Segmentation("ok", grid, "", shape, mask, image, {"volume_ml": 100.5})


def tube(bulge=8.0, bend=15.0, upward=True):
    """100 mm high and 20 mm across, with a swelling 25 mm above its middle."""
    z = np.linspace(-50, 50, 21)[:, None]
    radii = 10 + bulge * np.exp(-(((z - 25) / 12) ** 2))
    around = radii * np.exp(2j * np.pi * np.arange(24) / 24) + bend * np.cos(z / 50)
    rings = np.stack([around.real, around.imag, z + 0 * around.real], axis=-1)
    return Shape(rings[:: 1 if upward else -1].reshape(-1, 3), Rings(21, 24, not upward))


def tube_result(**options):
    shape, grid = tube(**options), centred_grid(spacing=(1.0, 1.0, 2.0))
    mask = shape.mask(grid)
    image = Volume(mask.array.astype(np.uint8) * 200, grid)
    measures = shape.topology.measures(shape.points)
    return Segmentation("ok", grid, "", shape, mask.trimmed(), image, measures)


def model_of(shapes, recipe=None, ids=None, covariates=lambda n: {}, cleaning=lambda n: ()):
    ids = ids or [f"case_{n}" for n in range(len(shapes))]
    training = [
        TrainingShape(name, name, shape, False, covariates(n), cleaning(n))
        for n, (name, shape) in enumerate(zip(ids, shapes, strict=True))
    ]
    return Model(LinearModel.from_shapes(align(shapes)[0]), recipe, tuple(training))


def organs(count, bulge=lambda n: 0.0):
    return [phantom(n, bulge=bulge(n)).shape(300) for n in range(count)]

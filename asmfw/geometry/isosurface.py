"""A mask's smooth surface: as a field whose 0.5 level it is, and as a mesh."""

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.sampling import sample_frames
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface, volume_and_centroid
from asmfw.geometry.volume import Volume


def smooth_field(mask: Volume) -> Volume:
    """A float32 field, 1 inside and 0 outside, without the voxels' steps. Thin parts survive."""
    mask = mask.padded(3)
    field = ndimage.gaussian_filter(mask.array.astype(np.float32), 0.7, truncate=3)
    lost = mask.array & ~ndimage.binary_dilation(field > 0.5)
    if lost.any():
        thin = ndimage.binary_dilation(lost, np.ones((3, 3, 3)), mask=mask.array)
        field[thin] = np.maximum(field[thin], 0.8)
    return Volume(np.ascontiguousarray(field), mask.grid)


def isosurface(field: Volume) -> Shape:
    """The closed, outward mesh of the field's 0.5 level, by marching cubes."""
    from skimage.measure import marching_cubes

    # Values at the level itself would give triangles without area.
    offsets = field.padded(1).array - np.float32(0.5)
    offsets = np.where(np.abs(offsets) < 0.01, np.float32(0.01), offsets)
    indices, faces, _, _ = marching_cubes(offsets, 0.0)
    vertices = field.grid.to_world(indices - 1)
    outward = volume_and_centroid(vertices, faces)[0] > 0
    return Shape(vertices, Surface(faces if outward else faces[:, ::-1]))


def snapped(shape: Shape, field: Volume, reach: float) -> Shape:
    """Each landmark moved along its normal to the nearest 0.5 level, if one is within `reach`."""
    offsets = np.linspace(-reach, reach, 17)
    values = sample_frames(field, shape.points, shape.normals[:, None], offsets[:, None]) - 0.5
    inner, outer = values[:, :-1], values[:, 1:]
    fraction = inner / np.maximum(inner - outer, 1e-9)
    crossings = np.where((inner >= 0) & (outer < 0), offsets[:-1] + fraction * reach / 8, np.inf)
    nearest = crossings[np.arange(len(values)), np.abs(crossings).argmin(axis=1)]
    return shape.displaced(np.where(np.isfinite(nearest), nearest, 0.0))


def even_surface(field: Volume, landmarks: int) -> Shape:
    """A mesh of the field's 0.5 level with exactly `landmarks` evenly spread vertices."""
    from asmfw.geometry.remeshing import collapse_edges, flip_edges

    shape = isosurface(field)
    edge = np.sqrt(_area(shape) / landmarks)
    # A lattice of the patient's axes makes the mesh independent of the voxel order.
    grid = Grid.around(shape.points, min(0.6 * edge, field.spacing.min()), margin=edge)
    shape = isosurface(field.resampled(grid))
    while len(shape.points) > landmarks:
        goal = max(landmarks, int(0.7 * len(shape.points)))
        vertices, faces = collapse_edges(shape.points, shape.topology.faces, goal)
        if len(vertices) == len(shape.points):
            raise InputError(f"{landmarks} landmarks are too few for this surface. Ask for more.")
        shape = Shape(vertices, Surface(faces))
    for _ in range(8):
        shape = Shape(shape.points, Surface(flip_edges(shape.points, shape.topology.faces)))
        shape = snapped(relaxed(shape), field, edge)
    surface = Surface(shape.topology.faces)
    return Shape(surface.unfolded(shape.points), surface)


def relaxed(shape: Shape) -> Shape:
    """Each landmark slid, within the surface, half-way to the mean of its neighbours."""
    pull: Array = shape.topology.neighbour_mean @ shape.points - shape.points
    normals = shape.normals
    pull -= normals * np.einsum("nx,nx->n", pull, normals)[:, None]
    return shape.with_points(shape.points + 0.5 * pull)


def _area(shape: Shape) -> float:
    a, b, c = (shape.points[corner] for corner in shape.topology.faces.T)
    return float(np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2)

"""A mask's smooth surface: as a field whose 0.5 level it is, and as a mesh."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.probes import area_of
from asmfw.geometry.sampling import sample_frames
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.geometry.topology import volume_and_centroid
from asmfw.geometry.volume import Volume

# The field's mean inside a mask. From the first to the second, ever more lost volume is restored.
_THICK, _THIN = 0.855, 0.83
_LEVELS = (0.5, 0.4)


def smooth_field(mask: Volume) -> Volume:
    """A float32 field, 1 inside and 0 outside, without the voxels' steps.

    Thin parts survive, and a thin structure keeps its volume.

    Parameters
    ----------
    mask : Volume of bool

    Examples
    --------
    >>> field = asmfw.smooth_field(case.read_label())
    >>> field.sample(np.array([shape.centroid, shape.centroid + 500])).round()
    array([1., 0.], dtype=float32)
    """
    mask = mask.padded(3)
    field = ndimage.gaussian_filter(mask.array.astype(np.float32), 0.7, truncate=3)
    lost = mask.array & ~ndimage.binary_dilation(field > 0.5)
    # A sheet one voxel thick peaks at 0.57, too faint to be meshed. Wide ones are kept whole.
    faint = mask.array & (field < 0.6)
    far = faint & ~ndimage.binary_dilation(field >= 0.6, iterations=8, mask=mask.array)
    if far.any():
        lost |= ndimage.binary_dilation(far, iterations=8, mask=faint)
    if lost.any():
        thin = ndimage.binary_dilation(lost, np.ones((3, 3, 3)), mask=mask.array)
        field[thin] = np.maximum(field[thin], 0.8)
    smooth = Volume(np.ascontiguousarray(field), mask.grid)
    # Blurring costs a structure that is a few voxels thick up to a quarter of its volume.
    thinness = (_THICK - field[mask.array].mean()) / (_THICK - _THIN) if mask.array.any() else 0
    if thinness <= 0:
        return smooth

    def at(level: float) -> Volume:
        return Volume(np.minimum(smooth.array * np.float32(0.5 / level), 1), mask.grid)

    volumes = [isosurface(at(level)).volume for level in _LEVELS]
    level = np.interp(np.count_nonzero(mask.array) * mask.grid.voxel_volume, volumes, _LEVELS)
    return at(0.5 + min(thinness, 1) * (level - 0.5))


def isosurface(field: Volume) -> Shape:
    """The closed, outward mesh of the field's 0.5 level, by marching cubes.

    Parameters
    ----------
    field : Volume
        Over 0.5 inside, as from :func:`smooth_field`.

    Examples
    --------
    >>> field = asmfw.smooth_field(ball.mask(asmfw.Grid.around(ball.points, 1.0, margin=2)))
    >>> round(asmfw.isosurface(field).radius)
    18
    """
    from skimage.measure import marching_cubes

    # Values at the level itself would give triangles without area.
    offsets = field.padded(1).array - np.float32(0.5)
    offsets = np.where(np.abs(offsets) < 0.01, np.float32(0.01), offsets)
    indices, faces, _, _ = marching_cubes(offsets, 0.0)
    vertices = field.grid.to_world(indices - 1)
    outward = volume_and_centroid(vertices, faces)[0] > 0
    return Shape(vertices, Surface(faces if outward else faces[:, ::-1]))


def snapped(shape: Shape, field: Volume, reach: float) -> Shape:
    """Each landmark moved along its normal to the nearest 0.5 level, if one is within `reach`.

    Parameters
    ----------
    shape : Shape
    field : Volume
    reach : float
        In mm, each way.

    Examples
    --------
    >>> field = asmfw.smooth_field(ball.mask(asmfw.Grid.around(ball.points, 1.0, margin=2)))
    >>> round(asmfw.snapped(ball.with_points(ball.points / 2), field, reach=12).radius)
    18
    """
    offsets = np.linspace(-reach, reach, 17)
    values = sample_frames(field, shape.points, shape.normals[:, None], offsets[:, None]) - 0.5
    inner, outer = values[:, :-1], values[:, 1:]
    fraction = inner / np.maximum(inner - outer, 1e-9)
    crossings = np.where((inner >= 0) & (outer < 0), offsets[:-1] + fraction * reach / 8, np.inf)
    nearest = crossings[np.arange(len(values)), np.abs(crossings).argmin(axis=1)]
    return shape.displaced(np.where(np.isfinite(nearest), nearest, 0.0))


def even_surface(field: Volume, landmarks: int) -> Shape:
    """A mesh of the field's 0.5 level with exactly `landmarks` evenly spread vertices.

    Parameters
    ----------
    field : Volume
    landmarks : int

    Examples
    --------
    >>> asmfw.even_surface(asmfw.smooth_field(case.read_label()), 150).points.shape
    (150, 3)
    """
    from asmfw.geometry.meshing.remeshing import subdivide

    shape = isosurface(field)
    edge = np.sqrt(area_of(shape) / landmarks)
    shape = without_crumbs(shape)
    pieces, euler = pieces_of(shape)
    # A lattice of the patient's axes makes the mesh independent of the voxel order. It may pinch
    # off a crumb, which is dropped, or make a handle, and then another lattice is tried.
    for spacing in min(0.6 * edge, field.spacing.min()) * np.array([1.0, 0.9, 0.8, 0.7]):
        fine = isosurface(field.resampled(Grid.around(shape.points, spacing, margin=edge)))
        fine = _largest(fine, pieces.max() + 1)
        if pieces_of(fine)[1] == euler:
            shape = fine
            break
    while len(shape.points) < landmarks:
        vertices, faces = subdivide(*shape.mesh)
        shape = Shape(vertices, Surface(faces))
    for _ in range(6):
        even = remeshed(shape, landmarks, partial(snapped, field=field, reach=edge))
        if not Surface(even.topology.faces).folded(even.points).any():
            break
        # What is still folded has been squeezed flat, so another pass collapses it.
        vertices, faces = subdivide(*even.mesh)
        shape = Shape(vertices, Surface(faces))
    return even


def remeshed(shape: Shape, landmarks: int, project: Callable[[Shape], Shape]) -> Shape:
    """A finer mesh thinned to `landmarks` even vertices, which `project` keeps on its surface.

    Parameters
    ----------
    shape : Shape
        Closed, with more than `landmarks` points.
    landmarks : int
    project : callable
        Takes a shape near the surface, and gives it on the surface.

    Examples
    --------
    >>> coarse = asmfw.remeshed(ball, 80, lambda it: it.with_points(18 * asmfw.unit(it.points)))
    >>> len(coarse.points), round(coarse.radius)
    (80, 18)
    """
    from asmfw.geometry.meshing.remeshing import collapse_edges

    while (surplus := len(shape.points) - landmarks) > 0:
        goal = max(landmarks + surplus // 2, int(0.7 * len(shape.points)))
        vertices, faces, _ = collapse_edges(shape.points, shape.topology.faces, goal)
        if len(vertices) == len(shape.points):
            raise InputError(f"{landmarks} landmarks are too few for this surface. Ask for more.")
        shape = Shape(vertices, Surface(faces))
        # Crevices too narrow for the mesh shrink here, so that the next collapses remove them.
        if surplus < 2 * landmarks:
            shape = _tidied(shape, project)
    for _ in range(3):
        shape = _tidied(shape, project)
    surface = Surface(shape.topology.faces)
    return Shape(surface.unfolded(shape.points), surface)


def _tidied(shape: Shape, project: Callable[[Shape], Shape]) -> Shape:
    from asmfw.geometry.meshing.remeshing import flip_edges

    surface = Surface(flip_edges(*shape.mesh))
    points = project(relaxed(Shape(shape.points, surface))).points
    return Shape(surface.unfolded(points, attempts=15), surface)


def pieces_of(shape: Shape) -> tuple[Array, int]:
    """Which piece of a closed mesh each vertex is in, and the count of pieces less handles.

    Parameters
    ----------
    shape : Shape

    Returns
    -------
    pieces : (n,) ndarray of int
    euler : int
        Half the Euler characteristic: 1 for a ball, and 0 for a ring.

    Examples
    --------
    >>> pieces, euler = asmfw.pieces_of(ball)
    >>> np.unique(pieces).tolist(), euler
    ([0], 1)
    """
    return shape.topology.parts, (2 * len(shape.points) - len(shape.topology.faces)) // 4


def without_crumbs(shape: Shape) -> Shape:
    """Less the pieces with under a hundredth of the largest's vertices, which smoothing sheds."""
    pieces = pieces_of(shape)[0]
    sizes = np.bincount(pieces)
    return only(shape, (sizes > 0.01 * sizes.max())[pieces])


def only(shape: Shape, kept: Array) -> Shape:
    """The whole pieces whose vertices (n,) are marked."""
    if kept.all():
        return shape
    faces = shape.topology.faces
    return Shape(shape.points[kept], Surface((np.cumsum(kept) - 1)[faces[kept[faces[:, 0]]]]))


def _largest(shape: Shape, count: int) -> Shape:
    pieces = pieces_of(shape)[0]
    return only(shape, np.isin(pieces, np.argsort(-np.bincount(pieces), kind="stable")[:count]))


def relaxed(shape: Shape) -> Shape:
    """Each landmark slid, within the surface, half-way to the mean of its neighbours.

    Parameters
    ----------
    shape : Shape

    Examples
    --------
    >>> round(asmfw.relaxed(ball).radius)
    18
    """
    pull: Array = shape.topology.neighbour_mean @ shape.points - shape.points
    normals = shape.normals
    pull -= normals * np.einsum("nx,nx->n", pull, normals)[:, None]
    return shape.with_points(shape.points + 0.5 * pull)

"""From a finished fit to a mask on the scan's own voxels, which passes through the prompts."""

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.constraints import Constraints, evenly_spaced
from asmfw.geometry.grid import Grid
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import Fit

_BUMP = 0.65  # The width of a correction, as a share of its miss.
_SURE = 3.0  # How many voxels of distance one unit of log-odds counts as.


def make_mask(
    shape: Shape, probability: Volume | None, grid: Grid, constraints: Constraints
) -> Volume:
    """A block of `grid`: the inside of the shape, or else where `probability` is over a half."""
    corners = shape.points if probability is None else probability.grid.corners
    drawn = np.concatenate([corners, *constraints.contours, constraints.points])
    block = grid.crop(grid.box(drawn, margin=float(grid.spacing.max())))
    solid = shape.mask(block)
    mask = solid
    if probability is not None:
        chances = probability.resampled(block).array
        inside = _attached(chances >= 0.5, solid.array)
        mask = shape.topology.clip(Volume(inside, block), shape.points)
        if corrections := corrections_in(constraints, shape):
            mask = _following(mask, chances, corrections)
    for contour in constraints.contours:
        mask = _with_contour(mask, contour, constraints.contours)
    return mask.trimmed()


def corrections_in(constraints: Constraints, shape: Shape) -> Constraints:
    """All but a tube's end contours, which define the tube rather than correct it."""
    if shape.topology.kind == "surface":
        return constraints
    heights = [contour[:, 2].mean() for contour in constraints.contours]
    between = tuple(constraints.contours[n] for n in np.argsort(heights)[1:-1])
    return Constraints(between, constraints.points)


def _attached(inside: Array, solid: Array) -> Array:
    """Without the pieces that lie mostly outside the fitted shape."""
    from scipy import ndimage

    pieces, count = ndimage.label(inside)
    if count < 2:
        return inside
    sizes, shared = (
        np.bincount(pieces[it], minlength=count + 1) for it in (inside, inside & solid)
    )
    kept = (2 * shared > sizes) | (shared == shared.max())
    kept[0] = False
    return kept[pieces]


def mean_miss(fit: Fit, constraints: Constraints) -> float:
    """How far the constraints lie from the probability's half level, on average, in mm."""
    places, probability = _places(constraints), fit.state.probability
    assert probability is not None
    grid = probability.grid.crop(
        probability.grid.box([*places, *probability.grid.corners], clip=False)
    )
    mask = Volume(probability.array >= 0.5, probability.grid).mask_on(grid)
    return float(np.abs(_signed_distance(mask).sample(places)).mean())


def _following(mask: Volume, chances: Array, constraints: Constraints) -> Volume:
    """The boundary, moved through each place by a bump about as wide as the miss there."""
    places, grid = _places(constraints), mask.grid
    distance = _signed_distance(mask)
    misses, voxel = distance.sample(places), np.cbrt(grid.voxel_volume)
    widths = np.maximum(_BUMP * np.abs(misses), voxel)
    # Centred between the place and the old boundary, so that a bump fills the gap between them.
    ahead, behind = (distance.sample(places[:, None] + it * np.eye(3)) for it in (voxel, -voxel))
    centres = places - unit(ahead - behind) * (0.5 * misses + np.sign(misses) * voxel / 2)[:, None]
    # Voxels that the classifier was sure of are the last to change sides.
    sureness = np.abs(np.log((chances + 0.005) / (1.005 - chances)))
    distance.array[...] += np.sign(distance.array) * sureness * _SURE * voxel
    for _ in range(3):  # Bumps overlap, so each is corrected in turn for the others.
        for n in np.argsort(-widths, kind="stable"):
            box = grid.box(centres[n], margin=3 * widths[n])
            block = grid.crop(box)
            near = block.to_world(np.moveaxis(np.indices(block.shape), 0, -1))
            bump = np.exp(-np.square(near - centres[n]).sum(axis=-1) / (2 * widths[n] ** 2))
            height = distance.sample(places[n]) / max(Volume(bump, block).sample(places[n]), 0.2)
            distance.array[box] -= height * bump
    return Volume(distance.array < 0, grid)


def _places(constraints: Constraints) -> Array:
    return np.concatenate(
        [constraints.points, *(evenly_spaced(it, 30) for it in constraints.contours)]
    )


def _signed_distance(mask: Volume) -> Volume:
    """In mm, and negative inside."""
    from scipy.ndimage import distance_transform_edt

    voxels, half = mask.padded(1).array, mask.spacing.min() / 2
    outside, inside = (distance_transform_edt(it, mask.spacing) for it in (~voxels, voxels))
    distance = np.where(voxels, half - inside, outside - half)[1:-1, 1:-1, 1:-1]
    return Volume(np.ascontiguousarray(distance, dtype=np.float32), mask.grid)


def _with_contour(mask: Volume, contour: Array, contours: tuple[Array, ...]) -> Volume:
    """If the contour lies in one of the grid's slices, that slice becomes what was drawn on it."""
    from skimage.measure import grid_points_in_poly

    grid = mask.grid
    indices = grid.to_index(contour)
    axis = int(np.ptp(indices, axis=0).argmin())
    level = round(float(indices[:, axis].mean()))
    if np.abs(indices[:, axis] - level).max() > 0.5 or not 0 <= level < grid.shape[axis]:
        return mask
    voxels = mask.array.copy()
    plane = np.moveaxis(voxels, axis, 0)[level]
    plane[:] = False
    for other in map(grid.to_index, contours):
        if np.abs(other[:, axis] - level).max() <= 0.5:
            plane |= grid_points_in_poly(plane.shape, np.delete(other, axis, axis=1))
    return Volume(voxels, grid)

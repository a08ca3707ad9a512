"""Making a voxelwise result pass through the points and contours that a user gave."""

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.constraints import Constraints, evenly_spaced
from asmfw.geometry.volume import Volume

_BUMP = 0.65  # The width of a correction, as a share of its miss.
_SURE = 3.0  # How many voxels of distance one unit of log-odds counts as.


def mean_miss(probability: Volume, corrections: Constraints) -> float:
    """How far the corrections lie from the probability's half level, in mm."""
    places = places_of(corrections)
    return float(np.abs(_signed_distance(_widened(probability, places)).sample(places)).mean())


def corrected(probability: Volume, corrections: Constraints) -> Volume:
    """With its half level moved through each place, by a bump about as wide as the miss there."""
    from scipy.ndimage import binary_dilation

    places = places_of(corrections)
    probability = _widened(probability, places)
    grid, chances, distance = probability.grid, probability.array, _signed_distance(probability)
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
    changed = binary_dilation((distance.array < 0) != (chances >= 0.5))
    level = np.clip(0.5 - distance.array / (4 * _SURE * voxel), 0, 1)
    return Volume(np.where(changed, level, chances), grid)


def with_drawn_slices(mask: Volume, contours: tuple[Array, ...]) -> Volume:
    """A contour in one of the grid's slices replaces the pieces of the mask that it overlaps."""
    from scipy import ndimage
    from skimage.measure import grid_points_in_poly

    voxels, drawn = mask.array.copy(), np.zeros(mask.grid.shape, bool)
    for indices in map(mask.grid.to_index, contours):
        axis = int(np.ptp(indices, axis=0).argmin())
        level = round(float(indices[:, axis].mean()))
        if np.abs(indices[:, axis] - level).max() <= 0.5 and 0 <= level < mask.grid.shape[axis]:
            plane, filled = (np.moveaxis(it, axis, 0)[level] for it in (voxels, drawn))
            inside = grid_points_in_poly(plane.shape, np.delete(indices, axis, axis=1))
            pieces, _ = ndimage.label(plane)
            plane[np.isin(pieces, pieces[inside])] = False
            filled |= inside
    return Volume(voxels | drawn, mask.grid)


def places_of(corrections: Constraints) -> Array:
    along = [evenly_spaced(contour, 30) for contour in corrections.contours]
    return np.concatenate([corrections.points, *along])


def _widened(probability: Volume, places: Array) -> Volume:
    """With zeros added, so that it holds the places."""
    grid = probability.grid
    box = grid.box([*places, *grid.corners], margin=2 * grid.spacing.max(), clip=False)
    border = [(-part.start, part.stop - size) for part, size in zip(box, grid.shape, strict=True)]
    return Volume(np.pad(probability.array, border), grid.crop(box))


def _signed_distance(probability: Volume) -> Volume:
    """To the half level, in mm, and negative inside."""
    from scipy.ndimage import distance_transform_edt

    voxels, spacing = probability.array >= 0.5, probability.spacing
    outside, inside = (distance_transform_edt(it, spacing) for it in (~voxels, voxels))
    distance = np.where(voxels, spacing.min() / 2 - inside, outside - spacing.min() / 2)
    return Volume(distance.astype(np.float32), probability.grid)

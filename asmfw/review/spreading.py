"""Which voxels round a correction were wrong as well.

The voxels that a person has shown to be wrong are the seeds. Each voxel near them gets log odds
of being wrong too, from where it lies and from its grey value. The region that best trades those
odds against a surface off the scan's edges then changes sides.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.geometry.volume import Volume
from asmfw.review.blocks import (
    attached,
    box_of,
    distance_to,
    likelihood_ratio,
    on_block,
    thinned,
    voxels_at,
)

# Log odds for a unit of each cue, after a click and after a drawing.
_WEIGHTS = {
    "constant": (1.45, 0.4),
    "deeper than the seeds": (-2.4, -1.7),
    "grey of the other side": (0.5, 0.6),
    "grey unlike the seeds": (-0.5, -0.7),
    "along the slice": (-1.4, -0.8),
    "across slices": (-1.3, -0.8),
    "between slices of the other side": (0.7, 0.9),
    "surrounded by the other side": (1.1, 1.7),
    "grey nearer the seeds' than that beyond": (0.4, 0.0),
}
_SURFACE, _EDGE, _SMOOTH, _THICK = 0.15, 2.0, 0.2, 0.3
_VOXELS, _ROUNDS, _CERTAIN = 80_000, 40, 30


@dataclass(frozen=True)
class Correction:
    """On a block of the scan."""

    seeds: Array
    """They are all inside the mask, or all outside."""
    held: Array
    """The voxels that must stay as they are."""
    axis: int
    """Across the seeds' slice."""
    thickness: float
    """Of the error, in mm."""
    beyond: Array | None = None
    """For a click, points just past the true boundary."""


def spread(old: Volume, scan: Volume, correction: Correction, radius: float) -> Array:
    """The voxels of the block `old` that change sides. `radius` is the structure's, in mm."""
    from asmfw.review.minimal_cut import minimal_cut

    block, seeds, axis = old.grid, correction.seeds, correction.axis
    if not seeds.any():
        return seeds
    few = list(thinned(block, _VOXELS))
    step = few[axis].step
    few[axis] = slice(int(np.nonzero(seeds)[axis][0]) % step, None, step)
    box, is_open = tuple(few), old.array == old.array[seeds][0]
    grid, same = block.crop(box), is_open[box]
    sown = np.zeros(grid.shape, bool)
    sown[voxels_at(grid, block.to_world(np.argwhere(seeds)))] = True
    grey = np.asarray(scan.array[box_of(block)][box], np.float32)
    grey = ndimage.gaussian_filter(grey, 0.7 * grid.spacing.min() / grid.spacing)

    cues, greys = _cues(Volume(grey, grid), same, sown, correction, radius)
    odds = np.zeros(grid.shape, np.float32)
    for name, cue in cues.items():
        odds += _WEIGHTS[name][correction.beyond is None] * cue
    odds[correction.held[box]], odds[sown | ~same] = -_CERTAIN, _CERTAIN
    faces = _faces(greys, grid.spacing) * np.float32(correction.thickness + radius / 4)
    share = minimal_cut(odds, faces, (odds > 0).astype(np.float32), _ROUNDS)
    is_wrong = (on_block(Volume(share, grid), block) > 0.5) & is_open & ~correction.held
    return attached(is_wrong | seeds, seeds)


def _cues(
    scan: Volume, same: Array, seeds: Array, correction: Correction, radius: float
) -> tuple[dict[str, Array], Array]:
    """Also the greys, in units of their spread near the seeds. `same` is the seeds' side."""
    axis, spacing = correction.axis, scan.spacing
    along = np.expand_dims(distance_to(seeds.max(axis), np.delete(spacing, axis)), axis)
    slices = np.indices(same.shape, sparse=True)[axis] - np.nonzero(seeds)[axis][0]
    across = np.abs(slices) * spacing[axis]
    near = np.hypot(along, across) < correction.thickness + 0.4 * radius
    grey = scan.array / np.float32(scan.array[near].std() or 1)
    unlike = np.abs(grey - np.median(grey[seeds]))
    tissue = likelihood_ratio(grey, grey[near & ~same], grey[near & same & ~seeds])
    depth, other = distance_to(~same, spacing), (~same).astype(np.float32)
    cues = {
        "constant": np.ones(1),
        "deeper than the seeds": np.minimum(depth / max(depth[seeds].max(), spacing.min()), 6),
        "grey of the other side": np.clip(tissue, -2, 2),
        "grey unlike the seeds": np.minimum(unlike, 2),
        "along the slice": along / radius,
        "across slices": np.sqrt(across / radius),
        "between slices of the other side": ndimage.convolve1d(other, [0.5, 0, 0.5], axis),
        "surrounded by the other side": ndimage.gaussian_filter(other, 0.15 * radius / spacing),
    }
    if correction.beyond is not None:
        past = Volume(grey, scan.grid).sample(correction.beyond).mean()
        cues["grey nearer the seeds' than that beyond"] = np.clip(abs(grey - past) - unlike, -1, 1)
    return cues, grey


def _faces(grey: Array, spacing: Array) -> Array:
    """What it costs to part each voxel from the next: less on an edge, or between thick slices."""
    steps = np.array([np.diff(grey, axis=n, append=grey.take([-1], n)) for n in range(3)])
    areas = _SURFACE / spacing * np.where(spacing > 2.5 * spacing.min(), _THICK, 1)
    faces = (_SMOOTH + np.exp(-_EDGE * steps**2)) * areas.astype(np.float32)[:, None, None, None]
    faces[0, -1] = faces[1, :, -1] = faces[2, :, :, -1] = 0
    return faces

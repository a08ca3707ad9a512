"""From a label as drawn to one outline a slice, or to the reason why it is no single tube."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from asmfw import Array, Grid, InputError, Prompt, TubeEnds, Volume, name_slice, trace

_LARGE = 0.2  # Of the tube's cross-section: from here on, a piece is never a stray island.
_SPECK = 0.03  # Below this, it always is.
_RUN = 5  # This many adjoining slices show that a label is meant to fill every slice.


@dataclass(frozen=True, eq=False)
class Tube:
    outlines: list[Array]
    """From the feet up."""
    normal: Array
    """Of their planes."""
    ends: Array
    """The heights of both, along the normal."""
    cleaning: list[str]
    """How the outlines differ from the label."""


def tube_of(label: Volume, prompt: Prompt) -> Tube:
    grid, axis = label.grid, label.grid.slice_axis
    normal = grid.plane_normal(axis)
    ends = TubeEnds.of(prompt.contours, grid) if prompt.contours else None
    box, drawn_ends = [slice(0, size) for size in grid.shape], {}
    if ends is not None:
        drawn_ends = dict(zip(ends.slices, ends.contours, strict=True))
        first, stop = np.clip([min(drawn_ends), max(drawn_ends) + 1], 0, grid.shape[axis])
        box[axis] = slice(int(first), int(stop))
    if not np.any(label.array[tuple(box)]):
        where = " and ".join(name_slice(grid, line.mean(axis=0)) for line in drawn_ends.values())
        raise InputError(
            f"the label is empty{' between ' + where if where else ''}. Check that the label "
            "and the contours belong to this scan."
        )
    block = label.crop(tuple(box)).trimmed()
    offset = block.grid.first_index[axis] - grid.first_index[axis]
    drawn = np.moveaxis(block.array != 0, axis, 0)
    order = [axis, *np.delete(range(3), axis)]
    seed = None if prompt.seed is None else block.grid.to_index(prompt.seed)[order]
    stack = _without_islands(drawn, seed)

    outlines, rivals, areas = {}, np.zeros(len(stack)), np.zeros(len(stack))
    solid = np.zeros_like(stack)
    for index in np.flatnonzero(stack.any(axis=(1, 2))).tolist():
        pieces, _ = ndimage.label(ndimage.binary_fill_holes(stack[index]), np.ones((3, 3)))
        sizes = np.bincount(pieces[pieces > 0])
        rivals[index], areas[index] = np.sort(sizes)[-2:]
        solid[index] = pieces == sizes.argmax()
        outlines[offset + index] = trace(solid[index], block.grid, axis, index)
    for index in _branched(areas, rivals)[:1]:
        raise InputError(
            f"the label has two outlines on {name_slice(grid, outlines[offset + index].mean(0))}, "
            "so the tube branches. Erase the branch, or give end contours that leave it out."
        )
    outlines = drawn_ends | outlines
    _check_gaps(outlines, grid)
    ordered = sorted(outlines.values(), key=lambda outline: outline[0] @ normal)
    tips = np.array([ordered[0][0], ordered[-1][0]]) if ends is None else ends.centres
    return Tube(ordered, normal, tips @ normal, _changes(drawn, solid, grid))


def _changes(drawn: Array, solid: Array, grid: Grid) -> list[str]:
    changes = {"removed separate pieces": drawn & ~solid, "filled holes": solid & ~drawn}
    return [
        f"{what} of {voxels.sum() * grid.voxel_volume / 1000:.3g} ml on {slices} slice(s)"
        for what, voxels in changes.items()
        if (slices := voxels.any(axis=(1, 2)).sum())
    ]


def _without_islands(stack: Array, seed: Array | None) -> Array:
    """The slices (slices, rows, columns) without stray islands or a second, parallel tube."""
    components, count = ndimage.label(stack, np.ones((3, 3, 3)))
    if count == 1:
        return stack
    areas = np.array([np.bincount(part[part > 0], minlength=count + 1) for part in components])
    girth, main = areas.max(axis=0), areas.sum(axis=0).argmax()
    typical = np.median(areas[areas[:, main] > 0, main])
    kept = girth >= _LARGE * typical
    if np.count_nonzero(areas[:, main]) < _RUN:
        # Slices drawn apart touch nothing: a narrow one belongs if it is in line with the rest.
        in_line = np.unique(components[:, kept[components].any(axis=0)])
        kept[in_line] |= girth[in_line] >= _SPECK * typical
    elif seed is not None:
        voxels = np.argwhere(kept[components])
        nearest = components[tuple(voxels[np.linalg.norm(voxels - seed, axis=1).argmin()])]
        kept &= (areas[areas[:, nearest] > 0] > 0).mean(axis=0) < 0.9
        kept[nearest] = True
    return kept[components]


def _branched(areas: Array, rivals: Array) -> list[int]:
    """The slices whose second largest piece is large, or is small but runs on for three."""
    visible = rivals >= max(_SPECK * np.median(areas[areas > 0]), 4)
    lasting = ndimage.binary_opening(visible, np.ones(3))
    return np.flatnonzero(lasting | (visible & (rivals >= _LARGE * areas))).tolist()


def _check_gaps(outlines: dict[int, Array], grid: Grid) -> None:
    indices = sorted(outlines)
    if len(indices) == 1:
        raise InputError(
            f"the label is only on {name_slice(grid, outlines[indices[0]].mean(axis=0))}. Draw "
            "the tube on at least its top and bottom slices."
        )
    steps = np.diff(indices)
    if (steps == 1).mean() >= 1 - 1 / (_RUN - 1) and steps.max() > 1:
        before = np.flatnonzero(steps > 1)[0]
        empty = outlines[indices[before]].mean(axis=0) + grid.affine[:3, grid.slice_axis]
        raise InputError(
            f"the label has a gap of {steps[before] - 1} slice(s) from {name_slice(grid, empty)}, "
            "though it fills the others. Fill the gap, or give end contours that leave it out."
        )

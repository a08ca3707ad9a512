"""Small handles are removed from a solid with the least change. A ring keeps its hole.

A handle goes either by plugging its hole or by cutting its bridge, whichever changes fewer voxels.
What is judged is the smooth surface that landmarks lie on, not the voxels' own.

A hole is real, and is kept, if it admits a ball with a fifth of the radius of a sphere of the
solid's volume. But its bridge is cut if that is a thread: at most 0.4 times as thick as the solid,
with a cross-section under 2.5% of the volume to the power 2/3 and under 13 mm².

One front spreads inward from outside the solid, and another outward from its thickest place. Both
take the roomiest voxels first, and only those that leave their topology unchanged. The sheets where
a front meets itself are the plugs and the cuts. Repairs that smoothing wears away are widened. The
order of the voxels in the file matters only at rare cells that marching cubes finds ambiguous.
"""

from itertools import permutations, product

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.geometry.grid import Box, Grid
from asmfw.geometry.meshing.handles_kernel import depth_of, spread
from asmfw.geometry.meshing.isosurface import isosurface, pieces_of, smooth_field
from asmfw.geometry.volume import Volume

_REAL_HOLE = 0.2  # A real hole admits a ball of this share of the equal-volume sphere's radius.
# A bridge is a mere thread, and is cut however wide its hole, if it is this thin beside the
# solid's thickest place, and its cross-section is this share of the volume to the power 2/3.
_THREAD_DEPTH, _THREAD_AREA = 0.4, 0.025
_THICKEST_THREAD = 13.0  # In mm². A hip's ramus is as slender beside its bone, and is no thread.
_LEVEL = 0.49  # `isosurface` counts values just under 0.5 as inside.
_CRUMB = 0.01  # Smoothing may detach this share of the solid. More than that is joined again.
_ROUNDS, _CUTTING_ROUNDS = 20, 4
_CUBE = np.ones((3, 3, 3), bool)


def without_cavities(voxels: Array) -> Array:
    gaps, _ = ndimage.label(~np.pad(voxels, 1))
    return (gaps != gaps[0, 0, 0])[1:-1, 1:-1, 1:-1]


def without_handles(solid: Volume, allowance: float) -> Array:
    """The voxels of one solid, changed until its smooth surface has only real holes.

    Handles are left where removing them would change more than `allowance` voxels.
    """
    # Ties are broken in array order, so the array is first turned to the patient's axes.
    cosines = np.abs(solid.direction).round(6)
    order = list(max(permutations(range(3)), key=lambda order: cosines[:, order].trace()))
    axes = solid.grid.affine[:3, order]
    signs = np.where(axes.diagonal() < 0, -1, 1)
    flips = tuple(slice(None, None, sign) for sign in signs)
    upright = np.ascontiguousarray(solid.array.transpose(order)[flips])
    voxels = _without_handles(upright, axes * signs, allowance)[flips].transpose(np.argsort(order))
    if order == [0, 1, 2] and signs.min() > 0:
        return voxels
    # Marching cubes settles a few ambiguous cells by array order, so the label's own is checked.
    allowance -= np.count_nonzero(voxels != solid.array)
    return _without_handles(voxels, solid.grid.affine[:3, :3], allowance)


def _without_handles(given: Array, axes: Array, allowance: float) -> Array:
    grid, voxels = Grid(given.shape, np.eye(4)), given
    best = (np.inf, given)
    for attempt in range(_ROUNDS):
        field = smooth_field(Volume(voxels, grid))
        pieces, euler = _surface_topology(field)
        if (faults := 2 * pieces - euler - 1) < best[0]:  # Handles, and pieces beyond the first.
            best = (faults, voxels)
        if not faults:
            break
        inside = field.array > _LEVEL
        # In a tangle, cuts and plugs can undo each other. Plugs alone always come to an end.
        repaired = _repaired(inside, axes, cut=True) if attempt < _CUTTING_ROUNDS else inside
        if np.array_equal(repaired, inside):
            repaired = _repaired(inside, axes, cut=False)
        if np.array_equal(repaired, inside):
            if pieces == 1 and euler == _euler(inside, False):
                break
            repaired = inside | _ambiguous(inside)
        block = field.grid.box(grid.corners)
        added, removed = (repaired & ~inside)[block], (inside & ~repaired)[block]
        # Smoothing wears thin repairs away, so those that did not hold are made wider.
        for edit, value in ((removed, False), (added, True)):
            stubborn = edit & (voxels == value) if attempt < 3 else edit
            voxels = np.where(edit | _widened(stubborn, 1 + attempt // 6), value, voxels)
        voxels = without_cavities(voxels)
        if np.count_nonzero(voxels != given) > allowance:
            break
    return best[1]


def _surface_topology(field: Volume) -> tuple[int, int]:
    """The number of pieces of the isosurface, and that number less its handles."""
    pieces, euler = pieces_of(isosurface(field))
    return int(pieces.max()) + 1, euler


def _ambiguous(inside: Array) -> Array:
    """The cells of eight voxels that marching cubes may mesh in more than one way."""
    corners = list(product((slice(-1), slice(1, None)), repeat=3))
    cell = [inside[corner].astype(np.int8) for corner in corners]
    count = sum(cell)
    crossed = sum(cell[a] ^ cell[a | bit] for a in range(8) for bit in (1, 2, 4) if not a & bit)
    # One sheet through a cell crosses at most two edges more than it cuts off corners.
    unclear = crossed > np.minimum(count, 8 - count) + 2
    voxels = np.zeros_like(inside)
    for corner in corners:
        voxels[corner] |= unclear
    return voxels


def _widened(voxels: Array, reach: int) -> Array:
    widened = np.zeros_like(voxels)
    if voxels.any():
        block = _grown(ndimage.find_objects(voxels.view(np.uint8))[0], reach)
        widened[block] = ndimage.binary_dilation(voxels[block], iterations=reach)
    return widened


def _repaired(inside: Array, axes: Array, *, cut: bool) -> Array:
    """A solid without small handles, whether or not diagonal neighbours count as joined."""
    lengths = np.linalg.norm((np.indices((3, 3, 3)).T - 1) @ axes.T, axis=-1).T
    unit = np.sort(lengths, axis=None)[1] / 8
    steps = np.rint(lengths / unit).astype(np.int32)
    voxel = abs(np.linalg.det(axes))
    radius = (3 / (4 * np.pi) * inside.sum() * voxel) ** (1 / 3) / unit
    thread = min(_THREAD_AREA * inside.sum() ** (2 / 3), _THICKEST_THREAD / voxel ** (2 / 3))
    for diagonal in (False, True):
        pieces, count = ndimage.label(inside, _CUBE if diagonal else None)
        if count > 1:
            sizes = np.bincount(pieces[inside])
            inside = (sizes >= _CRUMB * sizes.max())[pieces]
        gaps, cavities = ndimage.label(~inside, None if diagonal else _CUBE)
        if cavities > 1:
            inside = gaps != gaps[0, 0, 0]
        if count > 1 or _euler(inside, diagonal) != 1:
            inside = _least_change(inside, steps, _REAL_HOLE * radius, thread, diagonal, cut)
    return inside


def _least_change(
    inside: Array, steps: Array, real_hole: float, section: float, diagonal: bool, cut: bool
) -> Array:
    border = np.pad(np.zeros(np.subtract(inside.shape, 2), bool), 1, constant_values=True)
    clearance = depth_of(~inside, steps) * ~border
    plugs = _sheets(~inside & ~spread(border, clearance, not diagonal))
    repairs, real = [], np.zeros_like(inside)
    for block, sheet in plugs:
        if clearance[block][sheet].max() > real_hole:
            real[block] |= sheet
        else:
            repairs.append((block, sheet, True, False))
    if cut or real.any():
        cuts = _cuts(inside, steps, section, diagonal)
        repairs += [(block, sheet, False, thread) for block, sheet, thread in cuts if cut or thread]
    result = inside.copy()
    for block, sheet, plug, thread in sorted(repairs, key=lambda repair: repair[1].sum()):
        # Judged with the real holes plugged, cutting their rings gains nothing.
        before = result[block] if thread else result[block] | real[block]
        gain = _euler(np.where(sheet, plug, before), diagonal) - _euler(before, diagonal)
        # One handle fewer raises the Euler number. Joining two pieces lowers it.
        if gain > 0 or (plug and gain < 0):
            result[block][sheet] = plug
    return result


def _cuts(
    inside: Array, steps: Array, section: float, diagonal: bool
) -> list[tuple[Box, Array, bool]]:
    """The narrowest section of each bridge, and whether that bridge is a mere thread."""
    depth, core = depth_of(inside, steps), np.zeros_like(inside)
    core.flat[depth.argmax()] = True
    thin = _THREAD_DEPTH * depth.max()
    return [
        (block, sheet, sheet.sum() <= section and depth[block][sheet].max() <= thin)
        for block, sheet in _sheets(inside & ~spread(core, depth, diagonal))
    ]


def _sheets(voxels: Array) -> list[tuple[Box, Array]]:
    """Each connected piece, in its own block with a margin."""
    pieces, _ = ndimage.label(voxels, _CUBE)
    blocks = [_grown(block, 1) for block in ndimage.find_objects(pieces)]
    return [(block, pieces[block] == number) for number, block in enumerate(blocks, 1)]


def _grown(block: Box, margin: int) -> Box:
    return tuple(slice(max(part.start - margin, 0), part.stop + margin) for part in block)


def _euler(solid: Array, diagonal: bool) -> int:
    """Pieces less handles plus cavities, by counting the cells of a cubical complex."""
    cells = [(np.pad(solid, 1), -1 if diagonal else 1)]
    combine = np.logical_or if diagonal else np.logical_and
    for axis in range(3):
        low, high = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        cells += [(combine(cell[low], cell[high]), -sign) for cell, sign in cells]
    return sum(sign * int(np.count_nonzero(cell)) for cell, sign in cells)

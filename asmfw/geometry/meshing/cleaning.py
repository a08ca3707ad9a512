"""From a label as drawn to the solid that landmarks are placed on."""

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.meshing.isosurface import isosurface, only, smooth_field, without_crumbs
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume

_FEWEST_VOXELS = 27
_LARGE = 0.2  # A component under this share of the largest is a stray island.
_MOST_CHANGE = 0.05  # The share of a label's voxels that all cleaning together may change.
_GAP = 3  # In voxels. Thick slices can part a thin structure by this much.
_LEFT_OUT = "left out, as apart from the seed's component,"
_CUBE = np.ones((3, 3, 3), bool)


def select_parts(label: Volume, *, parts: int, seed: Array | None) -> tuple[Volume, Volume]:
    """The structure's own components, and the label less any other structure in it.

    The second is what a result is scored against: it keeps stray islands.
    """
    components, count = ndimage.label(label.array, _CUBE)
    if count == parts == 1:
        return label, label
    sizes = np.bincount(components[label.array], minlength=count + 1)
    ranked = np.argsort(-sizes, kind="stable")[:count]
    large = ranked[sizes[ranked] >= _LARGE * sizes[ranked[min(parts, count) - 1]]]
    if count < parts or sizes[ranked[parts - 1]] < 0.01 * sizes[ranked[0]]:
        raise InputError(
            f"the label has fewer than {parts} separate parts. Every case needs the same "
            "number: leave this case out, or change `--set parts`."
        )
    if len(large) > parts and (seed is None or parts > 1):
        raise InputError(
            f"the label has {len(large)} large components. Give a seed to pick the nearest, or "
            f"model them as one shape with `--set parts={len(large)}`."
        )
    blocks = ndimage.find_objects(components)
    chosen = large
    if len(large) > parts:

        def distance(component: int) -> float:
            block = blocks[component - 1]
            voxels = label.grid.crop(block).to_world(np.argwhere(components[block] == component))
            return float(np.linalg.norm(voxels - seed, axis=1).min())

        chosen = np.array([min(large, key=distance)])
        corners = label.grid.crop(blocks[chosen[0] - 1]).corners
        if distance(chosen[0]) > np.linalg.norm(np.ptp(corners, axis=0)):
            raise InputError(
                "the seed is far from every component of the label. It must be in LPS "
                "millimetres: if it is RAS, negate x and y."
            )
    # An island belongs to whichever large component is nearest.
    centres = np.array([label.grid.crop(block).centre for block in blocks])
    owners = large[np.linalg.norm(centres[:, None] - centres[large - 1], axis=2).argmin(axis=1)]
    own = np.isin(np.arange(count + 1), chosen)
    with_islands = own | np.r_[False, np.isin(owners, chosen)]
    structure, as_given = (Volume(kept[components], label.grid) for kept in (own, with_islands))
    return structure.trimmed(), as_given.trimmed()


def clean(label: Volume, *, parts: int = 1, seed: Array | None = None) -> tuple[Volume, list[str]]:
    """The structure, in a border of zeros, and what was changed.

    Stray islands go, cavities are filled and small handles are closed, as far as that changes
    no more than a twentieth of the voxels. So a ring keeps its hole, and a shell its cavity.
    """
    from asmfw.geometry.meshing.handles import without_cavities, without_handles

    structure, as_given = select_parts(label, parts=parts, seed=seed)
    if min(structure.array.shape) < 2 or np.count_nonzero(structure.array) < _FEWEST_VOXELS:
        raise InputError(
            "the label is too small to have a shape: one slice, or a few voxels. Check its "
            "`value`, or leave this case out."
        )
    allowance = _MOST_CHANGE * np.count_nonzero(structure.array)
    changes = {"removed stray islands of": as_given.array.sum() - structure.array.sum()}
    if sum(changes.values()) > allowance:
        structure, changes = _rejoined(structure, as_given, allowance, seeded=seed is not None)
    allowance -= sum(n for what, n in changes.items() if what != _LEFT_OUT)

    solid = structure.padded(1)
    filled = without_cavities(solid.array)
    hollow = _beyond(filled & ~solid.array, allowance)
    changes["filled cavities of"] = filled.sum() - hollow.sum() - structure.array.sum()
    allowance -= changes["filled cavities of"]
    pieces = ndimage.label(filled, _CUBE)[0] if parts > 1 else filled.view(np.uint8)
    closed = np.zeros_like(filled)
    for number, block in enumerate(ndimage.find_objects(pieces), 1):
        piece = Volume(pieces[block] == number, solid.grid.crop(block))
        closed[block] |= without_handles(piece, allowance * piece.array.sum() / filled.sum())
    changes["closed small handles by changing"] = np.count_nonzero(closed != filled)
    millilitres = label.grid.voxel_volume / 1000
    notes = [f"{what} {n * millilitres:.3g} ml" for what, n in changes.items() if n]
    return Volume(closed & ~hollow, solid.grid), notes


def surface_of(mask: Volume, mesh: Shape | None = None) -> Shape:
    """A cleaned label's surface. That of a `mesh` is the mesh, less the pieces cleaned away."""
    if mesh is not None and not mesh.topology.parts.any():
        return mesh
    field = smooth_field(mask)
    if mesh is None:
        return without_crumbs(isosurface(field))
    pieces, values = mesh.topology.parts, field.sample(mesh.points)
    on_boundary = np.bincount(pieces, np.abs(values - 0.5) < 0.45) > np.bincount(pieces) / 2
    return only(mesh, on_boundary[pieces]) if on_boundary.any() else mesh


def _beyond(voxels: Array, allowance: float) -> Array:
    """The pieces that are left when the smallest are taken, up to `allowance` voxels in all."""
    if np.count_nonzero(voxels) <= allowance:
        return np.zeros_like(voxels)
    pieces = ndimage.label(voxels, _CUBE)[0]
    sizes = np.bincount(pieces[voxels])
    order = np.argsort(sizes, kind="stable")
    return np.isin(pieces, order[np.cumsum(sizes[order]) > allowance])


def _rejoined(
    structure: Volume, as_given: Volume, allowance: float, *, seeded: bool
) -> tuple[Volume, dict[str, int]]:
    """The structure with the islands that are too large to lose, each joined by a short bridge."""
    from scipy.spatial import cKDTree

    whole = as_given.padded(1)
    own = structure.mask_on(whole.grid).array
    large = _beyond(whole.array & ~own, allowance / 2)
    changes = {"removed stray islands of": int((whole.array & ~own & ~large).sum())}
    pieces = ndimage.label(large, _CUBE)[0]
    while large.any():
        edge, others = np.argwhere(own & ~ndimage.binary_erosion(own)), np.argwhere(large)
        gaps, nearest = cKDTree(edge).query(others, distance_upper_bound=_GAP + 1)
        if np.isinf(gaps.min()):
            break
        start, end = edge[nearest[gaps.argmin()]], others[gaps.argmin()]
        bridge = np.zeros_like(own)
        bridge[tuple(np.linspace(start, end, 2 * _GAP).round().astype(int).T)] = True
        own |= ndimage.binary_dilation(bridge) | (pieces == pieces[tuple(end)])
        large &= ~own
    changes["joined its pieces by adding"] = int((own & ~whole.array).sum())
    if sum(changes.values()) + large.sum() <= allowance:
        changes["removed stray islands of"] += large.sum()
    elif seeded:
        changes[_LEFT_OUT] = large.sum()
    elif large.any():
        raise InputError(
            f"{large.sum() / whole.array.sum():.0%} of the label lies apart from the rest. Erase "
            "or join that, give a seed to pick the structure, or model the pieces as one shape "
            "with `--set parts`."
        )
    return Volume(own, whole.grid).trimmed(), changes

"""From a label as drawn to the solid that landmarks are placed on."""

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume

_FEWEST_VOXELS = 27
_LARGE = 0.2  # A component under this share of the largest is a stray island.


def select_parts(label: Volume, *, parts: int, seed: Array | None) -> tuple[Volume, Volume]:
    """The structure's own components, and the label less any other structure in it.

    The second is what a result is scored against: it keeps stray islands.
    """
    components, count = ndimage.label(label.array, np.ones((3, 3, 3)))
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

    Stray islands go, cavities are filled and small handles are closed. A ring keeps its hole.
    """
    from asmfw.geometry.meshing.handles import without_cavities, without_handles

    structure, as_given = select_parts(label, parts=parts, seed=seed)
    if min(structure.array.shape) < 2 or np.count_nonzero(structure.array) < _FEWEST_VOXELS:
        raise InputError(
            "the label is too small to have a shape: one slice, or a few voxels. Check its "
            "`value`, or leave this case out."
        )
    solid = structure.padded(1)
    filled = without_cavities(solid.array)
    pieces = ndimage.label(filled, np.ones((3, 3, 3)))[0] if parts > 1 else filled.view(np.uint8)
    closed = np.zeros_like(filled)
    for number, block in enumerate(ndimage.find_objects(pieces), 1):
        closed[block] |= without_handles(Volume(pieces[block] == number, solid.grid.crop(block)))
    changes = {
        "removed stray islands of": as_given.array.sum() - structure.array.sum(),
        "filled cavities of": filled.sum() - structure.array.sum(),
        "closed small handles by changing": np.count_nonzero(closed != filled),
    }
    millilitres = label.grid.voxel_volume / 1000
    notes = [f"{what} {n * millilitres:.3g} ml" for what, n in changes.items() if n]
    return Volume(closed, solid.grid), notes

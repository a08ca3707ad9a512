"""Two masks on one lattice, and their Dice overlap."""

import numpy as np

from asmfw.geometry.volume import Volume


def dice(result: Volume, reference: Volume) -> float:
    """2 |A ∩ B| / (|A| + |B|), on the reference's lattice."""
    a, b = on_one_grid(result, reference)
    return 2 * np.count_nonzero(a.array & b.array) / max(int(a.array.sum() + b.array.sum()), 1)


def on_one_grid(result: Volume, reference: Volume) -> tuple[Volume, Volume]:
    result, reference = result.trimmed(), reference.trimmed()
    corners = np.r_[result.grid.corners, reference.grid.corners]
    grid = reference.grid.crop(reference.grid.box(corners, clip=False))
    return result.mask_on(grid), reference.mask_on(grid)

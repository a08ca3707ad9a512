"""How well one mask matches another."""

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.overlap import on_one_grid
from asmfw.geometry.volume import Volume


def compare_masks(result: Volume, reference: Volume) -> dict[str, float]:
    """Overlap, volumes and symmetric surface distances, on the reference's lattice.

    Distances run between the centres of boundary voxels, pooled over both directions. They
    are NaN for an empty result.
    """
    from scipy.spatial import cKDTree

    a, b = on_one_grid(result, reference)
    found, true, both = (np.count_nonzero(it) for it in (a.array, b.array, a.array & b.array))
    distances = np.array([np.nan])
    if found:
        ours, theirs = _boundary(a), _boundary(b)
        distances = np.r_[cKDTree(theirs).query(ours)[0], cKDTree(ours).query(theirs)[0]]
    millilitres = b.grid.voxel_volume / 1000
    return {
        "dice": 2 * both / (found + true),
        "sensitivity": both / true,
        "differing_voxels": int(found + true - 2 * both),
        "mean_distance_mm": float(distances.mean()),
        "rms_distance_mm": float(np.sqrt(np.mean(distances**2))),
        "distance_95_mm": float(np.percentile(distances, 95)),
        "reference_ml": true * millilitres,
        "volume_error_ml": (found - true) * millilitres,
        "volume_error_percent": 100 * (found - true) / true,
    }


def _boundary(mask: Volume) -> Array:
    from scipy.ndimage import binary_erosion

    return mask.grid.to_world(np.argwhere(mask.array & ~binary_erosion(mask.array)))

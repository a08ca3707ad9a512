"""How well one mask matches another."""

from collections.abc import Iterable

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry import overlap
from asmfw.geometry.volume import Volume
from asmfw.io.labels import mask_of
from asmfw.io.sources import Source


def dice(result: Source, reference: Source) -> float:
    """``2 |A ∩ B| / (|A| + |B|)``, on the reference's lattice.

    Parameters
    ----------
    result, reference : Segmentation, path or image
        Anything that `io.read_label` takes. All that is not background counts.

    Examples
    --------
    >>> asmfw.dice(label, label.to_nibabel())
    1.0
    """
    return float(overlap.dice(mask_of(result), mask_of(reference)))


def compare_masks(
    result: Source, reference: Source, *, tolerances: float | Iterable[float] = (1, 2)
) -> dict[str, float]:
    """Overlap, volumes and symmetric surface distances, on the reference's lattice.

    Parameters
    ----------
    result, reference
        Each is a `Segmentation`, or anything that `io.read_label` takes.
    tolerances
        In millimetres. Each gives a surface Dice, such as ``surface_dice_2mm``.

    Notes
    -----
    Distances run between the centres of boundary voxels, and are NaN for an empty result. They
    pool both directions, as MedPy's do. ``distance_95_larger_mm`` is the larger of the two
    directions' 95th percentiles, as in MONAI.

    Examples
    --------
    >>> cube = np.pad(np.ones((8, 8, 8), bool), 1)
    >>> a, b = (asmfw.Volume.from_array(cube, spacing=1, origin=(x, 0, 0)) for x in (0, 2))
    >>> scores = asmfw.compare_masks(a, b)
    >>> scores["dice"], scores["distance_95_mm"], scores["surface_dice_2mm"]
    (0.75, 2.0, 1.0)
    """
    from scipy.spatial import cKDTree

    a, b = overlap.on_one_grid(mask_of(result), mask_of(reference))
    found, true, both = (int(np.count_nonzero(it)) for it in (a.array, b.array, a.array & b.array))
    if not true:
        raise InputError("the reference is empty, so nothing can be measured against it.")
    directed = [np.array([np.nan])]
    if found:
        ours, theirs = _boundary(a), _boundary(b)
        directed = [cKDTree(theirs).query(ours)[0], cKDTree(ours).query(theirs)[0]]
    distances, millilitres = np.concatenate(directed), b.grid.voxel_volume / 1000
    return {
        "dice": 2 * both / (found + true),
        "sensitivity": both / true,
        "differing_voxels": int(found + true - 2 * both),
        "mean_distance_mm": float(distances.mean()),
        "rms_distance_mm": float(np.sqrt(np.mean(distances**2))),
        "distance_95_mm": float(np.percentile(distances, 95)),
        "distance_95_larger_mm": max(float(np.percentile(it, 95)) for it in directed),
        # A header's rounding must not decide whether one voxel of 1 mm is within 1 mm.
        **{
            f"surface_dice_{limit:g}mm": float(np.mean(distances <= limit + 1e-4))
            for limit in (tolerances if isinstance(tolerances, Iterable) else [tolerances])
        },
        "reference_ml": true * millilitres,
        "volume_error_ml": (found - true) * millilitres,
        "volume_error_percent": 100 * (found - true) / true,
    }


def _boundary(mask: Volume) -> Array:
    from scipy.ndimage import binary_erosion

    return mask.grid.to_world(np.argwhere(mask.array & ~binary_erosion(mask.array)))

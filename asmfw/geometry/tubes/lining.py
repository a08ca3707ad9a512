"""Whether one mask lies round another, as thrombus does round a lumen."""

from collections.abc import Sequence

import numpy as np

from asmfw.geometry.overlap import on_one_grid
from asmfw.geometry.volume import Volume

_TOUCHING = 0.15  # Of the outer one's surface. A vein beside an artery has less.
_THINNEST = 1.5  # In voxels, from a layer's middle. Less is two fits to one wall disagreeing.


def lining(outer: Volume, within: Sequence[Volume]) -> Volume:
    """What is left of a mask round others, without its slivers."""
    from scipy.ndimage import distance_transform_edt

    outer = outer.padded(1)
    left = outer.array & ~np.any([it.mask_on(outer.grid).array for it in within], axis=0)
    core = distance_transform_edt(left, outer.spacing) > _THINNEST * outer.spacing.min()
    if core.any():
        # A true layer thins out within about the vessel's radius of where it is thick.
        reach = distance_transform_edt(outer.array, outer.spacing).max()
        core = left & (distance_transform_edt(~core, outer.spacing) <= reach)
    return Volume(core, outer.grid).trimmed()


def lies_round(outer: Volume, inner: Volume) -> bool:
    """Much of its surface touches the other, and that contact curves round the other."""
    if not (outer.array.any() and inner.array.any()):
        return False
    outer, inner = (it.padded(1) for it in on_one_grid(outer, inner))
    if (outer.array & inner.array).sum() > 0.1 * outer.array.sum():
        return False
    surface, places, normals = 0.0, [], []
    for axis, step in enumerate(np.diag(outer.spacing)):
        area = outer.grid.voxel_volume / step[axis]
        surface += area * np.count_nonzero(np.diff(outer.array, axis=axis))
        for sign in (-1, 1):
            faces = np.argwhere(inner.array & np.roll(outer.array, -sign, axis))
            places.append(faces * outer.spacing + sign * step / 2)
            normals.append(np.tile(sign * area * np.eye(3)[axis], (len(faces), 1)))
    points, areas = np.concatenate(places), np.concatenate(normals)
    if np.abs(areas).sum() < _TOUCHING * surface:
        return False
    # By the divergence theorem, this has the sign of the volume that the contact encloses.
    return bool(np.vecdot(points - points.mean(axis=0), areas).sum() > 0)

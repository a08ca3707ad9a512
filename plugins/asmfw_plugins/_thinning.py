"""Reading only as many of a scan's voxels as a coarse copy needs."""

import numpy as np

from asmfw import Volume


def thinned(scan: Volume, voxel: float) -> Volume:
    """At least two samples to a `voxel` in mm, which fall alike whichever way an axis runs."""
    box = []
    for size, spacing, way in zip(scan.grid.shape, scan.spacing, scan.direction.T, strict=True):
        stride = max(int(0.5 * voxel / spacing), 1)
        backwards = way[np.abs(way).argmax()] < 0
        box.append(slice((size - 1) % stride if backwards else 0, size, stride))
    return scan.crop(tuple(box))

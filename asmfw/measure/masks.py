"""The size, form and grey values of one mask."""

from typing import Any

import numpy as np

from asmfw import io
from asmfw.arrays import finite
from asmfw.errors import InputError
from asmfw.geometry.probes import area_of
from asmfw.geometry.volume import Volume
from asmfw.io.labels import mask_of
from asmfw.io.sources import Source

_ON_THE_SCAN = 0.5  # Of a mask. With less, the two do not belong together.


def measure_mask(mask: Source, scan: Source = None, *, value: Any = None) -> dict[str, float]:
    """One structure's measures, as `asmfw measure` writes them.

    Parameters
    ----------
    mask : Segmentation, path or image
        Anything that `io.read_label` takes.
    scan : path or image, optional
        It may lie on another grid than the mask.
    value : int or str, optional
        The structure's label value or name. By default, all that is not background.

    Returns
    -------
    dict
        ``volume_ml``, ``surface_area_mm2`` and ``principal_length_1_mm`` to ``_3_mm``, the
        longest first. With a scan, also ``grey_mean`` and ``grey_sd``. An empty mask has only
        its volume, of zero.

    Examples
    --------
    >>> measures = asmfw.measure_mask(ball.mask(asmfw.Grid.around(ball.points, 1.0, margin=2)))
    >>> round(measures["volume_ml"]), round(measures["principal_length_1_mm"])
    (24, 36)
    """
    mask = mask_of(mask, value).trimmed()
    measures = {"volume_ml": mask.millilitres}
    if mask.array.any():
        measures |= _form(mask)
        if scan is not None:
            measures |= _greys(mask, io.read_volume(scan))
    return measures


def _form(mask: Volume) -> dict[str, float]:
    from asmfw.geometry.meshing.isosurface import isosurface, smooth_field

    surface = isosurface(smooth_field(mask))
    steps = mask.grid.affine[:3, :3]
    indices = np.argwhere(mask.array).astype(np.float32)
    # A voxel is a box, not a point: this keeps the axes of a mask of one thick slice.
    spread = np.cov(indices.T, bias=True) + np.eye(3) / 12
    axes = np.linalg.eigh(steps @ spread @ steps.T)[1]
    lengths = np.sort(np.ptp(surface.points @ axes, axis=0))[::-1]
    return {
        "surface_area_mm2": area_of(surface),
        **{f"principal_length_{n}_mm": float(it) for n, it in enumerate(lengths, 1)},
    }


def _greys(mask: Volume, scan: Volume) -> dict[str, float]:
    block = scan.crop(scan.grid.box(mask.grid.corners))
    if block.grid.offset_of(mask.grid) is not None:
        greys = finite(block.array)[mask.mask_on(block.grid).array]
    else:
        points = mask.grid.to_world(np.argwhere(mask.array))
        # The nearest voxels, as interpolation would narrow the spread.
        indices = np.rint(block.grid.to_index(points[block.grid.contains(points)])).astype(int)
        greys = finite(block.array)[tuple(indices.clip(0, np.array(block.grid.shape) - 1).T)]
    if len(greys) < _ON_THE_SCAN * np.count_nonzero(mask.array):
        raise InputError(
            "its label lies outside its image. Check that they belong together, and that "
            "neither has lost its origin or orientation."
        )
    return {"grey_mean": float(greys.mean(dtype=float)), "grey_sd": float(greys.std(dtype=float))}

"""A DICOM series as one volume. ITK decodes each file; the slices' positions give the grid.

ITK's series reader is not used: it averages gaps into the spacing, and drops a gantry's tilt.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.errors import InputError, about
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io import toolkit
from asmfw.io.dicom_headers import Series, Slice, choose_series
from asmfw.io.sources import damaged

_MISPLACEMENT = 0.1
"""How far a slice may lie from its place on the grid, in steps. Positions are often rounded."""
_GAPS_LISTED = 5


def read_dicom(source: Path, wanted: str | None) -> Volume:
    series = choose_series(source, wanted)
    slices, grid = stack(series)
    places = defaultdict(list)
    for index, image in enumerate(slices):
        places[image.path].append((index, image.frame))
    voxels = None
    for path, frames in places.items():
        with about(f"slice {frames[0][0] + 1}"), toolkit.image_io("GDCM", path) as io:
            shape = toolkit.read_grid(io).shape
            if shape[:2] != grid.shape[:2] or shape[2] < len(frames):
                raise damaged("its pixels do not match its header")
            pixels = toolkit.read_voxels(io, shape)
        if voxels is None:
            toolkit.check_size(grid.shape, pixels.itemsize)
            voxels = np.empty(grid.shape, pixels.dtype, order="F")
        # Each slice has its own rescaling, and so may need a wider type than those before it.
        voxels = voxels.astype(np.promote_types(voxels.dtype, pixels.dtype), copy=False)
        for index, frame in frames:
            voxels[:, :, index] = pixels[:, :, frame]
    return Volume(voxels, grid)


def stack(series: Series) -> tuple[list[Slice], Grid]:
    """The slices in order along their normal, and their grid, which a tilted gantry shears."""
    with about(f"series {series.uid}"):
        if series.damaged:
            raise damaged(f"{series.damaged[0].name} is not a whole DICOM image")
        first = series.slices[0]
        if len(series.slices) < 2:
            raise InputError("it has only one slice. Give the folder that holds all of them.")
        planes = np.array([(*s.shape, *s.orientation, *s.spacing) for s in series.slices])
        if not np.allclose(planes, planes[0], rtol=0, atol=1e-3):
            raise InputError(
                "its slices differ in size, spacing or orientation, so they are not one volume. "
                "Put one stack in a folder of its own."
            )
        slices = sorted(series.slices, key=lambda image: np.dot(image.position, series.normal))
        positions = np.array([image.position for image in slices])
        affine = np.eye(4)
        affine[:3, :2] = unit(np.reshape(first.orientation, (2, 3))).T * first.spacing
        affine[:3, 2] = _step(positions, series.normal)
        affine[:3, 3] = positions[0]
        toolkit.check_size((*first.shape, len(slices)), 1)
        return slices, Grid((*first.shape, len(slices)), affine)


def _step(positions: Array, normal: Array) -> Array:
    """The vector from each slice to the next, if one vector serves for all."""
    heights = positions @ normal
    gaps = np.diff(heights)
    if (repeats := np.flatnonzero(gaps < 1e-3)).size:
        raise InputError(
            f"several slices lie at {heights[repeats[0]]:.1f} mm, as in a 4D or multi-phase "
            "series. Put one phase in a folder of its own."
        )
    step = (positions[-1] - positions[0]) / len(gaps)
    even = positions[0] + np.arange(len(positions))[:, None] * step
    if np.linalg.norm(positions - even, axis=1).max() <= _MISPLACEMENT * gaps.mean():
        return step
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    odd = np.flatnonzero(np.abs(gaps / usual - 1) > _MISPLACEMENT)
    where = ", ".join(f"{heights[i]:.1f} and {heights[i + 1]:.1f}" for i in odd[:_GAPS_LISTED])
    if odd.size and np.abs(gaps / usual - np.rint(gaps / usual)).max() <= _MISPLACEMENT:
        raise InputError(
            f"slices are missing between {where} mm, where the step is {usual:.4g} mm. "
            "Export the whole series again."
        )
    place = f", between {where} mm" if odd.size else ", or drift sideways"
    raise InputError(
        f"its slices have uneven spacing, from {gaps.min():.4g} to {gaps.max():.4g} mm{place}. "
        "Export one even stack, or resample it to a NIfTI file."
    )

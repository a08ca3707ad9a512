"""A DICOM series as one volume. ITK decodes each file; the slices' positions give the grid.

ITK's series reader is not used: it averages gaps into the spacing, and drops a gantry's tilt.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.errors import InputError, about
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io import toolkit
from asmfw.io.dicom_headers import RESCALE, RESCALE_GROUP, Series, Slice, choose_series, read_file
from asmfw.io.sources import damaged

_MISPLACEMENT = 0.1
"""How far a slice may lie from its place on the grid, in steps."""
_ROUNDING_MM = 0.101
"""Or this far, up to 0.3 steps: some scanners round positions to 0.1 mm."""
_GAPS_LISTED = 5


def read_dicom(source: Path, wanted: str | None) -> Volume:
    series = choose_series(source, wanted)
    slices, grid = stack(series)
    places = defaultdict(list)
    for index, image in enumerate(slices):
        places[image.path].append((index, image))
    voxels = None
    for frames in places.values():
        with about(f"slice {frames[0][0] + 1}"):
            planes = _planes([image for _, image in frames])
            for (index, _), plane in zip(frames, planes, strict=True):
                if voxels is None:
                    toolkit.check_size(grid.shape, plane.itemsize)
                    voxels = np.empty(grid.shape, plane.dtype, order="F")
                # Each slice has its own rescaling, and so may need a wider type than those before.
                voxels = voxels.astype(np.promote_types(voxels.dtype, plane.dtype), copy=False)
                voxels[:, :, index] = plane
    return Volume(voxels, grid)


def _planes(frames: list[Slice]) -> Iterator[Array]:
    """The rescaled pixels of frames from one file.

    GDCM gives all frames one rescaling, and inverts MONOCHROME1, which spoils Hounsfield units.
    It gets a copy of such a file that asks for neither.
    """
    first = frames[0]
    if not first.is_inverted and all(image.rescale == first.rescale for image in frames):
        pixels = _decoded(first.path, frames)
        return (pixels[:, :, image.frame] for image in frames)
    header = read_file(first.path)
    header.PhotometricInterpretation = "MONOCHROME2"
    header.walk(lambda holder, it: it.keyword in (RESCALE_GROUP, *RESCALE) and holder.pop(it.tag))
    with tempfile.TemporaryDirectory() as folder:
        header.save_as(Path(folder, "copy.dcm"))
        pixels = _decoded(Path(folder, "copy.dcm"), frames)
    return (pixels[:, :, it.frame] * np.float32(it.rescale[0]) + it.rescale[1] for it in frames)


def _decoded(path: Path, frames: list[Slice]) -> Array:
    with toolkit.image_io("GDCM", path) as io:
        shape = toolkit.read_shape(io)
        if shape[:2] != frames[0].shape or shape[2] <= max(image.frame for image in frames):
            raise damaged("its pixels do not match its header")
        return toolkit.read_voxels(io, shape)


def stack(series: Series) -> tuple[list[Slice], Grid]:
    """The slices in order along their normal, and their grid, which a tilted gantry shears."""
    with about(f"series {series.uid}"):
        if series.damaged:
            raise damaged(f"{series.damaged[0].name} is not a whole DICOM image")
        first = series.slices[0]
        planes = np.array([(*s.shape, *s.orientation, *s.spacing) for s in series.slices])
        if not np.allclose(planes, planes[0], rtol=0, atol=1e-3):
            raise InputError(
                "its slices differ in size, spacing or orientation, so they are not one volume. "
                "Put one stack in a folder of its own."
            )
        slices = sorted(series.slices, key=lambda image: np.dot(image.position, series.normal))
        slices = _without_copies(slices)
        if len(slices) < 2:
            raise InputError("it has only one slice. Give the folder that holds all of them.")
        positions = np.array([image.position for image in slices])
        affine = np.eye(4)
        affine[:3, :2] = unit(np.reshape(first.orientation, (2, 3))).T * first.spacing
        affine[:3, 2] = _step(positions, series.normal)
        affine[:3, 3] = positions[0]
        toolkit.check_size((*first.shape, len(slices)), 1)
        return slices, Grid((*first.shape, len(slices)), affine)


def _without_copies(slices: list[Slice]) -> list[Slice]:
    """A slice that was sent twice may have got a new UID, but has the same place and pixels."""
    kept = slices[:1]
    for index, image in enumerate(slices[1:], start=1):
        if image.position != kept[-1].position:
            kept.append(image)
        elif not np.array_equal(next(_planes([image])), next(_planes(kept[-1:]))):
            return kept + slices[index:]
    return kept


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
    allowed = np.clip(_ROUNDING_MM, _MISPLACEMENT * gaps.mean(), 0.3 * gaps.mean())
    if np.abs(positions - even).max() <= allowed:
        return step
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    odd = np.flatnonzero(np.abs(gaps - usual) > allowed)
    where = ", ".join(f"{heights[i]:.1f} and {heights[i + 1]:.1f}" for i in odd[:_GAPS_LISTED])
    if odd.size and np.abs(gaps - usual * np.rint(gaps / usual)).max() <= allowed:
        raise InputError(
            f"slices are missing between {where} mm, where the step is {usual:.4g} mm. "
            "Export the whole series again."
        )
    place = f", between {where} mm" if odd.size else ", or drift sideways"
    raise InputError(
        f"its slices have uneven spacing, from {gaps.min():.4g} to {gaps.max():.4g} mm{place}. "
        "Export one even stack, or resample it to a NIfTI file."
    )

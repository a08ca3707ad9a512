"""Writing named, coloured structures: as Slicer's segmentation, DICOM SEG or RTSTRUCT."""

import colorsys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io.labels import mask_of
from asmfw.io.nrrd import write_segmentation
from asmfw.io.outputs import atomic_path
from asmfw.io.sources import VOLUME_SUFFIXES, PathLike, Source, as_path, is_path, suffix_of
from asmfw.io.volumes import read_grid

SegmentFormat: TypeAlias = Literal["seg", "rtstruct", "seg.nrrd"]
SEGMENT_SUFFIXES = {"seg": ".seg.dcm", "rtstruct": ".rtstruct.dcm", "seg.nrrd": ".seg.nrrd"}


@dataclass(frozen=True)
class Segment:
    """One structure to be written.

    Examples
    --------
    >>> asmfw.io.Segment("kidney", label, (185, 102, 83), value=1).name
    'kidney'
    """

    name: str
    mask: Source
    """A `Segmentation`, or anything that `read_label` takes."""
    colour: tuple[int, ...] = ()
    """Red, green and blue, from 0 to 255. By default, each segment gets a hue of its own."""
    value: Any = field(default=None, kw_only=True)
    """Its values or name in `mask`, if that holds several structures. It may be absent."""


def segment_format(path: PathLike, format: str | None = None) -> str | None:
    """The format that a name asks for, if it is one of these. `format` settles a plain ``.dcm``."""
    if format is not None and format not in SEGMENT_SUFFIXES:
        raise InputError(f"the format '{format}' is not known. Give seg, rtstruct or seg.nrrd.")
    named = next((key for key, it in SEGMENT_SUFFIXES.items() if it == suffix_of(path)), None)
    if suffix_of(path) == ".dcm" and format != "seg.nrrd":
        return format or ("rtstruct" if "rtstruct" in as_path(path).name.lower() else "seg")
    if format not in (None, named):
        raise InputError(f"{path}: the name must end in {SEGMENT_SUFFIXES[str(format)]}.")
    return named


def check_dicom_scan(scan: Source) -> None:
    if not is_path(scan) or (suffix_of(scan) in VOLUME_SUFFIXES and not Path(scan).is_dir()):
        raise InputError(
            "a SEG or RTSTRUCT refers to the slices of a DICOM scan, and this scan is not DICOM. "
            "Give the DICOM folder, or write .seg.nrrd."
        )


def write_segments(
    segments: Iterable[Segment],
    path: PathLike,
    *,
    scan: Source = None,
    series: str | None = None,
    format: SegmentFormat | None = None,
) -> None:
    """Write structures with their names and colours. They may overlap.

    Parameters
    ----------
    segments : list of Segment
    path
        Ends in ``.seg.nrrd``, ``.seg.dcm`` or ``.rtstruct.dcm``; or in ``.dcm``, with `format`.
    scan, series
        The scan, on whose voxels the masks are written. A DICOM file needs the path of a DICOM
        scan, and copies its patient and study. For Slicer's, the default is the first mask's grid.

    Notes
    -----
    The structures are numbered from 1 in the order given. A SEG is binary, and its frames refer to
    the scan's slices. An RTSTRUCT is marked unapproved; its contours run halfway between voxels,
    and a hole is joined to its outline by a slit. In Slicer's format, segments that overlap get
    layers of their own.

    Examples
    --------
    >>> segments = [asmfw.io.Segment("drawn", label, value=1), asmfw.io.Segment("found", result)]
    >>> asmfw.io.write_segments(segments, "kidney.seg.nrrd", scan=scan)
    >>> asmfw.io.list_structures("kidney.seg.nrrd")
    ['drawn', 'found']
    """
    if (kind := segment_format(path, format)) is None:
        raise InputError(f"{path}: the name must end in {', '.join(SEGMENT_SUFFIXES.values())}.")
    given = list(segments) if isinstance(segments, Iterable) else [segments]
    if not given or not all(isinstance(segment, Segment) for segment in given):
        raise InputError("give a list of Segment, each with a name and a mask.")
    tidied = [_tidied(segment, index) for index, segment in enumerate(given)]
    with atomic_path(path) as temporary:
        if kind == "seg.nrrd":
            grid = read_grid(given[0].mask if scan is None else scan, series=series)
            masks = ((it.name, it.mask.mask_on(grid), it.colour) for it in tidied)
            write_segmentation(masks, grid, temporary)
        else:
            from asmfw.io.dicom_writers import write_dicom

            check_dicom_scan(scan)
            masks = ((it.name, it.mask, it.colour) for it in tidied)
            write_dicom(kind, list(masks), scan, series, temporary)


def _tidied(segment: Segment, index: int) -> Segment:
    """A name is one line of up to 64 characters. In DICOM, a backslash would end it."""
    name = " ".join(str(segment.name).replace("\\", "/").replace("\0", "").split())[:64]
    # Steps of the golden ratio keep any number of hues apart.
    hue = np.multiply(colorsys.hsv_to_rgb(0.33 + 0.618 * index, 0.6, 0.85), 255).astype(int)
    colour = np.asarray(segment.colour) if np.size(segment.colour) else hue
    if colour.shape != (3,) or colour.dtype.kind not in "iu" or (colour >> 8).any():
        raise InputError(f"the colour of '{name}' must be three whole numbers from 0 to 255.")
    mask: Volume = mask_of(segment.mask, segment.value).trimmed()
    return replace(segment, name=name or str(index + 1), mask=mask, colour=tuple(colour.tolist()))

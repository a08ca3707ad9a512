"""The series in a DICOM tree, from the headers alone.

Messages name a series by its UID and numbers, never by its text: they end up in reports.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pydicom
from pydicom import uid

from asmfw.arrays import Array, unit
from asmfw.errors import InputError
from asmfw.io.digests import version_of
from asmfw.io.sources import files_under

Progress: TypeAlias = Callable[[list[Path]], Iterable[Path]]
"""Gives back the files it is handed, and may show how far the loop over them has come."""

_PIXEL_DATA = 0x7FE00010
_SHARED, _PER_FRAME = pydicom.tag.Tag(0x52009229), pydicom.tag.Tag(0x52009230)
_GEOMETRY = (
    ("PlanePositionSequence", "ImagePositionPatient"),
    ("PlaneOrientationSequence", "ImageOrientationPatient"),
    ("PixelMeasuresSequence", "PixelSpacing"),
)
RESCALE_GROUP, RESCALE = "PixelValueTransformationSequence", ("RescaleSlope", "RescaleIntercept")
_UNDEFINED_LENGTH = 0xFFFFFFFF
_NOT_SCANS = ("SEG", "RTDOSE", "SR", "PR", "KO", "DOC")
_SERIES_LISTED = 12


@dataclass(frozen=True)
class Slice:
    path: Path
    frame: int
    instance: str
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    """The directions of a row and of a column."""
    spacing: tuple[float, ...]
    """Along a row, then along a column: the reverse of DICOM's order."""
    shape: tuple[int, int]
    rescale: tuple[float, float] = (1.0, 0.0)
    """Slope and intercept."""
    is_inverted: bool = False
    """MONOCHROME1: shown with its low values white."""


@dataclass
class Series:
    uid: str
    study: str = ""
    patient: tuple[str, ...] = field(default=(), repr=False)
    """The patient's id and name: to tell subjects apart, and to keep out of manifests."""
    modality: str = ""
    is_original: bool = True
    kernel: str = ""
    """The reconstruction kernel's name, or else the series' description."""
    slices: list[Slice] = field(default_factory=list)
    damaged: list[Path] = field(default_factory=list)

    @property
    def normal(self) -> Array:
        orientation = self.slices[0].orientation
        return unit(np.cross(orientation[:3], orientation[3:]))


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    # Older archives leave out the preamble, and start with a low tag of group 2 or 8.
    is_bare = start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00"
    return start[128:] == b"DICM" or (is_bare and path.suffix.lower() not in (".raw", ".img"))


def read_file(path: Path) -> Any:
    """Long values, such as the pixels, are read when they are first used."""
    # pydicom remarks on each departure from the standard, and real exports have many.
    warnings.filterwarnings("ignore", module="pydicom")
    return pydicom.dcmread(path, defer_size=1024, force=True)


def find_series(source: Path, progress: Progress = iter) -> list[Series]:
    """Every series of placed images, without scouts, screenshots or reports."""
    found: dict[str, Series] = {}
    broken = defaultdict(list)
    for path in progress(files_under(source) if source.is_dir() else [source]):
        part = _contribution(path, version_of(path))
        if part is not None and not part.slices:
            broken[path.parent].append(part)
        elif part is not None:
            whole = found.setdefault(part.uid, replace(part, slices=[], damaged=[]))
            whole.slices += part.slices
    for series in found.values():
        copies_once = {(s.instance, s.frame, s.position): s for s in series.slices}
        series.slices = list(copies_once.values())
        for folder in sorted({image.path.parent for image in series.slices}):
            # A file may be cut off before its UID, or in the middle of it.
            ours = (part for part in broken[folder] if series.uid.startswith(part.uid))
            series.damaged += (path for part in ours for path in part.damaged)
    return sorted(found.values(), key=lambda series: series.uid)


def choose_series(source: Path, wanted: str | None) -> Series:
    found = find_series(source)
    if not found:
        raise InputError(
            "it is not a scan that can be read. Give a NIfTI, NRRD, MetaImage, MGZ or Analyze "
            "file, or a folder of DICOM slices."
        )
    matching = [series for series in found if wanted in (None, series.uid)]
    if len(matching) == 1:
        return matching[0]
    listed = [f"{series.uid} ({len(series.slices)} slices)" for series in found[:_SERIES_LISTED]]
    problem = f"it holds {len(found)} series" if matching else f"it has no series {wanted}"
    raise InputError(
        f"{problem}. Set `series` to one of: {', '.join(listed)}"
        f"{', ...' if found[_SERIES_LISTED:] else '.'} `asmfw manifest` picks one for each study."
    )


@lru_cache(maxsize=2**17)
def _contribution(path: Path, version: tuple[int, ...]) -> Series | None:
    """What one file adds to a series, or None if it is no part of a scan."""
    if not is_dicom(path):
        return Series("", damaged=[path]) if _was_dicom(path) else None
    try:
        return _interpret(path, read_file(path))
    except Exception:  # A broken header can raise nearly anything, from any field.
        return Series("", damaged=[path])


def _was_dicom(path: Path) -> bool:
    """By its suffix, or as a numbered file cut off within DICOM's preamble of zeros."""
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    is_numbered = any(map(str.isdigit, path.name)) and not path.suffix[1:].isalpha()
    return is_numbered and path.stat().st_size < 132 and not any(path.read_bytes()[:128])


def _interpret(path: Path, header: Any) -> Series | None:
    kind = uid.UID(header.file_meta.get("MediaStorageSOPClassUID") or header.SOPClassUID).name
    image_type = header.get("ImageType") or ()
    has_pixels = _PIXEL_DATA in header
    if "LOCALIZER" in image_type or header.get("Modality") in _NOT_SCANS:
        return None
    if len(header) and not has_pixels and "Image Storage" not in kind:
        return None
    series = Series(
        uid=str(header.get("SeriesInstanceUID") or ""),
        study=str(header.get("StudyInstanceUID") or ""),
        patient=(str(header.get("PatientID") or ""), str(header.get("PatientName") or "")),
        modality=str(header.get("Modality") or ""),
        is_original="DERIVED" not in image_type,
        kernel=str(
            frame_field(header, 0, "CTReconstructionSequence", "ConvolutionKernel")
            or header.get("SeriesDescription", "")
        ),
    )
    if not (has_pixels and _is_whole(path, header)):
        series.damaged.append(path)
        return series
    if "ImagePositionPatient" not in header and "PerFrameFunctionalGroupsSequence" not in header:
        return None
    series.slices, series.uid = frames_of(path, header), series.uid or "without-uid"
    return series if series.slices else None


def frames_of(path: Path, header: Any) -> list[Slice]:
    """Empty unless each frame has its place in the patient."""
    frames = []
    instance = str(header.get("SOPInstanceUID") or path)
    shape = (int(header.Columns), int(header.Rows))
    is_inverted = header.get("PhotometricInterpretation") == "MONOCHROME1"
    for frame in range(int(header.get("NumberOfFrames") or 1)):
        position, orientation, spacing = (
            tuple(map(float, frame_field(header, frame, *place) or ())) for place in _GEOMETRY
        )
        if (len(position), len(orientation), len(spacing)) != (3, 6, 2):
            return []
        slope, intercept = (frame_field(header, frame, RESCALE_GROUP, name) for name in RESCALE)
        geometry = position, orientation, spacing[::-1], shape
        rescale = float(slope or 1), float(intercept or 0)
        frames.append(Slice(path, frame, instance, *geometry, rescale, is_inverted))
    return frames


def frame_field(header: Any, frame: int, group: str, name: str) -> Any:
    """An enhanced file keeps fields in groups, for each frame or shared. Others keep them flat."""
    for key, index in ((_PER_FRAME, frame), (_SHARED, 0)):
        if key in header and header[key].value and (items := header[key][index].get(group)):
            return items[0].get(name)
    return header.get(name)


def _is_whole(path: Path, header: Any) -> bool:
    """Whether the pixels are all there. GDCM pads those that are not."""
    pixels = header.get_item(_PIXEL_DATA, keep_deferred=True)
    if pixels.length == _UNDEFINED_LENGTH:
        return True  # pydicom has walked the fragments to their delimiter.
    count = header.Rows * header.Columns * int(header.get("NumberOfFrames") or 1)
    is_deflated = header.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    stored = pixels.length if is_deflated else path.stat().st_size - pixels.value_tell
    return bool(stored >= pixels.length >= count * header.BitsAllocated // 8)

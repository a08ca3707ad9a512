"""DICOM SEG and RTSTRUCT files, which join their scan's study and refer to its slices."""

import datetime
import warnings
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pydicom
from pydicom import uid

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io.dicom import stack
from asmfw.io.dicom_headers import Slice, choose_series, read_file
from asmfw.io.sources import Source, reading

Segments: TypeAlias = Sequence[tuple[str, Volume, tuple[int, ...]]]
"""The name, mask and colour of each."""

_COPIED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate"),
    *("StudyTime", "AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator"),
)
"""These must be there, if only empty. Anonymisers often remove them."""
_SERIES_NUMBER = 900
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def write_dicom(
    kind: str, segments: Segments, scan: Source, series: str | None, path: Path
) -> None:
    with reading(scan) as source:
        slices, grid = stack(choose_series(source, series))
        headers = {file: _completed(read_file(file)) for file in {it.path for it in slices}}
        dataset = (_seg if kind == "seg" else _rtstruct)(segments, slices, headers, grid)
    dataset.save_as(path, enforce_file_format=True)


def _completed(header: Any) -> Any:
    for name in _COPIED:
        header.setdefault(name, "")
    for name in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
        if not header.get(name):
            raise InputError(f"it has no {name}, so nothing can refer to it. Write .seg.nrrd.")
    if not header.get("FrameOfReferenceUID"):
        header.FrameOfReferenceUID = uid.generate_uid(entropy_srcs=[header.SeriesInstanceUID])
    return header


def _seg(segments: Segments, slices: list[Slice], headers: dict[Path, Any], grid: Grid) -> Any:
    import highdicom as hd

    # It would print the patient's name, if that is of one word.
    warnings.filterwarnings("ignore", "The string .* is unlikely to represent")
    step = float(abs(grid.affine[:3, 2] @ grid.plane_normal(2)))
    if len(headers) == len(slices):  # Only the slices that it reaches are held in memory.
        reached = grid.box(np.vstack([mask.grid.corners for _, mask, _ in segments]))[2]
        slices, grid = slices[reached], grid.crop((slice(None), slice(None), reached))
    sources = [headers[file] for file in dict.fromkeys(it.path for it in slices)]
    for source in sources:
        source.setdefault("SliceThickness", f"{step:.6g}")
    version, tissue = metadata.version("asmfw"), hd.sr.CodedConcept("85756007", "SCT", "Tissue")
    family = hd.sr.CodedConcept("123111", "DCM", "Deformable Models")
    algorithm = hd.AlgorithmIdentificationSequence("asmfw", family, version)
    descriptions = [
        hd.seg.SegmentDescription(
            *(number, name, tissue, tissue, "AUTOMATIC", algorithm),
            display_color=hd.color.CIELabColor.from_rgb(*colour),
        )
        for number, (name, _, colour) in enumerate(segments, start=1)
    ]
    try:
        return hd.seg.Segmentation(
            sources,
            _frames(segments, grid)[np.argsort([it.frame for it in slices], kind="stable")],
            "BINARY",
            descriptions,
            series_instance_uid=hd.UID(),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer="asmfw",
            manufacturer_model_name="asmfw",
            software_versions=version,
            device_serial_number="0",
            pixel_measures=hd.PixelMeasuresSequence(slices[0].spacing[::-1], step, step),
            series_description=_description(segments),
            specific_character_set="ISO_IR 192",
        )
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"no SEG can refer to it ({error}). Write .seg.nrrd.") from error


def _frames(segments: Segments, grid: Grid) -> Array:
    """One label map, which is far smaller, unless segments overlap and each needs its own."""
    frames = np.zeros(grid.shape[::-1], np.min_scalar_type(len(segments)))
    for number, (_, mask, _) in enumerate(segments, start=1):
        inside = mask.mask_on(grid).array.T
        if frames[inside].any():
            return np.stack([mask.mask_on(grid).array.T for _, mask, _ in segments], axis=-1)
        frames[inside] = number
    return frames


def _rtstruct(segments: Segments, slices: list[Slice], headers: dict[Path, Any], grid: Grid) -> Any:
    first, now = headers[slices[0].path], datetime.datetime.now()

    def reference(image: Slice) -> Any:
        header = headers[image.path]
        frame = {"ReferencedFrameNumber": image.frame + 1} if "NumberOfFrames" in header else {}
        return _item(
            ReferencedSOPClassUID=header.SOPClassUID,
            ReferencedSOPInstanceUID=header.SOPInstanceUID,
            **frame,
        )

    def contours(mask: Volume) -> Iterator[Any]:
        block = mask.mask_on(grid.crop(grid.box(mask.grid.corners)))
        i, j, k = block.grid.first_index
        for image, plane in zip(slices[k:], block.array.T, strict=False):
            for outline in _outlines(plane):
                # From the slice's own position, which a planning system compares with it.
                points = image.position + (outline + np.array([i, j])) @ grid.affine[:3, :2].T
                contour = _item(
                    ContourImageSequence=[reference(image)],
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(points),
                )
                # As text at once: pydicom would make an object of each number, and take seconds.
                text = "\\".join(map("{:.4f}".format, points.ravel().tolist()))
                contour.add_new("ContourData", "UT", text)
                yield contour

    series = _item(
        SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=list(map(reference, slices))
    )
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    place, numbered = first.FrameOfReferenceUID, list(enumerate(segments, start=1))
    dataset = _item(
        **{name: str(first[name].value or "") for name in (*_COPIED, "StudyInstanceUID")},
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=_SERIES_NUMBER,
        SeriesDescription=_description(segments),
        InstanceNumber=1,
        OperatorsName="",
        Manufacturer="asmfw",
        SoftwareVersions=metadata.version("asmfw"),
        FrameOfReferenceUID=place,
        StructureSetLabel="asmfw",
        StructureSetDate=now.strftime("%Y%m%d"),
        StructureSetTime=now.strftime("%H%M%S"),
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            _item(FrameOfReferenceUID=place, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            _item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=place,
                ROIName=name,
                ROIGenerationAlgorithm="AUTOMATIC",
            )
            for number, (name, _, _) in numbered
        ],
        ROIContourSequence=[
            _item(
                ReferencedROINumber=number,
                ROIDisplayColor=list(colour),
                ContourSequence=list(contours(mask)),
            )
            for number, (_, mask, colour) in numbered
        ],
        RTROIObservationsSequence=[
            _item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType="ORGAN",
                ROIInterpreter="",
            )
            for number, _ in numbered
        ],
    )
    dataset.ensure_file_meta()
    # With no types written, a contour's text counts as numbers, and may be longer than 64 KiB.
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def _outlines(plane: Array) -> Iterator[Array]:
    """Polygons (n, 2) of column and row, halfway between the pixels inside and those outside.

    A hole is joined to its outline by a slit: readers differ over contours within contours.
    """
    from scipy import ndimage
    from scipy.spatial import cKDTree
    from skimage.measure import find_contours

    pieces, _ = ndimage.label(plane)
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        rings = find_contours(np.pad(pieces[box] == number, 1), 0.5)
        corner = np.array([part.start - 1 for part in box])
        rings.sort(key=lambda ring: ring[:, 0].min())
        outline, *holes = ((ring[:-1] + corner)[:, ::-1] for ring in rings)
        for hole in holes:
            distances, nearest = cKDTree(outline).query(hole)
            at, hole = nearest[distances.argmin()], np.roll(hole, -distances.argmin(), axis=0)
            outline = np.vstack([outline[: at + 1], hole, hole[:1], outline[at:]])
        yield outline


def _description(segments: Segments) -> str:
    return f"asmfw: {', '.join(name for name, _, _ in segments)}"[:64]


def _item(**fields: Any) -> Any:
    item: Any = pydicom.Dataset()
    item.update(fields)
    return item

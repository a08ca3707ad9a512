"""DICOM SEG and RTSTRUCT as labels. Both hold only the planes in which something is drawn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.pixels import iter_pixels

from asmfw.arrays import Array, unit
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io import toolkit
from asmfw.io.dicom_headers import frame_field, frames_of, is_dicom, read_file
from asmfw.io.labelling import Labelling, Region
from asmfw.io.sources import damaged, files_under

_SAME_PLANE_MM = 0.02
_THICKEST_SLICE_MM = 10.5
_PIXELS_ACROSS = 400
"""Without its scan, an RTSTRUCT's structure is filled on this many pixels along its longer side."""


def open_dicom_label(source: Path, scan_grid: Callable[[], Grid | None]) -> Labelling | None:
    """From the file, or the only such file in a folder. None if there is none."""
    with _parsing():
        files = filter(is_dicom, files_under(source) if source.is_dir() else [source])
        headers = ((path, read_file(path)) for path in files)
        found = [(path, it) for path, it in headers if it.get("Modality") in ("SEG", "RTSTRUCT")]
        if len(found) > 1:
            names = ", ".join(str(path.relative_to(source)) for path, _ in found)
            raise InputError(f"it holds several DICOM labels: {names}. Name one of the files.")
        if not found:
            return None
        path, header = found[0]
        return _seg(path, header) if header.Modality == "SEG" else _rtstruct(header, scan_grid)


def _seg(path: Path, header: Any) -> Labelling:
    frames = frames_of(path, header)
    first, positions = frames[0], np.array([frame.position for frame in frames])
    planes = np.array([(*frame.orientation, *frame.spacing) for frame in frames])
    if not np.allclose(planes, planes[0], rtol=0, atol=1e-3):
        raise InputError("its frames differ in spacing or orientation. Export it on one grid.")
    affine = np.eye(4)
    affine[:3, :2] = unit(np.reshape(first.orientation, (2, 3))).T * first.spacing
    normal = unit(np.cross(*affine[:3, :2].T))
    between, thickness = (
        abs(float(frame_field(header, 0, "PixelMeasuresSequence", name) or 0))
        for name in ("SpacingBetweenSlices", "SliceThickness")
    )
    indices, step = _planes(positions @ normal, between, thickness)
    affine[:3, 3] = positions[indices.argmin()]
    reach = positions[indices.argmax()] - affine[:3, 3]  # Sideways too, if the gantry was tilted.
    affine[:3, 2] = reach / indices.max() if indices.max() else normal * step
    grid = Grid((*first.shape, indices.max() + 1), affine)
    if np.abs(grid.to_index(positions)[:, :2]).max() > 0.5:
        raise InputError("its frames do not lie above one another. Export it on one grid.")
    toolkit.check_size(grid.shape, 1)
    is_map = header.SegmentationType == "LABELMAP"
    half = int(header.get("MaximumFractionalValue") or 1) / 2

    def mask(number: int) -> Volume:
        voxels = np.zeros(grid.shape, bool, order="F")
        with _parsing():
            owner = "SegmentIdentificationSequence", "ReferencedSegmentNumber"
            own = [
                n for n in range(len(frames)) if is_map or frame_field(header, n, *owner) == number
            ]
            for n, pixels in zip(own, _pixels(header, own), strict=False):
                voxels[:, :, indices[n]] |= (pixels == number if is_map else pixels > half).T
        return Volume(voxels, grid).trimmed()

    background = header.get("PixelPaddingValue", 0)
    names = {int(it.SegmentNumber): it.get("SegmentLabel") for it in header.SegmentSequence}
    return _labelling({n: name for n, name in names.items() if n != background}, mask)


def _pixels(header: Any, frames: list[int]) -> Iterator[Array]:
    """pydicom loses bits where a frame of single bits does not start on a byte."""
    if header.BitsAllocated > 1 or header.file_meta.TransferSyntaxUID.is_compressed:
        yield from iter_pixels(header, indices=frames, raw=True)
        return
    packed, size = np.frombuffer(header.PixelData, np.uint8), header.Rows * header.Columns
    for first, skipped in (divmod(frame * size, 8) for frame in frames):
        bits = np.unpackbits(packed[first : first + size // 8 + 2], bitorder="little")
        yield bits[skipped : skipped + size].reshape(header.Rows, header.Columns)


def _rtstruct(header: Any, scan_grid: Callable[[], Grid | None]) -> Labelling:
    contours = {
        int(roi.ReferencedROINumber): [
            _points(contour)
            for contour in roi.get("ContourSequence") or ()
            if str(contour.ContourGeometricType).startswith("CLOSED")
        ]
        for roi in header.ROIContourSequence
    }
    every = [polygon for polygons in contours.values() for polygon in polygons]

    def mask(number: int) -> Volume:
        with _parsing():
            return _filled(contours[number], _grid_for(contours[number], every, scan_grid()))

    names = {int(roi.ROINumber): roi.get("ROIName") for roi in header.StructureSetROISequence}
    drawn = {number: name for number, name in names.items() if contours.get(number)}
    return _labelling(drawn, mask, needs_value=True)


def _labelling(names: dict[int, Any], mask: Callable[[int], Volume], **options: Any) -> Labelling:
    if not names:
        raise InputError("the label is empty. Draw the structure, or leave this case out.")
    named = [Region(str(names[number] or number), number, n) for n, number in enumerate(names)]
    return Labelling([cache(partial(mask, number)) for number in names], named, **options)


def _points(contour: Any) -> Array:
    """Straight from the text: pydicom makes an object of each number, and there may be millions."""
    numbers = contour.get_item("ContourData").value
    texts = numbers.rstrip(b"\0 ").split(b"\\") if isinstance(numbers, bytes) else numbers
    points = np.array(texts, dtype=float).reshape(-1, 3)
    if len(points) < int(contour.get("NumberOfContourPoints") or 1):
        raise damaged("a contour is cut short")
    return points


def _grid_for(polygons: list[Array], others: list[Array], scan: Grid | None) -> Grid:
    """The scan's lattice if they were drawn on its slices, else a fine one in their own planes.

    The last axis runs across the planes. `others` show how far apart the slices are.
    """
    points, widest = np.vstack(polygons), max(polygons, key=lambda it: np.ptp(it, axis=0).sum())
    normal = np.linalg.svd(widest - widest.mean(axis=0), full_matrices=False)[2][-1]
    if any(np.ptp(polygon @ normal) > 0.2 for polygon in polygons):
        raise InputError("its contours are not in parallel planes. Export it as a SEG or NIfTI.")
    heights = np.array([np.mean(it @ normal) for it in others if np.ptp(it @ normal) <= 0.2])
    gaps = np.diff(np.sort(heights))
    gap = gaps[gaps > _SAME_PLANE_MM].min(initial=np.inf)
    if scan is not None:
        axis = max(range(3), key=lambda it: abs(scan.plane_normal(it) @ normal))
        order = [*(it for it in range(3) if it != axis), axis]
        grid = Grid(tuple(np.take(scan.shape, order)), scan.affine[:, [*order, 3]])
        across, step = grid.to_index(points)[:, 2], abs(grid.affine[:3, 2] @ normal)
        is_on_slices = np.abs(across - np.rint(across)).max() < 0.25
        is_parallel = abs(grid.plane_normal(2) @ normal) > 0.999
        # A scan that was resampled to thinner slices would get a striped mask.
        if is_on_slices and is_parallel and not 1.5 * step < gap < _THICKEST_SLICE_MM:
            return grid.crop(grid.box(points, clip=False))
    if gap > _THICKEST_SLICE_MM:
        raise InputError("its contours do not show how thick its slices are. Give its own scan.")
    indices, step = _planes(heights, 0, 0)
    sideways = unit(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
    axes = np.column_stack([np.cross(sideways, normal), sideways])
    affine = np.eye(4)
    affine[:3, :2] = axes * np.ptp(points @ axes, axis=0).max() / _PIXELS_ACROSS
    affine[:3, 2], affine[:3, 3] = normal * step, normal * heights[indices.argmin()]
    grid = Grid((1, 1, 1), affine)
    return grid.crop(grid.box(points, clip=False))


def _filled(polygons: list[Array], grid: Grid) -> Volume:
    """A voxel is inside if an odd number of edges lie to its left, so inner contours are holes."""
    toolkit.check_size(grid.shape, 1)
    crossings = np.zeros((grid.shape[0] + 1, *grid.shape[1:]), bool, order="F")
    # A contour that is listed twice would be its own hole.
    for polygon in {it.tobytes(): it for it in polygons}.values():
        x, y, z = grid.to_index(polygon).T
        next_x, next_y, rows = np.roll(x, -1), np.roll(y, -1), np.arange(grid.shape[1])
        edge, row = np.nonzero((y[:, None] <= rows) != (next_y[:, None] <= rows))
        at = x[edge] + (row - y[edge]) * (next_x - x)[edge] / (next_y - y)[edge]
        column = np.ceil(at).astype(int).clip(0, grid.shape[0])
        np.logical_xor.at(crossings[:, :, round(z.mean())], (column, row), True)
    return Volume(np.logical_xor.accumulate(crossings)[:-1], grid).trimmed()


def _planes(heights: Array, between: float, thickness: float) -> tuple[Array, float]:
    """The index of each height on an even stack, some planes of which are left out, and its step.

    A stated step counts if it fits. Otherwise the nearest planes are taken to be neighbours.
    """
    order = np.argsort(heights)
    gaps = np.diff(heights[order])
    apart = gaps[gaps > _SAME_PLANE_MM]
    nearest = apart[apart < 1.4 * apart.min()].mean() if apart.size else thickness
    for step in filter(None, (between, thickness if nearest > _THICKEST_SLICE_MM else 0, nearest)):
        indices = np.empty(len(heights), int)
        indices[order] = np.r_[0, np.cumsum(np.rint(gaps / step))]
        exact = np.ptp(heights) / indices.max() if indices.max() else step
        if np.abs((heights - heights.min()) / exact - indices).max() < 0.25:
            return indices, float(exact)
    raise InputError("its slices have uneven or unknown spacing. Export it on one even stack.")


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:  # A broken file can raise nearly anything, from any field.
        raise damaged("it cannot be read as a DICOM label") from error

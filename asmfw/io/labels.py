"""Labels: label maps, Slicer and DICOM segmentations, a file for each structure, or a mesh."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from asmfw.errors import InputError, about
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io.label_names import bids_name, names_file, read_names
from asmfw.io.label_values import label_map
from asmfw.io.labelling import Labelling, Region
from asmfw.io.nrrd import read_layers, read_segments
from asmfw.io.sources import (
    MESH_SUFFIXES,
    NIBABEL_SUFFIXES,
    NRRD_SUFFIXES,
    VOLUME_SUFFIXES,
    Source,
    VolumeSource,
    image_files,
    is_path,
    naming,
    reading,
    stem_of,
    suffix_of,
)
from asmfw.io.stored_volumes import StoredLabel
from asmfw.io.volumes import checked, read_grid, read_volume

ScanGrid: TypeAlias = Callable[[], Grid | None]
"""Gives the grid of the label's scan, if it has one. Few labels need to ask."""

_MESH_VOXELS = 4e6
"""A mesh's bounding box is cut into about this many voxels, whatever its size."""


def read_label(
    source: Source, value: Any = None, *, scan: Source = None, series: str | None = None
) -> Volume:
    """A boolean mask, trimmed to its bounding block on the label's own lattice.

    Parameters
    ----------
    source
        A label map, a DICOM SEG or RTSTRUCT, a folder with a file for each structure, or a closed
        mesh, which is one structure and has no values.
    value : int, str or list of them
        A label value or a structure's name, or several, in a list or joined by ``+``. By default
        the structure is all that is not background.
    scan, series
        The label's scan, as `read_volume` takes it. An RTSTRUCT is filled on its voxels, and a
        label map that has lost its header is placed on them.

    Notes
    -----
    A label map is read as it was drawn, even if a program has since changed its values. A
    background of -1024 or -1 counts as background. Values that were stored with a slope, or divided
    by 255, are restored. Probabilities, and a single mask that resampling has blurred, are cut at a
    half. Several values that were blended by resampling are refused, and so is a scan given as a
    label. A map with a unit header and its scan's size is placed on that scan, but is refused if
    its axes are in another order.

    A DICOM SEG may be binary, fractional or a label map. An RTSTRUCT's inner contours are holes.

    A mesh is in LPS unless Slicer's ``SPACE=RAS`` comment says otherwise. Repeated vertices are
    merged, repeated or collapsed faces are dropped, and faces are turned outward. Its bounding box
    is cut into about four million voxels. An open mesh is refused.

    Examples
    --------
    >>> voxels = np.zeros((9, 9, 9), np.uint8)
    >>> voxels[1:3, 1:4, 1:5], voxels[5:, 5:, 5:] = 2, 6
    >>> asmfw.io.read_label(asmfw.Volume.from_array(voxels, spacing=1), 2).array.shape
    (2, 3, 4)
    """
    with naming(source):
        is_mesh = is_path(source) and suffix_of(source) in MESH_SUFFIXES
        return open_label(source, scan=scan, series=series).mask(None if is_mesh else value)


def mask_of(source: Source, value: Any = None) -> Volume:
    """As `read_label`, but it may be empty, and a result's whole mask is not made for it."""
    if value is None and hasattr(source, "patch"):
        nothing = Volume.from_array([[[False]]], spacing=1, origin=source.grid.centre)
        source = source.patch or nothing
    if value is None and isinstance(source, Volume) and source.array.dtype == bool:
        return source
    with naming(source):
        return open_label(source).mask(value, allow_empty=True)


def list_structures(source: Source) -> list[str]:
    """What `read_label` can take from a label: its names, and its values that have none.

    Examples
    --------
    >>> asmfw.io.list_structures(label)
    ['1']
    """
    with naming(source):
        return [region.name for region in open_label(source).regions()]


def open_label(source: Source, *, scan: Source = None, series: str | None = None) -> Labelling:
    """For taking several structures from one label, which is then read once."""
    if isinstance(source, StoredLabel):
        return source.labelling()
    scan_grid = _scan_grid(scan, series)
    if not is_path(source):
        return Labelling([_layer(read_volume(source), scan_grid)])
    with reading(source) as path:
        if path.is_dir() and (files := image_files(path)):
            names = [Region(stem_of(file), layer=index) for index, file in enumerate(files)]
            return Labelling([partial(_whole_file, file, scan_grid) for file in files], names)
        return _open(path, scan_grid)


def read_map(source: Source, *, scan: Source = None, series: str | None = None) -> Volume:
    """A plain label map as it was saved, placed where `read_label` places it."""
    with naming(source):
        volume = read_volume(source)
        return Volume(volume.array, _placed(volume.grid, _scan_grid(scan, series)))


def is_plain_map(source: Source) -> bool:
    """Whether its voxels say all that there is to know: it is one map, and has no names."""
    if not is_path(source):
        return not isinstance(source, StoredLabel)
    path = Path(source)
    if path.is_dir() or suffix_of(path) not in VOLUME_SUFFIXES or names_file(path):
        return False
    with reading(path):
        return not (bids_name(path) or (suffix_of(path) in NRRD_SUFFIXES and read_segments(path)))


def needs_scan(source: Source) -> bool:
    """Whether the mask that is read from a label may depend on its scan's grid."""
    if not is_path(source):
        return not isinstance(source, VolumeSource) and _is_unplaced(read_grid(source))
    if suffix_of(source) in NIBABEL_SUFFIXES:
        return _is_unplaced(read_grid(source))
    return suffix_of(source) not in MESH_SUFFIXES


def _scan_grid(scan: Source, series: str | None) -> ScanGrid:
    return cache(lambda: None if scan is None else read_grid(scan, series=series))


def _open(path: Path, scan_grid: ScanGrid) -> Labelling:
    if suffix_of(path) in MESH_SUFFIXES:
        return Labelling([cache(partial(_voxelised, path))])
    if suffix_of(path) not in VOLUME_SUFFIXES:
        from asmfw.io.dicom_labels import open_dicom_label

        if labelling := open_dicom_label(path, scan_grid):
            return labelling
    is_nrrd = suffix_of(path) in NRRD_SUFFIXES
    layers = map(checked, read_layers(path)) if is_nrrd else [read_volume(path)]
    labelling = Labelling([_layer(layer, scan_grid) for layer in layers])
    if is_nrrd and (segments := read_segments(path)):
        return replace(labelling, named=[Region(it, n, layer, (n,)) for it, layer, n in segments])
    names = read_names(path)
    ignored = names.pop("ignore", ())
    named = [Region(name, None if it[1:] else it[0], values=it) for name, it in names.items()]
    if not named and (name := bids_name(path)):
        named = [Region(name)]
    return replace(labelling, named=named, ignored=ignored)


def _whole_file(path: Path, scan_grid: ScanGrid) -> Volume:
    with about(path.name):
        return _open(path, scan_grid).mask(allow_empty=True)


def _layer(volume: Volume, scan_grid: ScanGrid) -> Callable[[], Volume]:
    block = label_map(Volume(volume.array, _placed(volume.grid, scan_grid)))
    return lambda: block


def _placed(grid: Grid, scan_grid: ScanGrid) -> Grid:
    """A label map's own grid, or its scan's if it was saved from a bare array of that size."""
    if not _is_unplaced(grid) or (scan := scan_grid()) is None:
        return grid
    is_unit, scan_is_unit = (_is_unplaced(it) and np.allclose(it.spacing, 1) for it in (grid, scan))
    is_bare = is_unit or np.allclose(grid.spacing, scan.spacing, rtol=1e-3)
    if grid.shape == scan.shape and is_bare:
        return scan
    if grid.shape == scan.shape and scan_is_unit:
        raise InputError(
            "it has a spacing, but its scan, of the same size, has a unit header. Save the scan "
            "again with its geometry."
        )
    if is_unit and sorted(grid.shape) == sorted(scan.shape):
        raise InputError(
            f"it has a unit header, and its scan's size {scan.shape} in another order. Transpose "
            "its array, and save it with the scan's header."
        )
    return grid


def _is_unplaced(grid: Grid) -> bool:
    """At the point zero with its axes in order, as libraries save an array by default."""
    return not grid.origin.any() and np.array_equal(np.abs(grid.direction), np.eye(3))


def _voxelised(path: Path) -> Volume:
    from asmfw.geometry.raster import rasterise
    from asmfw.io.meshes import read_mesh

    vertices, faces = read_mesh(path)
    extent = np.ptp(vertices, axis=0)
    spacing = max(np.cbrt(np.prod(extent) / _MESH_VOXELS), extent.max() / 1000)
    grid = Grid.around(vertices, spacing, margin=spacing / 2)
    return Volume(rasterise(vertices, faces, grid), grid)

"""NRRD files, and the segments that Slicer describes in their headers."""

import re
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io import streams, toolkit
from asmfw.io.sources import damaged
from asmfw.io.text_headers import data_file, header_lines
from asmfw.io.units import millimetres_per

_one_at_a_time = threading.Lock()
"""The NRRD library keeps its settings and error messages in globals."""


@dataclass(frozen=True)
class Segment:
    """Overlapping segments lie in different layers."""

    name: str
    layer: int
    value: int


def read_nrrd(path: Path) -> Volume:
    layers, grid = _read(path, layered=False)
    return Volume(layers[0], grid)


def read_segmentation(path: Path) -> tuple[list[Volume], list[Segment]]:
    """The layers and named segments of a label map. One not from Slicer has no segments."""
    fields, _ = _header(path)
    try:
        segments = [
            # Before Slicer 4.11, each segment had a layer to itself and no value was stated.
            Segment(
                name,
                layer=int(fields.get(f"segment{match[1]}_layer", match[1])),
                value=int(fields.get(f"segment{match[1]}_labelvalue", 1)),
            )
            for key, name in fields.items()
            if (match := re.fullmatch(r"segment(\d+)_name", key))
        ]
    except ValueError:
        raise damaged("a segment's layer or value is not a number") from None
    layers, grid = _read(path, layered=bool(segments))
    if any(not 0 <= segment.layer < len(layers) for segment in segments):
        raise damaged("a segment lies in a layer that is not there")
    return [Volume(layer, grid) for layer in layers], segments


def write_nrrd(voxels: Array, grid: Grid, path: Path) -> None:
    with _one_at_a_time, toolkit.image_io("Nrrd", path) as io:
        io.SetUseCompression(True)
        toolkit.write_voxels(io, voxels, grid)


def nrrd_data_file(path: Path) -> Path | None:
    """The file that holds the voxels, if the header is detached."""
    fields, _ = _header(path)
    name = fields.get("data file", fields.get("datafile"))
    return None if name is None else data_file(path, name)


def _read(path: Path, *, layered: bool) -> tuple[Array, Grid]:
    detached = nrrd_data_file(path)
    fields, header_end = _header(path)
    units = re.findall(r'"([^"]*)"', fields.get("space units", fields.get("units", "")))
    scale = millimetres_per(next(filter(None, units), "mm"))
    with _one_at_a_time, toolkit.image_io("Nrrd", path) as io:
        grid = toolkit.read_grid(io, layered=layered)
        layers = toolkit.read_voxels(io, (io.GetNumberOfComponents(), *grid.shape))
    data, start = (path, header_end) if detached is None else (detached, 0)
    is_gzip = fields.get("encoding") in ("gzip", "gz")
    starts_at_once = fields.get("line skip", fields.get("lineskip", "0")) == "0"
    # The checksum also differs where ITK has swapped bytes or axes.
    if (
        is_gzip
        and starts_at_once
        and streams.gzip_trailer(data)[0] != streams.gzip_checksum(layers)
    ):
        streams.check_gzip(data, layers.nbytes, start)
    return layers, grid.transformed(np.diag([scale, scale, scale, 1.0]))


def _header(path: Path) -> tuple[dict[str, str], int]:
    lines, end = header_lines(path, is_last=lambda line: not line)
    if not lines[0].startswith("NRRD"):
        raise InputError("it is not a NRRD file, despite its name. Export it again.")
    pairs = (re.split(r":=|: ", line, maxsplit=1) for line in lines)
    return {pair[0].lower(): pair[1].strip() for pair in pairs if len(pair) == 2}, end

"""NRRD files, and the segments that Slicer describes in their headers."""

import bz2
import math
import re
import tempfile
import threading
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
from asmfw.limits import MAX_VOLUME_BYTES, MAX_VOXELS, check_limit

_BZIP2 = ("bzip2", "bz2")
_TIMED = r"^(.+)[- ]time$|^(RAS|LAS|LPS)T$"
_one_at_a_time = threading.Lock()
"""The NRRD library keeps its settings and error messages in globals."""


def read_nrrd(path: Path) -> Volume:
    layers, grid = _read(path, layered=False)
    return Volume(layers[0], grid)


def read_segments(path: Path) -> list[tuple[str, int, int]]:
    """The name, layer and value of each segment that Slicer lists in the header."""
    _, keys, _ = _header(path)
    try:
        return [
            # Before Slicer 4.11, each segment had a layer to itself and no value was stated.
            (
                name,
                int(keys.get(f"segment{match[1]}_layer", match[1])),
                int(keys.get(f"segment{match[1]}_labelvalue", 1)),
            )
            for key, name in keys.items()
            if (match := re.fullmatch(r"segment(\d+)_name", key))
        ]
    except ValueError:
        raise damaged("a segment's layer or value is not a number") from None


def read_layers(path: Path) -> list[Volume]:
    """Only a file that lists segments may have several."""
    segments = read_segments(path)
    layers, grid = _read(path, layered=bool(segments))
    if any(not 0 <= layer < len(layers) for _, layer, _ in segments):
        raise damaged("a segment lies in a layer that is not there")
    return [Volume(layer, grid) for layer in layers]


def write_nrrd(voxels: Array, grid: Grid, path: Path) -> None:
    with _one_at_a_time, toolkit.image_io("Nrrd", path) as io:
        io.SetUseCompression(True)
        toolkit.write_voxels(io, voxels, grid)


def nrrd_data_file(path: Path) -> Path | None:
    """The file that holds the voxels, if the header is detached."""
    fields, _, _ = _header(path)
    name = fields.get("data file", fields.get("datafile"))
    return None if name is None else data_file(path, name)


def _read(path: Path, *, layered: bool) -> tuple[Array, Grid]:
    detached = nrrd_data_file(path)
    fields, _, header_end = _header(path)
    data, start = (path, header_end) if detached is None else (detached, 0)
    if fields.get("encoding") in _BZIP2 or re.search(_TIMED, fields.get("space", ""), re.I):
        with tempfile.TemporaryDirectory() as folder:
            _copy_plainly(fields, data, start, Path(folder, "copy.nrrd"))
            return _read(Path(folder, "copy.nrrd"), layered=layered)
    units = re.findall(r'"([^"]*)"', fields.get("space units", fields.get("units", "")))
    scale = millimetres_per(next(filter(None, units), "mm"))
    with _one_at_a_time, toolkit.image_io("Nrrd", path) as io:
        grid = toolkit.read_grid(io, layered=layered)
        layers = toolkit.read_voxels(io, (io.GetNumberOfComponents(), *grid.shape))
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


def _copy_plainly(fields: dict[str, str], data: Path, start: int, copy: Path) -> None:
    """Without what ITK cannot read: bzip2, and time as a fourth coordinate."""
    fields = {key: text for key, text in fields.items() if key.replace(" ", "") != "datafile"}
    sizes = tuple(map(int, re.findall(r"\d+", fields.get("sizes", ""))))
    check_limit("voxels", math.prod(sizes), MAX_VOXELS)
    if timed := re.search(_TIMED, fields.get("space", ""), re.I):
        toolkit.check_size(sizes, 1)
        for key in ("space directions", "space origin"):
            vectors = re.findall(r"\(([^,]*,[^,]*,[^,]*),[^)]*\)", fields.get(key, ""))
            fields[key] = " ".join(f"({vector})" for vector in vectors[:3])
        kept = ("type", "endian", "encoding", "space directions", "space origin")
        fields = {key: text for key, text in fields.items() if key in kept or "skip" in key} | {
            "space": timed[1] or timed[2],
            "space units": " ".join(re.findall(r'"[^"]*"', fields.get("space units", ""))[:3]),
            "dimension": "3",
            "sizes": " ".join(map(str, sizes[:3])),
        }
    is_packed = fields.get("encoding") in _BZIP2
    fields |= {"encoding": "raw"} if is_packed else {}
    # The format wants these two before the fields that depend on them.
    order = sorted(fields, key=lambda key: key not in ("dimension", "space"))
    lines = ["NRRD0005", *(f"{key}: {fields[key]}" for key in order if fields[key]), "\n"]
    with data.open("rb") as file, copy.open("wb") as target:
        target.write("\n".join(lines).encode())
        file.seek(start)
        stream = bz2.open(file) if is_packed else file  # noqa: SIM115
        try:
            while block := stream.read(streams.BLOCK_BYTES):
                check_limit("bytes of voxels", target.tell(), MAX_VOLUME_BYTES)
                target.write(block)
        except EOFError:
            raise damaged("its compressed data is incomplete") from None


def _header(path: Path) -> tuple[dict[str, str], dict[str, str], int]:
    """The format's own fields, the free keys, which may have any name, and the header's end."""
    lines, end = header_lines(path, is_last=lambda line: not line)
    if not lines[0].startswith("NRRD"):
        raise InputError("it is not a NRRD file, despite its name. Export it again.")
    found: dict[str, dict[str, str]] = {" ": {}, "=": {}}
    for line in lines:
        if match := re.fullmatch(r"([^#].*?):([= ])(.*)", line):
            found[match[2]][match[1].lower()] = match[3].strip()
    return found[" "], found["="], end

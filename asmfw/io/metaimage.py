"""MetaImage files. ITK pads short data and prints its complaints, so they are checked first."""

import math
import re
from pathlib import Path

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io import streams, toolkit
from asmfw.io.sources import damaged
from asmfw.io.text_headers import data_file, header_lines
from asmfw.io.units import millimetres_per

_REQUIRED = {
    "NDims": r"\d",
    "DimSize": r"\d+(\s+\d+)*",
    "ElementType": r"MET_(U?(CHAR|SHORT|INT|LONG|LONG_LONG)|FLOAT|DOUBLE)(_ARRAY)?",
    "ElementDataFile": r".+",
}


def read_metaimage(path: Path) -> Volume:
    fields, header_end = _fields(path)
    detached = metaimage_data_file(path)
    data, start = (path, header_end) if detached is None else (detached, 0)
    start = max(start, _count(fields, "HeaderSize"))
    stored = data.stat().st_size - start
    compressed = _is_set(fields, "CompressedData")
    packed_size = _count(fields, "CompressedDataSize")
    if compressed and not packed_size and detached is None:
        raise damaged("its header has no valid CompressedDataSize")
    with toolkit.image_io("Meta", path) as io:
        grid = toolkit.read_grid(io)
        size = math.prod(grid.shape) * io.GetComponentSize()
        streams.check_length(stored, max(packed_size, 8) if compressed else size)
        voxels = toolkit.read_voxels(io, grid.shape)
    if compressed:
        with data.open("rb") as file:
            file.seek(start + max(packed_size or stored, 8) - 8)
            _check_trailer(file.read(8), voxels, fields)
    scale = millimetres_per(fields.get("DistanceUnits", "").strip("?") or "mm")
    return Volume(voxels, grid.transformed(np.diag([scale, scale, scale, 1.0])))


def write_metaimage(voxels: Array, grid: Grid, path: Path) -> None:
    with toolkit.image_io("Meta", path) as io:
        io.SetUseCompression(True)
        toolkit.write_voxels(io, voxels, grid)


def metaimage_data_file(path: Path) -> Path | None:
    """The file that holds the voxels, if the header is detached."""
    name = _fields(path)[0]["ElementDataFile"]
    return None if name.upper() == "LOCAL" else data_file(path, name)


def _fields(path: Path) -> tuple[dict[str, str], int]:
    lines, end = header_lines(path, is_last=lambda line: line.startswith("ElementDataFile"))
    pairs = (line.partition("=") for line in lines)
    fields = {key.strip(): value.strip() for key, _, value in pairs}
    for key, pattern in _REQUIRED.items():
        if not re.fullmatch(pattern, fields.get(key, "")):
            raise damaged(f"its header has no valid {key}")
    return fields, end


def _count(fields: dict[str, str], key: str) -> int:
    text = fields.get(key, "")
    return int(text) if text.isdecimal() else 0


def _is_set(fields: dict[str, str], key: str) -> bool:
    return fields.get(key, "").startswith(("T", "t", "1"))


def _check_trailer(trailer: bytes, voxels: Array, fields: dict[str, str]) -> None:
    """The stream is zlib's or, more rarely, gzip's."""
    is_big = _is_set(fields, "BinaryDataByteOrderMSB") or _is_set(fields, "ElementByteOrderMSB")
    as_stored = voxels.astype(voxels.dtype.newbyteorder(">" if is_big else "<"), copy=False)
    if not (
        int.from_bytes(trailer[4:], "big") == streams.zlib_checksum(as_stored)
        or int.from_bytes(trailer[:4], "little") == streams.gzip_checksum(as_stored)
    ):
        raise damaged("its compressed data is corrupt")

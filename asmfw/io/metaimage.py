"""MetaImage files. ITK pads short data and prints its complaints, so they are checked first."""

import math
import re
from pathlib import Path

from isal import isal_zlib

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io import toolkit
from asmfw.io.sources import damaged
from asmfw.io.text_headers import data_file, header_lines

_BLOCK_BYTES = 2**14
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
    compressed = fields.get("CompressedData", "F")[:1] in "Tt1"
    with toolkit.image_io("Meta", path) as io:
        grid = toolkit.read_grid(io)
        size = math.prod(grid.shape) * io.GetComponentSize()
        expected = _count(fields, "CompressedDataSize") if compressed else size
        if stored < expected:
            raise damaged(f"it holds {max(stored, 0):,} of {expected:,} bytes")
        if not expected:
            _check_stream(data, start, size)
        voxels = toolkit.read_voxels(io, grid.shape)
    # A zlib stream ends in the checksum of its content: if that fits, all of it arrived.
    if compressed and expected:
        with data.open("rb") as file:
            file.seek(start + expected - 4)
            if int.from_bytes(file.read(4)) != isal_zlib.adler32(voxels.T):
                _check_stream(data, start, size)
    return Volume(voxels, grid)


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


def _check_stream(path: Path, start: int, expected: int) -> None:
    unpacker = isal_zlib.decompressobj()
    found = 0
    with path.open("rb") as file:
        file.seek(start)
        try:
            while not unpacker.eof and found <= expected and (block := file.read(_BLOCK_BYTES)):
                found += len(unpacker.decompress(block))
        except isal_zlib.error as error:
            raise damaged("its compressed data is corrupt") from error
    if found != expected or not unpacker.eof:
        raise damaged(f"it unpacks to {found:,} bytes, not {expected:,}")

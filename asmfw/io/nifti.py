"""NIfTI files. ITK moves the voxels; the geometry and the check for damage are ours."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io import streams, toolkit
from asmfw.io.nifti_header import HEADER_BYTES, LAYOUT, geometry_fields, grid_of, parse_header
from asmfw.io.sources import damaged, suffix_of
from asmfw.limits import MAX_TEXT_BYTES, check_limit

_SCALAR_BITS = {2: 8, 4: 16, 8: 32, 16: 32, 64: 64, 256: 8, 512: 16, 768: 32, 1024: 64, 1280: 64}
"""By NIfTI's datatype code."""


def read_nifti(path: Path) -> Volume:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    with streams.unzipped(path) if zipped else path.open("rb") as stream:
        start = stream.read(HEADER_BYTES)
        header = parse_header(start)
        shape, offset, size = _layout(header)
        start += stream.read(offset - HEADER_BYTES)
    grid = grid_of(header, shape)

    checksum = None
    if not zipped:
        streams.check_length(path.stat().st_size, offset + size)
    elif (trailer := streams.gzip_trailer(path))[1] == (offset + size) % 2**32:
        checksum = trailer[0]
    else:
        streams.check_gzip(path, offset + size)
    with _unmistakable(path, zipped) as alone, toolkit.image_io("Nifti", alone) as io:
        io.SetSFORM_Permissive(True)
        toolkit.read_header(io)
        voxels = toolkit.read_voxels(io, shape)
    # The checksum also differs where ITK has rescaled, swapped bytes or replaced NaN.
    if checksum is not None and checksum != streams.gzip_checksum(voxels, header=start):
        streams.check_gzip(path, offset + size)
    return Volume(voxels, grid)


def write_nifti(voxels: Array, grid: Grid, path: Path) -> None:
    """Write through ITK, then put back the geometry that its writer rounds and recodes."""
    zipped = path.name.lower().endswith(".gz")
    plain = path.with_name(f"{path.name.removesuffix(suffix_of(path))}-plain.nii")
    try:
        with toolkit.image_io("Nifti", plain) as io:
            toolkit.write_voxels(io, voxels, Grid(grid.shape, np.eye(4)))
        with plain.open("r+b") as file:
            start = bytearray(file.read(HEADER_BYTES))
            if plain.stat().st_size < HEADER_BYTES + voxels.nbytes:
                raise OSError("the disk may be full")
            header = np.frombuffer(start, LAYOUT)
            for name, value in geometry_fields(grid).items():
                header[name] = value
            file.seek(0)
            file.write(start)
            if zipped:
                file.seek(0)
                # No name and no time in the gzip header: the same mask gives the same bytes.
                with path.open("wb") as raw, igzip.GzipFile("", "wb", 1, raw, mtime=0) as packed:
                    shutil.copyfileobj(file, packed, streams.BLOCK_BYTES)
        if not zipped:
            plain.replace(path)
    finally:
        plain.unlink(missing_ok=True)


def _layout(header: Any) -> tuple[tuple[int, ...], int, int]:
    """The shape, and where the voxels start and how many bytes they take."""
    count, *sizes = header["dim"].tolist()
    if not 1 <= count <= 7 or not HEADER_BYTES <= header["vox_offset"] < math.inf:
        raise damaged("its header is not valid")
    if header["datatype"] not in _SCALAR_BITS:
        raise toolkit.not_scalar()
    voxel_bytes = _SCALAR_BITS[header["datatype"]] // 8
    if count >= 5 and sizes[4] > 1:
        raise toolkit.not_scalar()
    toolkit.check_size(tuple(sizes[:count]), voxel_bytes)
    offset = int(header["vox_offset"])
    check_limit("bytes of header", offset, MAX_TEXT_BYTES)
    return tuple(sizes[:3]), offset, math.prod(sizes[:3]) * voxel_bytes


@contextmanager
def _unmistakable(path: Path, zipped: bool) -> Iterator[Path]:
    """The file, or a copy if ITK would misjudge its name or take A.nii's voxels for A.nii.gz."""
    suffix = ".nii.gz" if zipped else ".nii"
    if path.name.endswith(suffix) and not (zipped and path.with_suffix("").exists()):
        yield path
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield shutil.copyfile(path, Path(folder, f"scan{suffix}"))

"""NIfTI, Analyze and MGH files. nibabel parses the header, and ISA-L unpacks the voxels."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.toolkits import RAS_TO_LPS, nifti_header, plain_voxels
from asmfw.geometry.volume import Volume
from asmfw.io import streams, toolkit
from asmfw.io.nifti_forms import grid_of
from asmfw.io.sources import MGH_SUFFIXES, PAIR_SUFFIXES, damaged, stem_of, suffix_of
from asmfw.limits import MAX_TEXT_BYTES, check_limit


def read_nifti(path: Path) -> Volume:
    with _parsing():
        header, grid = _header(path)
        dtype, (slope, intercept) = header.get_data_dtype(), header.get_slope_inter()
        # Some writers leave the offset at zero, which in a single file means after the header.
        least = header.single_vox_offset if getattr(header, "is_single", False) else 0
        offset = max(header.get_data_offset(), least)
    check_limit("bytes of header", offset, MAX_TEXT_BYTES)
    voxels = np.empty(grid.shape, dtype, order="F")
    content = voxels.ravel("F").view(np.uint8).data
    with _opened(pair_files(path)[1] if suffix_of(path) in PAIR_SUFFIXES else path) as stream:
        found = len(stream.read(offset))
        for start in range(0, len(content), streams.BLOCK_BYTES):
            found += stream.readinto(content[start : start + streams.BLOCK_BYTES])
        streams.check_length(found, offset + len(content))
        stream.read(streams.BLOCK_BYTES)  # The checksum is compared at the stream's end.
    voxels = plain_voxels(voxels)
    if slope is not None and (slope, intercept or 0) != (1, 0):
        voxels = voxels.astype(np.promote_types(dtype, np.float32), copy=False)
        voxels *= slope
        voxels += intercept or 0
    return Volume(voxels, grid)


def read_nifti_grid(path: Path) -> Grid:
    with _parsing():
        return _header(path)[1]


def from_nibabel(image: Any) -> Volume:
    with _parsing():
        shape, header = _shape(image.shape, image.dataobj.dtype), image.header
        if "sform_code" in getattr(header, "keys", tuple)() and (
            image.affine is None or np.allclose(image.affine, header.get_best_affine())
        ):
            grid = grid_of(header, shape)
        else:
            affine = header.get_best_affine() if image.affine is None else image.affine
            grid = Grid(shape, RAS_TO_LPS @ affine)
    try:
        return Volume(plain_voxels(np.asarray(image.dataobj).reshape(shape).copy("K")), grid)
    except (OSError, EOFError) as error:
        raise damaged("nibabel cannot read its voxels") from error


def write_nifti(voxels: Array, grid: Grid, path: Path) -> None:
    header = nifti_header(voxels, grid)
    header.set_slope_inter(1, 0)
    is_zipped = suffix_of(path).endswith(".gz")
    with path.open("wb") as file, streams.zipped(file) if is_zipped else nullcontext(file) as out:
        header.write_to(out)
        planes = max(1, streams.BLOCK_BYTES // voxels[:, :, 0].nbytes)
        for first in range(0, grid.shape[2], planes):
            out.write(np.ravel(voxels[:, :, first : first + planes], "F").view(np.uint8).data)


def pair_files(path: Path) -> list[Path]:
    """The header, the voxels and SPM's matrix, from either file of a pair. Any may be missing."""

    def beside(suffix: str) -> Path:
        endings = (suffix, f"{suffix}.gz", suffix.upper())
        options = [path.with_name(stem_of(path) + ending) for ending in endings]
        return path if path in options else next(filter(Path.exists, options), options[0])

    return [beside(suffix) for suffix in (".hdr", ".img", ".mat")]


def _header(path: Path) -> tuple[Any, Grid]:
    """Unchecked by nibabel, which would print its findings and change what a mask must repeat."""
    import nibabel
    from nibabel.freesurfer.mghformat import MGHHeader
    from nibabel.nifti1 import Nifti1PairHeader
    from nibabel.nifti2 import Nifti2PairHeader

    kinds: list[Any] = [nibabel.Nifti2Header, nibabel.Nifti1Header]
    if suffix_of(path) in PAIR_SUFFIXES:
        kinds = [Nifti2PairHeader, Nifti1PairHeader, nibabel.Spm2AnalyzeHeader]
        path, data, _ = pair_files(path)
        if missing := [part.name for part in (path, data) if not part.exists()]:
            raise InputError(f"its other half, '{missing[0]}', is missing. Put that beside it.")
    with _opened(path) as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    if suffix_of(path) in MGH_SUFFIXES and start.startswith(b"\0\0\0\1"):
        header: Any = MGHHeader(start, check=False)
    elif kind := next((kind for kind in kinds if kind.may_contain_header(start)), None):
        header = kind(start[: kind.sizeof_hdr], check=False)
    else:
        raise InputError(
            "it is truncated, or not of the format that its name says. Export it again."
        )
    shape = _shape(header.get_data_shape(), header.get_data_dtype())
    if isinstance(header, nibabel.Nifti1Header):
        return header, grid_of(header, shape)
    placed: Any = header.get_affine() if isinstance(header, MGHHeader) else None
    if placed is None:  # Analyze, whose orientation may be in a .mat file.
        placed = nibabel.Spm2AnalyzeImage.from_filename(path).affine
    return header, Grid(shape, RAS_TO_LPS @ placed)


def _shape(sizes: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    shape = tuple(map(int, sizes))
    if dtype.kind not in "buif" or math.prod(shape[4:]) > 1:
        raise toolkit.not_scalar()
    toolkit.check_size(shape, dtype.itemsize)
    return shape[:3]


def _opened(path: Path) -> AbstractContextManager[Any]:
    """By its content, since browsers unpack a file and keep its name."""
    with path.open("rb") as file:
        is_zipped = file.read(3) == b"\x1f\x8b\x08"
    return streams.unzipped(path) if is_zipped else path.open("rb")


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError, ImportError):
        raise
    except Exception as error:  # A broken header can raise nearly anything, from any field.
        raise damaged("its header is not valid") from error

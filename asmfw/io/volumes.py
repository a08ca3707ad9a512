"""Reading a scan from any source, and writing one in any format."""

from pathlib import Path

import numpy as np

from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io.memory import from_toolkit
from asmfw.io.metaimage import read_metaimage, write_metaimage
from asmfw.io.nifti import read_nifti, write_nifti
from asmfw.io.nrrd import read_nrrd, write_nrrd
from asmfw.io.outputs import atomic_path
from asmfw.io.sources import (
    METAIMAGE_SUFFIXES,
    NIFTI_SUFFIXES,
    NRRD_SUFFIXES,
    PathLike,
    Source,
    VolumeSource,
    is_path,
    reading,
    suffix_of,
)
from asmfw.io.toolkit import not_scalar
from asmfw.io.units import check_millimetres

_READERS = {
    **dict.fromkeys(NIFTI_SUFFIXES, read_nifti),
    **dict.fromkeys(NRRD_SUFFIXES, read_nrrd),
    **dict.fromkeys(METAIMAGE_SUFFIXES, read_metaimage),
}
# Detached headers are left out: two files cannot be put in place in one step.
_WRITERS = {
    **dict.fromkeys(NIFTI_SUFFIXES, write_nifti),
    ".nrrd": write_nrrd,
    ".seg.nrrd": write_nrrd,
    ".mha": write_metaimage,
}


def read_volume(source: Source, *, series: str | None = None) -> Volume:
    """A scan in LPS millimetres, indexed ``[i, j, k]``, with voxels that are not finite at zero.

    `source` is a NIfTI, NRRD or MetaImage file, a DICOM folder, an ITK or SimpleITK image, a
    `Volume` or a `VolumeSource`. `series` picks one series of a DICOM folder by its UID.
    """
    if is_path(source):
        with reading(source) as path:
            return checked(_read_path(path, series))
    if isinstance(source, VolumeSource):
        return source.open()
    return checked(source if isinstance(source, Volume) else from_toolkit(source))


def checked(volume: Volume) -> Volume:
    """The volume, if it is in millimetres, with any NaN or infinity replaced by zero."""
    check_millimetres(volume.grid)
    voxels = volume.array
    if voxels.dtype.kind not in "buif":
        raise not_scalar()
    in_memory_floats = isinstance(voxels, np.ndarray) and voxels.dtype.kind == "f"
    if in_memory_floats and not np.isfinite([voxels.min(), voxels.max()]).all():
        return Volume(np.nan_to_num(voxels, posinf=0, neginf=0), volume.grid)
    return volume


def check_mask_path(path: PathLike) -> None:
    """Refuse a name whose suffix is not that of a format we write."""
    if suffix_of(path) not in _WRITERS:
        raise InputError(f"{path}: the name must end in .nii.gz, .nii, .nrrd or .mha.")


def write_volume(volume: Volume, path: PathLike) -> None:
    """Write the voxels and their geometry, and no other header field. All of it or nothing."""
    check_mask_path(path)
    voxels = np.asarray(volume.array[:, :, :])
    if voxels.dtype == bool:
        voxels = voxels.view(np.uint8)
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    with atomic_path(path) as temporary:
        _WRITERS[suffix_of(path)](voxels, volume.grid, temporary)


def write_mask(mask: Volume, path: PathLike) -> None:
    """Write 8-bit zeros and ones. On a scan's own `Grid`, the header repeats the scan's."""
    write_volume(Volume(np.asarray(mask.array[:, :, :], dtype=bool), mask.grid), path)


def _read_path(path: Path, series: str | None) -> Volume:
    if suffix_of(path) in _READERS and not path.is_dir():
        return _READERS[suffix_of(path)](path)
    from asmfw.io.dicom import read_dicom

    return read_dicom(path, series)

"""Reading a scan from any source, and writing one in any format."""

from pathlib import Path
from typing import Any

import numpy as np

from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.toolkits import plain_voxels
from asmfw.geometry.volume import Volume
from asmfw.io.memory import from_toolkit
from asmfw.io.metaimage import read_metaimage, write_metaimage
from asmfw.io.nifti import read_nifti, read_nifti_grid, write_nifti
from asmfw.io.nrrd import read_nrrd, write_nrrd
from asmfw.io.outputs import atomic_path
from asmfw.io.sources import (
    METAIMAGE_SUFFIXES,
    NIBABEL_SUFFIXES,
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
    **dict.fromkeys(NIBABEL_SUFFIXES, read_nifti),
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

    Parameters
    ----------
    source : path or image
        A scan file, a DICOM folder, an image of nibabel, ITK or SimpleITK, a `Volume` or a
        `VolumeSource`.
    series : str, optional
        The UID of one series of a DICOM folder.

    Notes
    -----
    A scan of any orientation, axis order or shear is read as it is, without resampling. A fourth
    axis of length one is dropped. Metres or microns are converted if a NIfTI, NRRD or MetaImage
    header states them.

    A NIfTI file's sform gives its geometry, even if it is skewed. Without one, the qform does. If
    there is no qform and a unit sform contradicts ``pixdim``, then ``pixdim`` is believed.

    DICOM slices or frames are sorted by position, decompressed, and each rescaled by its own slope.
    MONOCHROME1 keeps its values, and a gantry's tilt is kept as shear. A stack still counts as even
    if its positions are rounded to 0.1 mm, and a slice that was copied twice is read once.

    These are refused with an `InputError`:

    - colour, 2D and true 4D images;
    - a file with too few bytes, or whose gzip or zlib checksum fails;
    - a width under 2.5 mm with voxels under 0.02 mm, or no voxel side under 50 mm, since the units
      are then probably wrong;
    - a qform and an sform that disagree, since programs differ in which they believe;
    - any other sform that contradicts ``pixdim``, if there is no qform;
    - several series without `series`, missing or uneven slices, and different slices at one
      position.

    Examples
    --------
    >>> asmfw.write_volume(scan, "scan.nii.gz")
    >>> asmfw.read_volume("scan.nii.gz").spacing.round(3).tolist()
    [3.0, 3.0, 3.0]
    """
    if is_path(source):
        with reading(source) as path:
            return checked(_read_path(path, series))
    if isinstance(source, VolumeSource):
        return source.open()
    return checked(from_toolkit(source))


def read_grid(source: Source, *, series: str | None = None) -> Grid:
    """A scan's grid. Of NIfTI and DICOM, only the headers are read."""
    if is_path(source):
        with reading(source) as path:
            if path.is_dir() or suffix_of(path) not in _READERS:
                from asmfw.io.dicom import choose_series, stack

                return stack(choose_series(path, series))[1]
            if suffix_of(path) in NIBABEL_SUFFIXES:
                return read_nifti_grid(path)
    return read_volume(source).grid


def to_itk(volume: Source) -> Any:
    """A copy as an ``itk.Image``. A mask becomes 8-bit.

    Examples
    --------
    >>> tuple(asmfw.to_itk(scan).GetSpacing())
    (3.0, 3.0, 3.0)
    """
    return read_volume(volume).to_itk()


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
    """Refuse a name whose suffix is not that of a format we write.

    Examples
    --------
    >>> asmfw.io.check_mask_path("mask.png")
    Traceback (most recent call last):
    asmfw.errors.InputError: mask.png: the name must end in .nii.gz, .nii, .nrrd or .mha.
    """
    if suffix_of(path) not in _WRITERS:
        raise InputError(f"{path}: the name must end in .nii.gz, .nii, .nrrd or .mha.")


def write_volume(volume: Source, path: PathLike) -> None:
    """Write the voxels and their geometry, and no other header field. All of it or nothing.

    Parameters
    ----------
    volume : image
        Anything that `read_volume` takes.
    path : path
        Ends in ``.nii.gz``, ``.nii``, ``.nrrd`` or ``.mha``.

    Examples
    --------
    >>> asmfw.write_volume(scan, "scan.nrrd")
    >>> np.array_equal(asmfw.read_volume("scan.nrrd"), scan)
    True
    """
    check_mask_path(path)
    volume = as_volume(volume)
    if volume.array.dtype.kind not in "buif":
        raise not_scalar()
    with atomic_path(path) as temporary:
        _WRITERS[suffix_of(path)](plain_voxels(volume.array), volume.grid, temporary)


def write_mask(mask: Source, path: PathLike) -> None:
    """Write 8-bit zeros and ones. On a scan's own `Grid`, the header repeats the scan's.

    Parameters
    ----------
    mask : image
        Anything that `read_volume` takes.
    path : path
        Ends in ``.nii.gz``, ``.nii``, ``.nrrd`` or ``.mha``.

    Examples
    --------
    >>> asmfw.write_mask(label, "mask.nii.gz")
    >>> np.unique(asmfw.read_volume("mask.nii.gz")).tolist()
    [0, 1]
    """
    mask = as_volume(mask)
    write_volume(Volume(np.asarray(mask, dtype=bool), mask.grid), path)


def as_volume(source: Source) -> Volume:
    """As `read_volume`, but a `Volume` is taken just as it is."""
    return source if isinstance(source, Volume) else read_volume(source)


def _read_path(path: Path, series: str | None) -> Volume:
    if suffix_of(path) in _READERS and not path.is_dir():
        return _READERS[suffix_of(path)](path)
    from asmfw.io.dicom import read_dicom

    return read_dicom(path, series)

"""A volume as an image of nibabel, ITK or SimpleITK. Each is imported only when asked for."""

import importlib
from typing import Any

import numpy as np

from asmfw.arrays import Array, frozen
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid

RAS_TO_LPS = frozen(np.diag([-1.0, -1.0, 1.0, 1.0]))
"""And back again."""
NIFTI_FIELDS = {
    **{name: [name] for name in ("pixdim", "xyzt_units", "qform_code", "sform_code")},
    "quatern": ["quatern_b", "quatern_c", "quatern_d"],
    "qoffset": ["qoffset_x", "qoffset_y", "qoffset_z"],
    "srow": ["srow_x", "srow_y", "srow_z"],
}
"""The keys of ``grid.header["nifti"]``, and the fields of the file that each holds."""


def nifti_header(voxels: Array, grid: Grid) -> Any:
    """With the numbers of the NIfTI file that the grid came from, or else ones that describe it."""
    import nibabel

    header = nibabel.Nifti1Header() if max(grid.shape) < 2**15 else nibabel.Nifti2Header()
    header.set_data_dtype(voxels.dtype)
    header.set_data_shape(grid.shape)
    if "nifti" in grid.header:
        for key, names in NIFTI_FIELDS.items():
            numbers = grid.header["nifti"][key]
            for name, value in zip(names, numbers if names[1:] else [numbers], strict=True):
                header[name] = value
        return header
    ras = RAS_TO_LPS @ grid.affine
    header.set_sform(ras, "scanner")
    # A qform cannot shear. Keeping the slices' own axes matches what ITK makes of a tilted series.
    axes, triangle = np.linalg.qr(ras[:3, :3])
    ras[:3, :3] = axes * np.sign(np.diag(triangle)) * grid.spacing
    header.set_qform(ras, "scanner")
    header.set_xyzt_units("mm")
    return header


def plain_voxels(array: Any) -> Array:
    """In memory, in this machine's byte order, and of a type that all the toolkits have."""
    voxels = np.asarray(array[:, :, :])
    if voxels.dtype == bool:
        return voxels.view(np.uint8)
    native = np.float32 if voxels.dtype == np.float16 else voxels.dtype.newbyteorder("=")
    return voxels.astype(native, copy=False)


def to_nibabel(voxels: Array, grid: Grid) -> Any:
    import nibabel

    header = nifti_header(voxels, grid)
    kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    return kind(voxels.copy("K"), header.get_best_affine(), header)


def to_itk(voxels: Array, grid: Grid) -> Any:
    import itk

    # ITK's Python wrapping has no images of these types.
    dtype = {"int8": "int16", "int64": "float64"}.get(voxels.dtype.name, voxels.dtype.name)
    image = itk.image_from_array(np.ascontiguousarray(voxels.T, dtype=dtype))
    return _placed(image, grid, itk.matrix_from_array(np.ascontiguousarray(grid.direction)))


def to_sitk(voxels: Array, grid: Grid) -> Any:
    try:
        sitk = importlib.import_module("SimpleITK")
    except ImportError:
        raise InputError("SimpleITK is not installed. Run `pip install SimpleITK`.") from None
    return _placed(sitk.GetImageFromArray(voxels.T), grid, grid.direction.ravel().tolist())


def _placed(image: Any, grid: Grid, direction: Any) -> Any:
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.origin.tolist())
    image.SetDirection(direction)
    return image

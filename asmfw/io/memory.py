"""Images that are already in memory, in nibabel, ITK or SimpleITK."""

import importlib
from typing import Any

import numpy as np

from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io import toolkit
from asmfw.io.nifti import from_nibabel


def from_toolkit(image: Any) -> Volume:
    """A volume, a result's mask, or a copy of an image, which later edits to it do not reach."""
    if isinstance(image, Volume):
        return image
    if isinstance(mask := getattr(image, "mask", None), Volume):
        return mask
    if hasattr(image, "dataobj") and hasattr(image, "affine"):
        return from_nibabel(image)
    if hasattr(image, "GetPixelIDValue"):
        voxels = importlib.import_module("SimpleITK").GetArrayFromImage(image)
        direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
        origin = np.array(image.GetOrigin())
    elif hasattr(image, "GetBufferedRegion"):
        import itk

        voxels = itk.array_from_image(image)
        direction = itk.array_from_matrix(image.GetDirection())
        # A filter's output need not start at index zero.
        origin = np.array(image.TransformIndexToPhysicalPoint(image.GetBufferedRegion().GetIndex()))
    elif isinstance(image, np.ndarray):
        raise InputError("an array has no geometry. Place it with Volume.from_array first.")
    else:
        raise InputError(
            f"a value of type {type(image).__name__} is not an image. Give a path, a Volume, or "
            "an image of nibabel, ITK or SimpleITK."
        )
    if image.GetNumberOfComponentsPerPixel() > 1 or voxels.dtype.kind == "c":
        raise toolkit.not_scalar()
    shape = voxels.shape[::-1][-len(direction) :]
    toolkit.check_size(shape, voxels.itemsize)
    return Volume.from_array(
        voxels.T.reshape(shape[:3], order="F"),
        spacing=tuple(image.GetSpacing())[:3],
        origin=origin[:3],
        direction=direction[:3, :3],
    )

"""Images that are already in memory, from and to ITK and SimpleITK."""

import importlib
from typing import Any

import numpy as np

from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io import toolkit


def from_toolkit(image: Any) -> Volume:
    """A copy of an ITK or SimpleITK image, which later edits to the image do not reach."""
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
            f"a {type(image).__name__} is not a scan. Give a path, an ITK or SimpleITK image, "
            "or a Volume."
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


def to_itk(volume: Volume) -> Any:
    """A copy as an ``itk.Image``. A mask becomes 8-bit."""
    import itk

    voxels = np.asarray(volume.array[:, :, :])
    # ITK's Python wrapping has no images of these types.
    stand_ins = {"bool": "uint8", "int8": "int16", "int64": "float64", "float16": "float32"}
    dtype = stand_ins.get(voxels.dtype.name, voxels.dtype.name)
    image = itk.image_from_array(np.ascontiguousarray(voxels.T, dtype=dtype))
    image.SetSpacing(volume.spacing.tolist())
    image.SetOrigin(volume.origin.tolist())
    image.SetDirection(itk.matrix_from_array(np.ascontiguousarray(volume.direction)))
    return image

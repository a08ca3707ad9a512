"""ITK's ImageIO classes, reading into and writing from NumPy arrays.

They are imported from their own wrapper modules. Asking for ``itk.NiftiImageIO`` instead loads
every template that the module depends on, which takes seconds, and changes the working
directory while it does so, under the feet of other threads.
"""

import ctypes
import importlib
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.io.sources import damaged
from asmfw.limits import MAX_VOLUME_BYTES, MAX_VOXELS, check_limit

_COMPONENT_TYPES = {
    "unsigned_char": np.ubyte,
    "char": np.byte,
    "unsigned_short": np.ushort,
    "short": np.short,
    "unsigned_int": np.uintc,
    "int": np.intc,
    "unsigned_long_long": np.ulonglong,
    "long_long": np.longlong,
    "unsigned_long": np.ulong,
    "long": np.long,
    "float": np.float32,
    "double": np.float64,
}

_lock = threading.RLock()
_open_count = 0
_warnings_were_on = True


@cache
def _wrapped(module: str, name: str) -> Any:
    with _lock:
        warnings.filterwarnings("ignore", "builtin type .* has no __module__")  # SWIG's own.
        return getattr(importlib.import_module(f"itk.{module}Python"), name)


@contextmanager
def image_io(kind: str, path: Path) -> Iterator[Any]:
    """A ``Nrrd``, ``Meta`` or ``GDCM`` ImageIO, with ITK's warnings off meanwhile."""
    global _open_count, _warnings_were_on
    with _lock:
        io = _wrapped(f"itk{kind}ImageIO", f"itk{kind}ImageIO").New()
        if _open_count == 0:
            _warnings_were_on = io.GetGlobalWarningDisplay()
            io.SetGlobalWarningDisplay(False)
        _open_count += 1
    try:
        io.SetFileName(str(path.absolute()))
        yield io
    finally:
        with _lock:
            _open_count -= 1
            if _open_count == 0:
                io.SetGlobalWarningDisplay(_warnings_were_on)


def check_size(shape: tuple[int, ...], voxel_bytes: int) -> None:
    """Refuse a shape that is not one volume, or is past the limits."""
    if len(shape) < 3:
        raise InputError("it is a 2D image. Give a 3D scan, or the folder of a DICOM series.")
    if min(shape) < 1:
        raise damaged(f"its header gives the shape {shape}")
    if (frames := math.prod(shape[3:])) > 1:
        raise InputError(f"it is 4D, with {frames} frames. Save the one you need as a 3D file.")
    remedy = "Crop or downsample it."
    check_limit("voxels", math.prod(shape), MAX_VOXELS, remedy)
    check_limit("bytes of voxels", math.prod(shape) * voxel_bytes, MAX_VOLUME_BYTES, remedy)


def not_scalar() -> InputError:
    return InputError(
        "it holds colour, or several values a voxel. Save one channel as a grey-level 3D file."
    )


def read_header(io: Any) -> tuple[int, ...]:
    """Read the file's header, and give its shape."""
    try:
        io.ReadImageInformation()
    except RuntimeError as error:
        raise damaged("ITK cannot read its header") from error
    return tuple(io.GetDimensions(axis) for axis in range(io.GetNumberOfDimensions()))


def read_shape(io: Any, *, layered: bool = False) -> tuple[int, ...]:
    """Read and check the header. Only a `layered` file may hold several values a voxel."""
    shape = read_header(io)
    if io.GetNumberOfComponents() > 1 and not layered:
        raise not_scalar()
    check_size(shape, io.GetComponentSize() * io.GetNumberOfComponents())
    return shape[:3]


def read_grid(io: Any, *, layered: bool = False) -> Grid:
    shape = read_shape(io, layered=layered)
    affine = np.eye(4)
    for axis in range(3):
        affine[:3, axis] = np.multiply(io.GetDirection(axis)[:3], io.GetSpacing(axis))
        affine[axis, 3] = io.GetOrigin(axis)
    return Grid(shape, affine)


def read_voxels(io: Any, shape: tuple[int, ...]) -> Array:
    """All the voxels of a file whose header has been read. The first axis varies fastest."""
    dtype = _COMPONENT_TYPES.get(io.GetComponentTypeAsString(io.GetComponentType()))
    if dtype is None or math.prod(shape) != io.GetImageSizeInComponents():
        raise damaged("its header contradicts itself")
    voxels, pointer = _allocate(shape, dtype)
    _select_everything(io)
    try:
        io.Read(pointer)
    except RuntimeError as error:
        raise damaged("ITK cannot read its voxels") from error
    return voxels


def write_voxels(io: Any, voxels: Array, grid: Grid) -> None:
    name = next((key for key, kind in _COMPONENT_TYPES.items() if voxels.dtype == kind), None)
    if name is None:
        raise InputError(f"voxels of type {voxels.dtype} cannot be written. Convert them first.")
    io.SetNumberOfDimensions(3)
    io.SetComponentType(io.GetComponentTypeFromString(name))
    for axis in range(3):
        io.SetDimensions(axis, grid.shape[axis])
        io.SetSpacing(axis, float(grid.spacing[axis]))
        io.SetOrigin(axis, float(grid.origin[axis]))
        io.SetDirection(axis, grid.direction[:, axis].tolist())
    buffer, pointer = _allocate(grid.shape, voxels.dtype)
    buffer[...] = voxels
    _select_everything(io)
    try:
        io.Write(pointer)
    except RuntimeError as error:
        raise OSError("ITK could not write it") from error


def _select_everything(io: Any) -> None:
    region = _wrapped("ITKCommonBase", "itkImageIORegion")(io.GetNumberOfDimensions())
    for axis in range(io.GetNumberOfDimensions()):
        region.SetSize(axis, io.GetDimensions(axis))
    io.SetIORegion(region)


def _allocate(shape: tuple[int, ...], dtype: DTypeLike) -> tuple[Array, Any]:
    """An array, and the wrapped pointer to its memory that an ImageIO asks for."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    owner = _wrapped("vnl_vector", "vnl_vectorUC")(size)
    pointer = owner.data_block()
    memory: Any = (ctypes.c_ubyte * size).from_address(int(pointer))
    memory.owner = owner  # The array keeps `memory` alive, and `memory` keeps ITK's vector.
    return np.frombuffer(memory, dtype).reshape(shape, order="F"), pointer

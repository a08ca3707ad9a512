"""The statismo HDF5 format, which Scalismo reads and writes."""

import h5py
import numpy as np

from asmfw import io
from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.exchange import hdf5
from asmfw.exchange.meshes import shape_of
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.io.sources import PathLike, damaged, reading
from asmfw.limits import MAX_ARCHIVE_BYTES, MAX_LANDMARKS, check_limit
from asmfw.model.model import Model
from asmfw.parallel.blas import one_blas_thread

_MAX_MODES = 4096
_BYTES_PER_VALUE = 48  # Of the basis, with the working copies that make it orthonormal.
_PARTS = ("model/mean", "model/pcaBasis", "model/pcaVariance", "representer/cells")
_VERSION = ("version/majorVersion", "version/minorVersion")


def write_statismo(model: Model, path: PathLike) -> None:
    """Write the mean and modes as version 0.9. A tube is an open mesh of its landmarks.

    Notes
    -----
    The file has the layout of Scalismo's own, and holds no training cases. A tube is a tube again
    when the file is imported. With N landmarks, K modes and F triangles:

    - ``/model/mean`` is (3N), with x, y and z interleaved.
    - ``/model/pcaBasis`` is (3N, K) and unscaled, and ``/model/pcaVariance`` is (K), in mm².
    - ``/model/noiseVariance`` is written as 0, and ignored when read.
    - ``/representer/points`` is (3, N), and ``/representer/cells`` is (3, F).
    - ``/version`` holds 0 and 9.

    Examples
    --------
    >>> asmfw.exchange.write_statismo(model, "kidney.h5")
    """
    expect(model, Model)
    linear = model.shape_model
    points, faces = linear.mean.points, linear.mean.topology.faces
    numbers = {
        "model/mean": points.ravel(),
        "model/pcaBasis": linear.basis,
        "model/pcaVariance": linear.variances,
        "model/noiseVariance": np.zeros(1),
        "representer/points": points.T,
    }
    with io.atomic_path(path) as temporary, h5py.File(temporary, "w") as file:
        for name, values in numbers.items():
            file[name] = np.ascontiguousarray(values, dtype=np.float32)
        file["representer/cells"] = np.ascontiguousarray(faces.T, dtype=np.int32)
        file["version/majorVersion"], file["version/minorVersion"] = np.int32(0), np.int32(9)
        file["representer"].attrs["name"] = _text("itkStandardMeshRepresenter")
        file["representer"].attrs["datasetType"] = _text("POLYGON_MESH")
        # No time of building, so that one model always gives the same file.
        file["modelinfo/build-time"] = _text("unknown")


def read_statismo(path: PathLike) -> Model:
    """A model of shapes alone, from .h5 or Scalismo's .h5.json, taken to be in LPS mm.

    Notes
    -----
    Without ``/version``, the basis is taken to be scaled by the standard deviations. A basis that
    is not orthonormal is replaced by the principal components of the same covariance.

    Nothing but the file itself is read, so links, external storage, virtual data sets and any
    compression but gzip are refused. So are more than 200,000 points, 4,096 modes or about 179
    million values of basis, and a .h5.json of over 512 MiB. Point sets, volume meshes and old files
    that embed a VTK mesh are not read.

    Examples
    --------
    >>> asmfw.exchange.write_statismo(model, "kidney.h5")
    >>> asmfw.exchange.read_statismo("kidney.h5").shape_model.mean.points.shape
    (300, 3)
    """
    with reading(path) as source, one_blas_thread():
        is_json = source.suffix.lower() == ".json"
        if not source.is_file() or not (is_json or h5py.is_hdf5(source)):
            raise InputError("it is not an HDF5 file. Give a statismo model, as .h5 or .h5.json.")
        try:
            wanted = (*_PARTS, *_VERSION)
            file = hdf5.from_json(source, wanted) if is_json else h5py.File(source, locking=False)
            with file:
                return Model(_read(file))
        except InputError:
            raise
        except (OSError, KeyError, RuntimeError, TypeError, ValueError, AttributeError) as error:
            raise damaged("it cannot be read as HDF5") from error


def _text(text: str) -> Array:
    """Of fixed length and ending in a zero, as in Scalismo's own files."""
    return np.array([text], dtype=f"S{len(text) + 1}")


def _read(file: h5py.File) -> LinearModel:
    parts = []
    for name in _PARTS:
        if (dataset := hdf5.find(file, name)) is None:
            raise InputError(f"it has no {name}. Give a statismo model of a triangle mesh.")
        parts.append(dataset)
    _check_sizes(*parts)
    mean, basis, variances, cells = map(hdf5.read, parts)
    points, variances = mean.reshape(-1, 3), variances.ravel().astype(np.float64)
    if cells.dtype.kind == "f" or cells.min() < 0 or cells.max() >= len(points):
        raise damaged("a triangle names a point that is not there")
    if (variances < 0).any():
        raise damaged("a variance is negative")
    shape = shape_of(points, cells.T.astype(np.int32))
    if len(shape.points) != len(points):  # A tube's lids have modes too, here.
        shape = Shape(points, Surface(cells.T))
    if shape.volume < 0:
        shape = Shape(points, shape.topology.reflected())
    if _is_scaled(file):
        return LinearModel.from_modes(shape, basis)
    is_sorted = (np.diff(variances) <= 0).all() and (variances > 0).all()
    if is_sorted and np.allclose(basis.T @ basis, np.eye(len(variances)), atol=1e-4):
        # Modes of equal variance would come out of a new analysis mixed with one another.
        return LinearModel(shape, basis, variances)
    return LinearModel.from_modes(shape, basis * np.sqrt(variances))


def _check_sizes(
    mean: h5py.Dataset, basis: h5py.Dataset, variances: h5py.Dataset, cells: h5py.Dataset
) -> None:
    remedy = "Decimate the model, or keep fewer modes."
    check_limit("landmarks", mean.size // 3, MAX_LANDMARKS, remedy)
    check_limit("triangles", cells.size // 3, 4 * MAX_LANDMARKS, remedy)
    check_limit("modes", variances.size, _MAX_MODES, remedy)
    check_limit("bytes of modes", basis.size * _BYTES_PER_VALUE, MAX_ARCHIVE_BYTES, remedy)
    if cells.ndim != 2 or cells.shape[0] != 3 or not cells.size:
        raise InputError("its cells are not triangles. Give a model of a triangle mesh.")
    if mean.size % 3 or basis.shape != (mean.size, variances.size):
        raise damaged("its mean, basis and variances differ in size")


def _is_scaled(file: h5py.File) -> bool:
    """Before version 0.9, which added the version, the basis held the standard deviations."""
    found = [hdf5.find(file, name) for name in _VERSION]
    version = tuple(int(hdf5.read(it).item()) for it in found if it is not None and it.size == 1)
    if version[:1] > (1,):
        raise InputError(f"it is of statismo version {version[0]}. Save it as version 0.9.")
    return version < (0, 9)

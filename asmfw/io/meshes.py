"""Surface meshes. Slicer says in a comment whether one is RAS; without that, it is LPS."""

import importlib
import io
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.io.markups import coordinates, to_lps
from asmfw.io.outputs import atomic_path
from asmfw.io.polydata import is_polydata, read_polydata, write_polydata
from asmfw.io.sources import MESH_SUFFIXES, PathLike, damaged, reading, suffix_of
from asmfw.io.surfaces import closed_surface
from asmfw.limits import MAX_MESH_BYTES, check_limit

_WRITTEN_SUFFIXES = (".ply", ".stl", ".vtk")


def read_mesh(path: PathLike) -> tuple[Array, Array]:
    """The vertices (n, 3), in LPS, and outward triangles (m, 3) of a closed surface.

    Examples
    --------
    >>> asmfw.io.write_mesh("ball.ply", *ball.mesh)
    >>> vertices, faces = asmfw.io.read_mesh("ball.ply")
    >>> len(faces) == 2 * len(vertices) - 4
    True
    """
    with reading(path) as file:
        if suffix_of(file) not in MESH_SUFFIXES:
            raise InputError(f"a mesh must be one of {', '.join(MESH_SUFFIXES)}. Convert it.")
        check_limit("bytes of mesh", file.stat().st_size, MAX_MESH_BYTES, "Decimate it.")
        with file.open("rb") as stream:
            start = stream.read(1024)
        try:
            vertices, polygons = _parsed(file, start)
        except OSError:
            raise
        except Exception as error:  # A broken file can raise nearly anything from a parser.
            raise damaged("it cannot be read as a mesh") from error
        faces = [
            block[:, [0, corner, corner + 1]]
            for block in polygons
            for corner in range(1, block.shape[1] - 1)
        ]
        if not faces:
            raise InputError("it has no faces. Give a closed surface of triangles or polygons.")
        triangles = np.concatenate(faces).astype(np.int64)
        is_valid = vertices.shape[1:] == (3,) and np.isfinite(vertices).all()
        if not is_valid or not ((triangles >= 0) & (triangles < len(vertices))).all():
            raise damaged("a vertex is missing, or is not a number")
        system = "RAS" if b"SPACE=RAS" in start else "LPS"
        return closed_surface(to_lps(vertices.astype(np.float64), system), triangles)


def check_mesh_path(path: PathLike) -> None:
    """Refuse a name whose suffix is not that of a format we write.

    Examples
    --------
    >>> asmfw.io.check_mesh_path("ball.obj")
    Traceback (most recent call last):
    asmfw.errors.InputError: ball.obj: the name must end in .ply, .stl or .vtk.
    """
    if suffix_of(path) not in _WRITTEN_SUFFIXES:
        raise InputError(f"{path}: the name must end in .ply, .stl or .vtk.")


def write_mesh(
    path: PathLike,
    vertices: ArrayLike,
    faces: ArrayLike,
    point_data: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Write PLY, VTK or STL, in LPS. STL has no place for the vertices' order or `point_data`.

    Parameters
    ----------
    path : path
    vertices : (n, 3) array
        In millimetres.
    faces : (m, 3) array of int
    point_data : dict of (n,) or (n, k) arrays, optional
        Slicer shows it only from VTK, which is written as POLYDATA.

    Examples
    --------
    >>> asmfw.io.write_mesh("ball.vtk", *ball.mesh, {"height": ball.points[:, 2]})
    """
    import meshio

    check_mesh_path(path)
    suffix = suffix_of(path)
    vertices, faces = coordinates(vertices), np.asarray(faces)
    is_valid = faces.dtype.kind in "iuf" and faces.shape[1:] == (3,) and faces.size
    if not is_valid or not 0 <= faces.min() <= faces.max() < len(vertices):
        raise InputError("each face must be the numbers of three vertices, counted from zero.")
    fields = {}
    for name, values in (point_data or {}).items():
        label, array = re.sub(r"\W", "_", name, flags=re.ASCII), np.asarray(values, dtype=float)
        if array.shape[:1] != (len(vertices),):
            raise InputError(f"'{name}' must have a value for each of {len(vertices)} vertices.")
        if array.ndim == 1 or suffix == ".vtk":
            fields[label] = array
        else:
            fields.update({f"{label}_{index}": column for index, column in enumerate(array.T)})
    triangles = [("triangle", np.asarray(faces, dtype=np.int32))]
    mesh = meshio.Mesh(vertices, triangles, point_data=fields)
    with atomic_path(path) as temporary:
        if suffix == ".ply":
            content = io.BytesIO()
            meshio.ply.write(content, mesh)
            # meshio's comment holds the time, which would make each run's file differ.
            stated = re.sub(rb"comment .*", b"comment SPACE=LPS", content.getvalue(), count=1)
            temporary.write_bytes(stated)
        elif suffix == ".stl":
            meshio.stl.write(temporary, mesh, binary=True)
        else:
            write_polydata(temporary, mesh.points, triangles[0][1], fields)


def _read_obj(path: Path) -> tuple[Array, list[Array]]:
    """meshio takes an OBJ file only if it has one normal and texture point for each vertex."""
    points: list[list[bytes]] = []
    polygons = defaultdict(list)
    for line in re.sub(rb"\\\r?\n|#.*", b" ", path.read_bytes()).splitlines():
        kind, *words = line.split() or [b""]
        if kind == b"v":
            points.append(words[:3])  # A colour may follow.
        elif kind == b"f":
            corners = (int(word.partition(b"/")[0]) for word in words)
            polygons[len(words)].append([n - 1 if n >= 0 else len(points) + n for n in corners])
    return np.array(points, dtype=float), [np.array(block) for block in polygons.values()]


def _parsed(path: Path, start: bytes) -> tuple[Array, list[Array]]:
    """The points, and the polygons in one block for each number of corners."""
    if is_polydata(start):
        return read_polydata(path)
    if suffix_of(path) == ".obj":
        return _read_obj(path)
    # meshio.read would print its failure and exit, and its PLY reader never ends without this.
    if suffix_of(path) == ".ply" and b"end_header" not in path.read_bytes():
        raise ValueError("the header does not end")
    with np.errstate(over="ignore"):  # It tries the text of an STL file as a triangle count.
        mesh = importlib.import_module(f"meshio{suffix_of(path)}").read(str(path))
    polygons = ("triangle", "quad", "polygon")
    return mesh.points, [block.data for block in mesh.cells if block.type in polygons]

"""Legacy VTK POLYDATA, which Slicer, ShapeWorks and Scalismo use and meshio does not know."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from asmfw.arrays import Array

_TYPES = {
    b"float": "f4",
    b"double": "f8",
    b"int": "i4",
    b"vtktypeint32": "i4",
    b"vtktypeint64": "i8",
}


def is_polydata(start: bytes) -> bool:
    return start.startswith(b"# vtk") and re.search(rb"DATASET\s+POLYDATA", start) is not None


def read_polydata(path: Path) -> tuple[Array, list[Array]]:
    """The points, and the polygons in one block for each number of corners."""
    points = np.empty((0, 3))
    polygons = defaultdict(list)
    size = path.stat().st_size
    with path.open("rb") as file:
        version, _title, encoding = (file.readline() for _ in range(3))

        def numbers(count: int, kind: bytes) -> Array:
            if not 0 <= count <= size:
                raise ValueError("a count is larger than the file")
            if encoding.strip() == b"BINARY":
                return np.fromfile(file, f">{_TYPES[kind]}", count).reshape(count)
            return np.fromfile(file, _TYPES[kind], count, sep=" ").reshape(count)

        while (words := _next_line(file)) and words[0] not in (b"POINT_DATA", b"CELL_DATA"):
            if words[0] == b"POINTS":
                points = numbers(3 * int(words[1]), words[2]).reshape(-1, 3)
            elif words[0] in (b"POLYGONS", b"TRIANGLE_STRIPS"):
                if int(version.split()[-1].split(b".")[0]) >= 5:
                    offsets = numbers(int(words[1]), _next_line(file)[1])
                    cells = np.split(numbers(int(words[2]), _next_line(file)[1]), offsets[1:-1])
                else:
                    cells = _counted_cells(numbers(int(words[2]), b"int"))
                for cell in cells if words[0] == b"POLYGONS" else _triangles(cells):
                    polygons[len(cell)].append(cell)
    return points, [np.array(block) for block in polygons.values()]


def write_polydata(path: Path, points: Array, faces: Array, fields: Mapping[str, Array]) -> None:
    """Version 4.2, which old and new VTK both read. Slicer takes LPS from the title."""
    count = len(points)
    start = "# vtk DataFile Version 4.2\nasmfw SPACE=LPS\nBINARY\nDATASET POLYDATA\n"
    blocks = [
        (f"{start}POINTS {count} double", points.astype(">f8")),
        (f"POLYGONS {len(faces)} {4 * len(faces)}", np.insert(faces, 0, 3, axis=1).astype(">i4")),
    ]
    start = f"POINT_DATA {count}\nFIELD FieldData {len(fields)}\n"
    for name, values in fields.items():
        blocks.append((f"{start}{name} {values[0].size} {count} double", values.astype(">f8")))
        start = ""
    path.write_bytes(b"".join(f"{title}\n".encode() + it.tobytes() + b"\n" for title, it in blocks))


def _next_line(file: BinaryIO) -> list[bytes]:
    return next((words for line in iter(file.readline, b"") if (words := line.split())), [])


def _counted_cells(numbers: Array) -> list[Array]:
    """Before version 5, each cell's corners follow their count."""
    cells, start = [], 0
    while start < len(numbers):
        stop = start + 1 + max(int(numbers[start]), 0)
        cells.append(numbers[start + 1 : stop])
        start = stop
    return cells


def _triangles(strips: list[Array]) -> list[Array]:
    return [strip[i : i + 3][:: (-1) ** i] for strip in strips for i in range(len(strip) - 2)]

"""Points on a boundary, from Slicer or a table."""

import csv
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.io.markups import coordinates, read_markups, to_lps
from asmfw.io.sources import Source, is_path, read_text, reading, suffix_of
from asmfw.io.tables import Table, plain_number, read_table

_AXES = {"xyz": "LPS", "lps": "LPS", "ras": "RAS"}
_UNPLACED = ("0", "0.0", "false", "no")
_FCSV_SYSTEMS = {"0": "RAS", "1": "LPS"}


def read_points(source: Source) -> Array:
    """Points (n, 3) in LPS millimetres, from an array, .mrk.json, .fcsv or CSV.

    A CSV has columns x, y, z (or l, p, s, or r, a, s), or just three numbers a row, in LPS.

    Notes
    -----
    The coordinate system of a Slicer file is converted, and so are the units of a .mrk.json. Points
    that Slicer lists as never placed are left out.

    Examples
    --------
    >>> asmfw.io.write_table("points.csv", [{"r": 1, "a": 2, "s": 3}])
    >>> asmfw.io.read_points("points.csv").tolist()
    [[-1.0, -2.0, 3.0]]
    """
    if not is_path(source):
        return coordinates(source)
    with reading(source) as path:
        if suffix_of(path).endswith(".json"):
            points = _from_markups(path)
        elif suffix_of(path) == ".fcsv":
            points = fcsv_points(path)[0]
        else:
            points = _from_table(path)
        if not len(points):
            raise InputError("it holds no points. Place some, or leave the file out.")
        return points


def _from_markups(path: Path) -> Array:
    # The one point of a box or a plane is its centre, which is not on any boundary.
    drawn = [markup.points for markup in read_markups(path) if markup.kind not in ("ROI", "Plane")]
    return np.concatenate([np.empty((0, 3)), *drawn])


def fcsv_points(path: Path) -> tuple[Array, tuple[str, ...]]:
    """The points, and their labels."""
    text = read_text(path)
    stated = re.search(r"^#\s*CoordinateSystem\s*=\s*(\w+)", text, re.MULTILINE)
    system = stated[1] if stated else "RAS"
    rows = [
        (number, next(csv.reader([line[:4096]])))
        for number, line in enumerate(text.splitlines(), start=1)
        if line.strip() and not line.startswith("#")
    ]
    # Slicer 5 adds a point's status after the named columns. 2 is "defined".
    rows = [row for row in rows if row[1][14:15] not in (["0"], ["1"], ["3"])]
    points = [_point(*row, [1, 2, 3], plain_number) for row in rows]
    labels = tuple("".join(cells[11:12]).strip() for _, cells in rows)
    return to_lps(coordinates(points), _FCSV_SYSTEMS.get(system, system)), labels


def _from_table(path: Path) -> Array:
    table = read_table(path, lambda cells: axes_of(cells) is not None)
    if table is None:
        table = read_table(path, lambda cells: len(cells) == 3 and all(map(plain_number, cells)))
        if table is None or table.header_line != 1:
            raise InputError("no row names the columns. Start with one that has x, y and z.")
        table = replace(table, header=["x", "y", "z"], rows=[(1, table.header), *table.rows])
    return table_points(table)[1]


def table_points(table: Table) -> tuple[list[tuple[int, list[str]]], Array]:
    """The rows whose points were placed, and those points. The header names the axes."""
    (columns, system), rows = axes_of(table.header) or ([], ""), table.rows
    if "defined" in (names := [name.lower() for name in table.header]):
        at = names.index("defined")  # Slicer lists points that were never placed, at zero.
        rows = [row for row in rows if "".join(row[1][at : at + 1]).lower() not in _UNPLACED]
    for row in rows:
        if overflow := table.overflow(*row):
            raise InputError(overflow)
    return rows, to_lps(coordinates([_point(*row, columns, table.number) for row in rows]), system)


def axes_of(header: list[str]) -> tuple[list[int], str] | None:
    names = [re.sub(r"[\s_]*[(\[]?mm[)\]]?$", "", cell.lower()) for cell in header]
    for letters, system in _AXES.items():
        if set(letters) <= set(names):
            return [names.index(letter) for letter in letters], system
    return None


def _point(
    line: int, cells: list[str], columns: list[int], parse: Callable[[str], str | None]
) -> list[float]:
    point = []
    for column in columns:
        text = cells[column].strip() if column < len(cells) else ""
        if (number := parse(text)) is None:
            raise InputError(f"line {line}: '{text}' is not a number. Write it as in -12.5.")
        point.append(float(number))
    return point

"""Named points and regions that someone marked on a case, in a table or in Slicer."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.io.markups import Markup, read_markups
from asmfw.io.outputs import atomic_path
from asmfw.io.points import axes_of, fcsv_points, table_points
from asmfw.io.sources import PathLike, is_hidden, pass_over, reading, stem_of, suffix_of
from asmfw.io.tables import read_table

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_CURVE_STEPS = 8


@dataclass(frozen=True, eq=False)
class Mark:
    name: str
    points: Array
    """(1, 3) for a point, or (n, 3) round a region, in LPS millimetres."""
    case: str
    """The case's id. If the file gives none, the file's own name."""
    has_id: bool

    @property
    def is_region(self) -> bool:
        return len(self.points) > 1


def mark_files(sources: PathLike | Sequence[PathLike]) -> list[Path]:
    """A folder stands for the markups in it."""
    files = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        with reading(source) as path:  # type: ignore[arg-type]
            found = [path]
            if path.is_dir():
                found = [it for it in sorted(path.iterdir()) if _is_slicers(it)]
            if not found:
                raise InputError("it holds no .mrk.json or .fcsv files. Name the file itself.")
            files += found
    return files


def read_marks(sources: PathLike | Sequence[PathLike]) -> list[Mark]:
    """Names that differ only in letter case are one name."""
    marks, spelt = [], dict[str, Mark]()
    for path in mark_files(sources):
        with reading(path):
            if not (found := list(_read(path))):
                raise InputError("it holds no points. Place some, or leave the file out.")
            for it in found:
                first = spelt.setdefault(it.name.casefold(), it)
                if first.is_region != it.is_region:
                    raise InputError(f"'{it.name}' names both a point and a region. Rename one.")
                marks.append(Mark(first.name, it.points, it.case, it.has_id))
    (case, name), times = Counter((it.case, it.name) for it in marks).most_common(1)[0]
    if times > 1:
        raise InputError(
            f"'{name}' is marked {times} times on {case}. Keep one; or, for the corners of a "
            "region, put its name in a column `region`."
        )
    return marks


def write_markups(path: Path, points: Mapping[str, Array]) -> None:
    placed = [{"label": name, "position": it.tolist()} for name, it in points.items()]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": placed}
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1))


def _is_slicers(path: Path) -> bool:
    return path.name.lower().endswith((".mrk.json", ".fcsv")) and not is_hidden(path)


def _read(path: Path) -> Iterator[Mark]:
    if suffix_of(path).endswith(".json"):
        markups = read_markups(path)
    elif suffix_of(path) == ".fcsv":
        points, labels = fcsv_points(path)
        markups = [Markup("1", "Fiducial", points, labels)]
    else:
        yield from _from_table(path)
        return
    stem = stem_of(path).removesuffix(".mrk")
    for markup in markups:
        if markup.kind == "ClosedCurve":
            # Slicer saves a curve under its name, and leaves the name out of the file.
            name = markup.name.strip("'") if markup.name.startswith("'") else stem
            yield Mark(name, _spline(_outline(name, markup.points)), stem, False)
        elif markup.kind in ("Fiducial", "Line", "Angle"):
            if not all(markup.labels):
                raise InputError("one of its points has no label. Name each one.")
            for label, point in zip(markup.labels, markup.points, strict=True):
                yield Mark(label, point[None], stem, False)
        else:
            pass_over(path, "only points and closed curves are read", [markup.name])


def _from_table(path: Path) -> Iterator[Mark]:
    table = read_table(path, lambda cells: axes_of(cells) is not None)
    header = [it.lower() for it in table.header] if table else []
    if table is None or not {"name", "label", "region"} & set(header):
        raise InputError("no row names the columns. Start with one that has id, name, x, y and z.")
    rows, points = table_points(table)
    outlines: dict[tuple[str, str], list[Array]] = {}
    for (line, cells), point in zip(rows, points, strict=True):
        row = dict(zip(header, cells, strict=False))
        case = row.get("id", "") if "id" in header else stem_of(path)
        name = row.get("name" if "name" in header else "label")
        if not case or not (name or row.get("region")):
            raise InputError(f"line {line} has no {'name' if case else 'id'}. Fill it in.")
        if region := row.get("region"):
            outlines.setdefault((case, region), []).append(point)
        else:
            yield Mark(str(name), point[None], case, "id" in header)
    for (case, region), corners in outlines.items():
        yield Mark(region, _outline(region, np.array(corners)), case, "id" in header)


def _outline(name: str, points: Array) -> Array:
    points = points[np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1) > 1e-6]
    if len(points) < 3:
        raise InputError(f"the region '{name}' needs three or more points round it.")
    return points


def _spline(corners: Array) -> Array:
    """Slicer draws a smooth curve through its control points."""
    from scipy.interpolate import CubicSpline

    closed = np.r_[corners, corners[:1]]
    spline = CubicSpline(np.arange(len(closed)), closed, bc_type="periodic")
    return spline(np.arange(_CURVE_STEPS * len(corners)) / _CURVE_STEPS)

"""Slicer's markups files (.mrk.json)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.io.outputs import atomic_path
from asmfw.io.sources import damaged, read_text
from asmfw.io.units import millimetres_per

# Slicer takes the format's version from this name, and fetches nothing.
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)


@dataclass(frozen=True)
class Markup:
    name: str
    kind: str
    """Slicer's type, such as ``Fiducial``, ``Curve`` or ``ClosedCurve``."""
    points: Array
    """(n, 3): the control points that have been placed, in LPS millimetres."""
    labels: tuple[str, ...] = ()


def to_lps(points: Array, system: str) -> Array:
    signs = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}.get(system.strip().upper())
    if signs is None:
        raise InputError(f"its coordinate system '{system}' is not known. Save it in LPS or RAS.")
    return points * signs


def coordinates(values: Any) -> Array:
    """Finite points (n, 3), from anything that holds them."""
    try:
        points = np.array(values, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError, OverflowError):
        points = np.array([np.nan])
    if points.size and (points.shape[1:] != (3,) or not np.isfinite(points).all()):
        raise InputError("each point must be three finite numbers: x, y and z.")
    return points.reshape(-1, 3)


def read_markups(path: Path) -> list[Markup]:
    try:
        entries = json.loads(read_text(path))["markups"]
        return [_markup(entry, number) for number, entry in enumerate(entries, start=1)]
    except json.JSONDecodeError as error:
        raise damaged(f"line {error.lineno} is not valid JSON") from None
    except (KeyError, IndexError, TypeError, AttributeError, RecursionError):
        raise InputError("it is not Slicer markups. Save them as .mrk.json from Slicer.") from None


def write_curves(path: Path, curves: Mapping[str, Array]) -> None:
    """Named open curves, each through its points (n, 3) in LPS millimetres."""
    markups = [
        {
            "type": "Curve",
            "name": name,
            "coordinateSystem": "LPS",
            "coordinateUnits": "mm",
            "locked": True,
            "controlPoints": [
                {"label": str(n), "position": point, "positionStatus": "defined"}
                for n, point in enumerate(points.round(3).tolist(), start=1)
            ],
        }
        for name, points in curves.items()
    ]
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps({"@schema": _SCHEMA, "markups": markups}))


def _markup(entry: dict[str, Any], number: int) -> Markup:
    placed = [
        point
        for point in entry.get("controlPoints", [])
        if point.get("positionStatus", "defined") == "defined"
    ]
    unit = entry.get("coordinateUnits", "mm")
    scale = millimetres_per(unit if isinstance(unit, str) else unit[0])
    points = coordinates([point["position"] for point in placed])
    points = to_lps(points, entry.get("coordinateSystem", "LPS")) * scale
    name = f"'{entry['name']}'" if entry.get("name") else str(number)
    labels = tuple(str(point.get("label") or "").strip() for point in placed)
    return Markup(name, entry.get("type", "Fiducial"), points, labels)

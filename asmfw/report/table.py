"""The table of cases, as the data from which the page's script draws it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from asmfw.io.tables import plain_number
from asmfw.report import wording

Row: TypeAlias = Mapping[str, Any]

STATUSES = ("failed", "review", "pending", "absent", "ok")
"""From the most doubtful."""

_NAMING = ("id", "status", "recipe", "decision", "review_note")
_HIDDEN = (
    "message",
    "max_diameter_x",
    "max_diameter_y",
    "max_diameter_z",
    "look_x",
    "look_y",
    "look_z",
)


def case_table(
    rows: Sequence[Row],
    *,
    doubt: Callable[[Row], Any],
    first: Sequence[str] = (),
    without: Sequence[str] = (),
    file: str = "results.csv",
) -> dict[str, Any]:
    """The rows, lowest `doubt` first. Each remembers its place, which is its picture's too."""
    present = dict.fromkeys(name for row in rows for name in row)
    columns, cells = [], []
    for name in dict.fromkeys(["id", "status", *first, *present]):
        values = [None if wording.is_blank(it := row.get(name)) else it for row in rows]
        given = [value for value in values if value is not None]
        if name in (*_HIDDEN, *without) or not given:
            continue
        if name not in _NAMING and any(map(wording.is_path, given)):
            continue
        column, shown = _column(name, values, given)
        columns.append(column)
        cells.append(shown)
    order = sorted(range(len(rows)), key=lambda n: doubt(rows[n]))
    return {
        "columns": columns,
        "file": file,
        "statuses": STATUSES,
        "rows": [
            {"place": n, "note": _note(rows[n], file), "cells": [column[n] for column in cells]}
            for n in order
        ],
    }


def value_of(row: Row, name: str) -> float:
    """A measure, or NaN. Text is a covariate, even under a measure's name."""
    return float(row[name]) if wording.is_number(row.get(name)) else math.nan


def _column(name: str, values: list[Any], given: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    """Text is never reformatted, even if it sorts as a number: 007 stays 007."""
    if name not in _NAMING and all(map(wording.is_number, given)):
        typical = sorted(map(abs, given))[len(given) // 2]
        whole = not any(isinstance(value, float) for value in given)
        places = 0 if whole else min(max(wording.decimals(typical), 1), 3)
        column = {"heading": wording.heading(name), "numeric": True, "decimals": places}
        cells: list[Any] = [None if it is None else round(float(it), 6) for it in values]
    else:
        numeric = name not in _NAMING and all(plain_number(str(it)) for it in given)
        column = {"heading": wording.heading(name) if name in _NAMING else name, "numeric": numeric}
        cells = [None if it is None else str(it) for it in values]
    return {"name": name, **column}, cells


def _note(row: Row, file: str) -> str:
    message = str(row.get("message") or "")
    return wording.reason(message, file) if row.get("status") == "failed" else message

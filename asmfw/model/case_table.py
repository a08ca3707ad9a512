"""The table beside a model file. It holds all that could identify a patient."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asmfw import io
from asmfw.errors import InputError
from asmfw.fingerprint import fingerprint
from asmfw.io.sources import reading
from asmfw.io.tables import read_table
from asmfw.model.contents import TrainingShape

Row = dict[str, str]

_KEY = "asmfw_key"
"""Ties a row to its landmarks, and shows whether the row has been edited."""
_OWN = ("id", "subject", _KEY)


def write_cases(path: Path, cases: Sequence[TrainingShape], *, overwrite: bool) -> None:
    """The shapes of one case's structures share a row."""
    by_id: dict[str, list[TrainingShape]] = {}
    for case in cases:
        by_id.setdefault(case.id, []).append(case)
    rows = list(map(_row, by_id.values()))
    if path.exists() and not overwrite and not _is_replaceable(path, rows):
        raise InputError(
            f"{path}: it has been changed since asmfw wrote it, so it is kept. Move it away, or "
            "allow it to be overwritten."
        )
    if rows:
        io.write_table(path, rows)
    else:
        path.unlink(missing_ok=True)


def named_cases(path: Path, cases: Sequence[TrainingShape]) -> tuple[TrainingShape, ...]:
    """The cases, with what the table says of each. Its rows may be in any order."""
    with reading(path):
        rows: dict[str, list[Row]] = {}
        for row in _read(path):
            for key in row[_KEY].partition("-")[0].split("_"):
                rows.setdefault(key, []).append(row)
        named = []
        for case in cases:
            if not (own := rows.get(_landmarks_key(case))):
                raise InputError(
                    "it lacks a row for some of the model's cases, or belongs to another model. "
                    "Put the right table there, or remove it to have the cases numbered."
                )
            row = own.pop(0)
            covariates = {name: text for name, text in row.items() if name not in _OWN}
            case = replace(case, id=row["id"], subject=row["subject"] or row["id"])
            digest = [*row[_KEY].split("-"), ""][1]
            named.append(replace(case, covariates=covariates, label_digest=digest))
        if len({case.id for case in named} - {""}) < len(named):
            raise InputError("an id is empty or is used twice. Give each case its own.")
    return tuple(named)


def _row(shapes: Sequence[TrainingShape]) -> Row:
    case, keys = shapes[0], "_".join(map(_landmarks_key, shapes))
    row = {"id": case.id, "subject": case.subject}
    row |= {f"covariate_{key}" if key in _OWN else key: it for key, it in case.covariates.items()}
    return row | {_KEY: f"{keys}-{case.label_digest}-{_checksum(row)}"}


def _landmarks_key(case: TrainingShape) -> str:
    return f"k{fingerprint(case.shape.points)[:12]}"


def _checksum(row: Row) -> str:
    cells = {key.strip(): str(it).strip() for key, it in row.items() if key != _KEY}
    return fingerprint({key: text for key, text in cells.items() if text})[:8]


def _is_replaceable(path: Path, new: Sequence[Row]) -> bool:
    """Whether each row is as we wrote it, or says no more than the new table."""
    try:
        rows = _read(path)
    except InputError:
        return False
    known = {row[_KEY].rpartition("-")[2] for row in new}
    return all(_checksum(row) in known or row[_KEY].endswith(_checksum(row)) for row in rows)


def _read(path: Path) -> list[Row]:
    table = read_table(path, lambda cells: set(_OWN) <= set(map(str.lower, cells)))
    if table is None:
        raise InputError(f"it is not a model's table of cases, which has {', '.join(_OWN)}.")
    names = [name.lower() if name.lower() in _OWN else name for name in table.header]
    rows = []
    for line, cells in table.rows:
        if complaint := table.overflow(line, cells):
            raise InputError(complaint)
        row = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        rows.append({name: text for name, text in row.items() if name})
    return rows

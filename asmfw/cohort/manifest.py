"""Manifests, as people type them and spreadsheets save them."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from asmfw.cohort.case import SOURCES, Case
from asmfw.errors import InputError
from asmfw.io.tables import Table, read_table

_SEED = ("seed_x", "seed_y", "seed_z")
COLUMNS = ("id", *SOURCES, "series", "value", "mirror", "subject", "labelled", *_SEED)
_CHANNEL = re.compile(r"image_?(\d+)")
_TRUE = ("true", "yes", "y", "t", "1", "1.0", "x", "wahr", "vrai", "verdadero", "ja", "oui")
_FALSE = ("false", "no", "n", "f", "0", "0.0", "", "falsch", "faux", "falso", "nein", "non")
NOT_GIVEN = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")
_OTHER_NAMES = {
    "case": "id",
    "case_id": "id",
    "flip": "mirror",
    "img": "image",
    "label_value": "value",
    "mask": "label",
    "patient": "subject",
    "patient_id": "subject",
    "seed": "seed_x",
    "segmentation": "label",
    "series_uid": "series",
    "subject_id": "subject",
}
"""Names that are spelt unlike a column, but would be ignored at a cost if they meant it."""


def read_manifest(path: Path) -> tuple[list[Case], list[str]]:
    """The cases, and all the problems found in the header and the rows."""
    table = read_table(path, _is_header)
    if table is None:
        raise InputError(
            "no row names the columns. Start with one that has `id`, and `image` or `label`."
        )
    names, problems = _column_names(table.header)
    if "id" not in names:
        return [], problems
    folder = path.absolute().parent
    cases = []
    for line, cells in table.rows:
        if cells == table.header:  # As when two manifests are joined.
            continue
        if overflow := table.overflow(line, cells):
            problems.append(overflow)
            continue
        row = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        found = list(_row_problems(row, table))
        problems += [f"line {line}: {problem}" for problem in found]
        if row["id"]:
            cases.append(_case(row, folder, table, with_seed=not found))
    return cases, problems


def _canonical(name: str) -> str:
    return re.sub(r"[\s_.-]+", "_", name.casefold())


def known_column(name: str) -> str | None:
    if channel := _CHANNEL.fullmatch(name := _canonical(name)):
        return "image" if int(channel[1]) == 1 else f"image_{int(channel[1])}"
    return {"labeled": "labelled"}.get(name, name if name in COLUMNS else None)


def _resembled(name: str) -> str | None:
    """The known column that a header cell is, or probably means."""
    name = re.sub(r"_?(\(mm\)|\[mm\])$|_(mm|path|file|filename)$", "", _canonical(name))
    for column in COLUMNS:
        is_transposed = sorted(name) == sorted(column) and name[0] == column[0]
        if is_transposed:
            return column
    nearest = difflib.get_close_matches(name, set(COLUMNS) - {"labelled"}, n=1, cutoff=0.8)
    return _OTHER_NAMES.get(name, nearest[0] if nearest else None)


def _is_header(cells: list[str]) -> bool:
    meant = {_resembled(cell) for cell in cells} - {None}
    return len(meant) >= 2 or any(_canonical(cell) in ("image", "label") for cell in cells)


def _column_names(header: list[str]) -> tuple[list[str], list[str]]:
    """A misspelt column is reported, then read as meant so that its rows are checked too."""
    names = [known_column(cell) or cell for cell in header]
    problems = []
    for position, name in enumerate(names):
        meant = _resembled(name) if name and not known_column(name) else None
        if meant is not None and meant not in names:
            problems.append(
                f"the column '{name}' is not known. Did you mean '{meant}'? "
                "If it is a covariate, give it a less similar name."
            )
            names[position] = meant
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    problems += [f"the column '{name}' appears twice. Keep one." for name in repeated]
    if "id" not in names:
        problems.append("there is no `id` column. Add one that names each case.")
    if "image" not in names and "label" not in names:
        problems.append("there is neither an `image` nor a `label` column. Add one.")
    return names, problems


def _given(row: dict[str, str], name: str) -> str | None:
    text = row.get(name, "")
    return None if text.casefold() in NOT_GIVEN else text


def _row_problems(row: dict[str, str], table: Table) -> Iterator[str]:
    if not row["id"]:
        yield "the id is empty. Name the case, or remove the row."
    if (_given(row, "mirror") or "").casefold() not in _TRUE + _FALSE:
        yield f"mirror is '{row['mirror']}'. Write true or false."
    further = sorted((int(it[1]), it[0]) for it in map(_CHANNEL.fullmatch, row) if it)
    for (_, name), (_, later) in pairwise(further):
        if _given(row, later) and not _given(row, name):
            yield f"{name} is empty, so {later} would be taken for it. Fill it in."
    seed = {name: _given(row, name) for name in _SEED}
    if any(seed.values()):
        for name, text in seed.items():
            if text is None:
                yield f"{name} is missing. Give all three coordinates of the seed, or none."
            elif table.number(text) is None:
                yield f"{name} is '{text}'. Write millimetres as a plain number, such as -12.5."


def _case(row: dict[str, str], folder: Path, table: Table, *, with_seed: bool) -> Case:
    paths = {name: _path(text, folder) for name in SOURCES if (text := _given(row, name))}
    seed = None
    if with_seed and _given(row, "seed_x"):
        x, y, z = (float(str(table.number(row[name]))) for name in _SEED)
        seed = (x, y, z)
    covariates = {name: text for name, text in row.items() if name and not known_column(name)}
    covariates = {name: table.number(text) or text for name, text in covariates.items()}
    further = sorted((int(it[1]), row[it[0]]) for it in map(_CHANNEL.fullmatch, row) if it)
    return Case(
        id=row["id"],
        series=_given(row, "series"),
        value=_given(row, "value"),
        mirror=row.get("mirror", "").casefold() in _TRUE,
        subject=_given(row, "subject") or "",
        seed=seed,
        covariates=covariates,
        channels=[_path(it, folder) for _, it in further if it.casefold() not in NOT_GIVEN],
        labelled=_given(row, "labelled"),
        **paths,
    )


def _path(text: str, folder: Path) -> Path:
    return folder / os.path.expanduser(text.replace("\0", "").replace("\\", "/"))  # noqa: PTH111

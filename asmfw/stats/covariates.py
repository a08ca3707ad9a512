"""From a manifest's column to the numbers that a test needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from asmfw.arrays import Array
from asmfw.cohort.manifest import NOT_GIVEN, known_column
from asmfw.errors import InputError, expect, suggestion
from asmfw.io.sources import PathLike, reading
from asmfw.io.tables import plain_number, read_table
from asmfw.model.contents import TrainingShape
from asmfw.model.model import Model
from asmfw.stats.training import training_cases

LOG_SIZE = "log_size"
"""A column that every model has: the logarithm of the landmarks' RMS distance from their centre."""
_MOST_GROUPS = 50
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?", "."}


@dataclass(frozen=True, eq=False)
class Covariate:
    name: str
    values: Array
    """For each case: its number, or the number of its group, from 0."""
    groups: tuple[str, ...] = ()
    """The groups' names. Empty for a number."""

    @property
    def columns(self) -> Array:
        """(cases, columns): the number, or an indicator for each group after the first."""
        if not self.groups:
            return self.values[:, None]
        return np.eye(len(self.groups))[self.values, 1:]


def with_covariates(model: Model, table: PathLike | Mapping[str, Mapping[str, object]]) -> Model:
    """The model with further covariates: a CSV with an `id` column, or ``{id: {name: value}}``.

    Cases that it gives the same `subject` become one subject.

    Examples
    --------
    >>> asmfw.stats.with_covariates(model, {"kidney_001": {"age": 61}}).training[0].covariates
    {'age': '61'}
    """
    cases = training_cases(model, "adding covariates")
    rows = table if isinstance(table, Mapping) else _read_rows(table)
    for row in rows.values():
        expect(row, Mapping, 'Write it as {"007": {"age": 61}}.')
    given = {
        str(key): {name: "" if it is None else str(it) for name, it in row.items()}
        for key, row in rows.items()
    }
    if not any(case.id in given for case in cases):
        raise InputError(f"the covariates name none of the model's cases, such as {cases[0].id}.")
    subjects = _subjects(cases, {id: row.pop("subject", "") for id, row in given.items()})
    merged = [
        replace(it, subject=subject, covariates={**it.covariates, **given.get(it.id, {})})
        for it, subject in zip(cases, subjects, strict=True)
    ]
    return replace(model[model.structures[0].name], training=tuple(merged))


def _subjects(cases: Sequence[TrainingShape], given: Mapping[str, str]) -> list[str]:
    """Subjects are joined and never parted, since training also joins the rows of one scan."""
    from scipy.cluster.hierarchy import DisjointSet

    joined, first = DisjointSet(it.subject for it in cases), dict[str, str]()
    for case in cases:
        if (name := given.get(case.id, "")).casefold() not in NOT_GIVEN:
            joined.merge(first.setdefault(name, case.subject), case.subject)
    return [joined[it.subject] for it in cases]


def _read_rows(path: PathLike) -> dict[str, dict[str, str]]:
    with reading(path) as file:
        table = read_table(file, lambda cells: "id" in map(str.lower, cells))
        if table is None:
            raise InputError("no row names the columns. Start with one that has `id`.")
        names = [known_column(name) or name for name in table.header]
        # A manifest may serve as the table. Its paths, above all, must not enter a model.
        kept = [it for it in names if it == "subject" or (it and not known_column(it))]
        rows: dict[str, dict[str, str]] = {}
        for line, cells in table.rows:
            if any(cells[len(names) :]):
                raise InputError(f"line {line} has more cells than columns. Quote any commas.")
            row = dict(zip_longest(names, cells, fillvalue=""))
            if row["id"] in rows:
                raise InputError(f"the id '{row['id']}' is used twice. Keep one of its rows.")
            rows[row["id"]] = {name: row[name] for name in kept}
        return rows


def read_column(cases: Sequence[TrainingShape], column: str) -> tuple[str, list[str]]:
    """The column's own spelling, and each case's cell. A missing value is an empty one."""
    expect(column, str, "Name a covariate.")
    tables = [
        {"mirror": str(it.mirror).lower(), LOG_SIZE: str(np.log(it.shape.radius)), **it.covariates}
        for it in cases
    ]
    known = list(dict.fromkeys(name for table in tables for name in table))
    matches = [name for name in known if name.casefold() == column.strip().casefold()]
    if not matches:
        hint = suggestion(column, known)
        if known == ["mirror", LOG_SIZE]:
            hint = "Put the model's .cases.csv beside it, or give the covariates in a table."
        raise InputError(f"the training cases have no '{column}'. {hint}")
    name = column if column in matches else matches[0]
    cells = (table.get(name, "").strip() for table in tables)
    return name, ["" if text.casefold() in _MISSING else text for text in cells]


def covariate_of(
    name: str, cells: Sequence[str], ids: Sequence[str], *, categorical: bool = False
) -> Covariate:
    """Words, or two distinct numbers, are groups. Letter case is ignored."""
    keys = list(map(_key, cells))
    levels = sorted(set(keys), key=lambda key: (isinstance(key, str), key))
    if len(levels) < 2:
        raise InputError(
            f"'{name}' is '{cells[0]}' wherever it is filled in. Choose a column with groups, or "
            "with numbers."
        )
    words = [row for row, key in enumerate(keys) if isinstance(key, str)]
    if categorical or len(levels) == 2 or len(words) > len(keys) / 2:
        if len(levels) > _MOST_GROUPS:
            raise InputError(
                f"'{name}' has {len(levels)} groups, and {_MOST_GROUPS} can be compared. Merge "
                "some, or write numbers without their units."
            )
        names = tuple(cells[keys.index(level)] for level in levels)
        return Covariate(name, np.array(list(map(levels.index, keys))), names)
    if words:
        raise InputError(
            f"case {ids[words[0]]}: its '{name}' is '{cells[words[0]]}', where others have "
            "numbers. Correct the cell, empty it, or name the column as categorical."
        )
    return Covariate(name, np.array(keys))


def _key(text: str) -> float | str:
    number = plain_number(text)
    return text.casefold() if number is None else float(number)

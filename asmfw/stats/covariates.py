"""From a manifest's column to the numbers that a test needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import zip_longest

import numpy as np

from asmfw.arrays import Array
from asmfw.cohort.case import Case
from asmfw.errors import InputError, expect, suggestion
from asmfw.io.sources import PathLike, reading
from asmfw.io.tables import plain_number, read_table
from asmfw.model.contents import TrainingShape
from asmfw.model.model import Model
from asmfw.stats.training import training_cases

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?", "."}
# A manifest may serve as the table. Its paths, above all, must not enter a model.
_NOT_COVARIATES = {"", *(it.name for it in fields(Case)), "seed_x", "seed_y", "seed_z"}


@dataclass(frozen=True, eq=False)
class Covariate:
    name: str
    rows: Array
    """The training cases that have a value."""
    values: Array
    """For each of `rows`: its number, or 0 or 1 for its group."""
    groups: tuple[str, ...]
    """The two groups' names. Empty for a number."""


def with_covariates(model: Model, table: PathLike | Mapping[str, Mapping[str, object]]) -> Model:
    """The model with further covariates: a CSV with an `id` column, or ``{id: {name: value}}``.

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
    merged = [replace(it, covariates={**it.covariates, **given.get(it.id, {})}) for it in cases]
    return replace(model[model.structures[0].name], training=tuple(merged))


def _read_rows(path: PathLike) -> dict[str, dict[str, str]]:
    with reading(path) as file:
        table = read_table(file, lambda cells: "id" in map(str.lower, cells))
        if table is None:
            raise InputError("no row names the columns. Start with one that has `id`.")
        names = [name.lower() if name.lower() in _NOT_COVARIATES else name for name in table.header]
        rows: dict[str, dict[str, str]] = {}
        for line, cells in table.rows:
            if any(cells[len(names) :]):
                raise InputError(f"line {line} has more cells than columns. Quote any commas.")
            row = dict(zip_longest(names, cells, fillvalue=""))
            if row["id"] in rows:
                raise InputError(f"the id '{row['id']}' is used twice. Keep one of its rows.")
            rows[row["id"]] = {key: it for key, it in row.items() if key not in _NOT_COVARIATES}
        return rows


def read_covariate(cases: Sequence[TrainingShape], column: str) -> Covariate:
    """Two distinct values are groups, and more must be numbers. Letter case is ignored."""
    tables = [{"mirror": str(case.mirror).lower(), **case.covariates} for case in cases]
    known = list(dict.fromkeys(name for table in tables for name in table))
    matches = [name for name in known if name.casefold() == column.strip().casefold()]
    if not matches:
        hint = suggestion(column, known)
        if known == ["mirror"]:
            hint = "Put the model's .cases.csv beside it, or give the covariates in a table."
        raise InputError(f"the training cases have no '{column}'. {hint}")
    name = column if column in matches else matches[0]
    cells = {row: table.get(name, "").strip() for row, table in enumerate(tables)}
    cells = {row: text for row, text in cells.items() if text.casefold() not in _MISSING}
    keys = {row: _key(text) for row, text in cells.items()}
    levels = sorted(set(keys.values()), key=lambda key: (isinstance(key, str), key))
    members = [[row for row in keys if keys[row] == level] for level in levels[:7]]
    names = tuple(cells[rows[0]] for rows in members)
    if len(levels) < 2:
        held = f"is '{names[0]}' wherever it is filled in" if names else "is empty"
        raise InputError(f"'{name}' {held}. Choose a column with two groups, or with numbers.")
    if len(levels) == 2:
        for group, rows in zip(names, members, strict=True):
            if len({cases[row].subject for row in rows}) < 2:
                raise InputError(
                    f"case {cases[rows[0]].id}: its subject is the only one whose '{name}' is "
                    f"'{group}'. A group needs two or more: correct the value, or add cases."
                )
        values = [float(key == levels[1]) for key in keys.values()]
        return Covariate(name, np.array(list(keys)), np.array(values), names)
    words = [row for row, key in keys.items() if isinstance(key, str)]
    if len(words) > len(keys) / 2:
        listed = ", ".join(names[:6]) + (", ..." if len(levels) > 6 else "")
        raise InputError(
            f"'{name}' has {len(levels)} groups ({listed}), and two can be compared. Empty the "
            "cells of the others, or merge them."
        )
    if words:
        raise InputError(
            f"case {cases[words[0]].id}: its '{name}' is '{cells[words[0]]}', where others have "
            "numbers. Correct the cell, or empty it."
        )
    if len({cases[row].subject for row in keys}) < 3:
        raise InputError(f"fewer than three subjects have a '{name}'. Fill in more, or add cases.")
    return Covariate(name, np.array(list(keys)), np.array(list(keys.values())), ())


def _key(text: str) -> float | str:
    number = plain_number(text)
    return text.casefold() if number is None else float(number)

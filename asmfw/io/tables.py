"""CSV tables and workbooks, as spreadsheets save and open them."""

import csv
import io
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asmfw.errors import InputError
from asmfw.io.outputs import atomic_path
from asmfw.io.sources import WORKBOOK_SUFFIXES, PathLike, pass_over, read_text, suffix_of

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
"""With thousands set apart, and a decimal mark that leaves no doubt about which is which."""
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50


@dataclass(frozen=True)
class Table:
    header: list[str]
    header_line: int
    rows: list[tuple[int, list[str]]]
    """Each row that is not empty, with its line number. Cells are stripped."""
    delimiter: str

    def number(self, text: str) -> str | None:
        """`plain_number`, but 1,234 is not one unless semicolons show what its comma means."""
        is_unclear = self.delimiter != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text)
        return None if is_unclear else plain_number(text)

    def overflow(self, line: int, cells: list[str]) -> str | None:
        """The complaint about a row that is longer than the header, if this one is."""
        if not any(cells[len(self.header) :]):
            return None
        remedy = f"Quote any cell that holds a '{self.delimiter}'."
        return f"line {line} has more cells than the header. {remedy}"


def write_table(path: PathLike, rows: Sequence[Mapping[str, object]]) -> None:
    """Write CSV with the columns in the order first seen. None and NaN leave a cell empty.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Examples
    --------
    >>> from pathlib import Path
    >>> asmfw.io.write_table("table.csv", [{"id": "a", "ml": 1.5}, {"id": "=b"}])
    >>> Path("table.csv").read_text().split()
    ['id,ml', 'a,1.5', "'=b,"]
    """
    rows = list(rows) if isinstance(rows, Iterable) else [rows]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("a table is a list of rows, each a dict from column names to values.")
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The table that starts at the first row accepted by `is_header`, if there is one.

    The delimiter is the one that splits that row into the most cells.
    """
    if suffix_of(path) in WORKBOOK_SUFFIXES:
        return _read_workbook(path, is_header)
    text = read_text(path)
    starts = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for _, row in zip(range(_TITLE_ROWS), reader, strict=False):
                if is_header(header := [_text(cell) for cell in row]):
                    starts.append((reader.line_num, header, delimiter))
                    break
        except csv.Error:
            continue
    if not starts:
        return None
    skipped, header, delimiter = max(starts, key=lambda start: len(start[1]))
    lines = list(io.StringIO(text))[skipped:]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], skipped + 1
    try:
        for row in reader:
            if any(cells := [_text(cell) for cell in row]):
                rows.append((line, cells))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV ({error}). Check its quotes.") from None
    # A quote left open swallows every later row without an error from the reader.
    if (
        rows
        and "".join(lines[rows[-1][0] - skipped - 1 :]).count('"') % 2
        and "\n" in rows[-1][1][-1]
    ):
        raise InputError(f"a quote on line {rows[-1][0]} is never closed. Close or remove it.")
    return Table(header, skipped, rows, delimiter)


def _read_workbook(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """From the first sheet that has such a row."""
    from asmfw.io.workbooks import read_sheets

    tables = {}
    for title, cells in read_sheets(path).items():
        rows = [(line, row) for line, row in enumerate(cells, start=1) if any(row)]
        for index, (line, row) in enumerate(rows[:_TITLE_ROWS]):
            if is_header(row):
                tables[title] = Table(row, line, rows[index + 1 :], ",")
                break
    pass_over(path, "only the first sheet that holds such a table is read", list(tables)[1:])
    return next(iter(tables.values()), None)


def plain_number(text: str) -> str | None:
    """A number with a decimal point or comma, spelt as Python spells it. None if it is not one."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    plain = text.replace(",", ".")
    return plain if _NUMBER.fullmatch(plain) and math.isfinite(float(plain)) else None


def _cell(value: object) -> str:
    if isinstance(value, float):  # First, as a table of scores has millions.
        return "" if math.isnan(value) else str(value)
    if value is None or (isinstance(value, numbers.Real) and math.isnan(value)):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    text = str(value)
    is_number = isinstance(value, numbers.Real) or _NUMBER.fullmatch(text)
    return f"'{text}" if _FORMULA.match(text) and not is_number else text


def _text(cell: str) -> str:
    """Undo `_cell`, so that a table we wrote reads back as it was given."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

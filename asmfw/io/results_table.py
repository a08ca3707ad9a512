"""A table with a row for each case, which runs keep up to date and reviewers write in."""

import hashlib
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asmfw import io
from asmfw.errors import InputError
from asmfw.io.digests import digest_of
from asmfw.io.folder import Folder, bytes_of, file_of
from asmfw.io.ownership import CHANGED, FOREIGN, read_record, refusal, write_record
from asmfw.io.tables import plain_number, read_table

Row = dict[str, Any]
_UNKNOWN = ""
"""In place of the digest of a covariate, which could be guessed from it."""


@dataclass(frozen=True)
class ResultsTable:
    """Its record, a digest of each cell as we wrote it, tells a person's cells from ours.

    A person's cell stays in place until we have a new value for it. It then moves to the column
    ``<name>_edited``.
    """

    folder: Folder
    name: str
    command: str
    columns: Sequence[str]
    """Those that every such table has, in order. They identify one that has no record."""
    overwrite: bool = False
    """Whether to replace a file that cannot be merged."""
    earlier: Callable[[Row], Row] = lambda row: {}
    """What was written in a row, if the table has no record."""
    recognise: Callable[[Row], bool] = lambda row: True
    """A table that has no record is ours only if this is true of some row."""

    def rows(self) -> list[Row]:
        """The rows as they stand. Refuses a file that is not ours, or that cannot be merged."""
        return self._read()[0]

    def has_structures(self) -> bool | None:
        """Whether we wrote a row for each structure. None if there is no telling."""
        keys = read_record(self.folder, self._record).get("cells") if self.is_recorded() else None
        return any("/" in key for key in keys) if keys else None

    def is_recorded(self) -> bool:
        return bool(read_record(self.folder, self._record) and self.folder.read(self.name))

    def update(
        self,
        results: Mapping[str, Row],
        covariates: Mapping[str, Row],
        *,
        order: Sequence[str] = (),
        ended: Container[str] = (),
        anew: Container[str] = (),
        restore: bool = True,
    ) -> list[Row]:
        """Write these cells, by id or `key_of`, and return all rows. The rest stays as it is.

        `order` is followed if it names every row. Otherwise, new rows come last.
        The rows `ended` are dropped, unless a person wrote in them. The rows `anew` lose all their
        earlier cells. Without `restore`, a row that a person deleted stays deleted.
        """
        rows, record, is_saved = self._read()
        written = dict(record.get("cells", {}))
        merged: dict[Any, Row] = {}
        for number, row in enumerate(rows):
            id = key_of(row) if key_of(row) in written or key_of(row) in results else row["id"]
            merged[number if id in merged else id] = {"id": row["id"]} if row["id"] in anew else row
        for id in [id for id in merged if id in ended and id in written]:
            known = written[id]
            if not any(_is_theirs(*cell, known, is_saved=False) for cell in merged[id].items()):
                del merged[id], written[id]
        for id, result in results.items():
            if id in merged or (id not in ended and (restore or id not in written)):
                known = written.get(id) or _digests(
                    self.earlier(merged[id]) if id in merged else {}
                )
                merged[id], written[id] = _merged(
                    merged.get(id, {}), known, result, covariates.get(id), is_saved
                )
        rows = [merged[id] for id in (order if merged.keys() == set(order) else merged)]
        names = (name for ours in (results, covariates) for row in ours.values() for name in row)
        header = dict.fromkeys([*self.columns, *names])
        table = [header | row for row in rows]
        content = bytes_of(self.name, lambda path: _write(path, table, self.columns))
        # Whichever of the two tables a crash leaves, the record knows its cells as ours.
        upcoming = {"next": _sha(content), "next_cells": written}
        write_record(self.folder, self._record, record | upcoming)
        self.folder.write(self.name, content)
        write_record(self.folder, self._record, {"file": _sha(content), "cells": written})
        return rows

    @property
    def _record(self) -> str:
        return f"{self.name}.{self.command}"

    def _read(self) -> tuple[list[Row], dict[str, Any], bool]:
        """Also the record, and whether someone may have saved the file since."""
        record, content = read_record(self.folder, self._record), self.folder.read(self.name)
        if not content:
            return [], {}, False
        if "next_cells" in record and record["next"] == _sha(content):
            record = {"file": record["next"], "cells": record["next_cells"]}
        try:
            rows = self._parsed(content, bool(record))
        except InputError as error:
            if self.overwrite:
                return [], {}, False
            raise refusal(self.folder / self.name, str(error).rstrip(".")) from None
        # A spreadsheet turns the id 007 into 7.
        ids = {key.partition("/")[0] for key in record.get("cells", {})}
        spelt = {_plain(id): id for id in ids}
        counts = Counter(map(_plain, ids))
        for row in rows:
            if counts[_plain(row["id"])] == 1:
                row["id"] = spelt[_plain(row["id"])]
        return rows, record, _sha(content) not in (record.get("file"), record.get("next"))

    def _parsed(self, content: bytes, is_recorded: bool) -> list[Row]:
        with file_of(self.name, content) as path:
            table = read_table(
                path,
                lambda cells: {"id", self.columns[1 + ("structure" in self.columns)]} <= set(cells),
            )
        if table is None or table.header_line > 1:
            raise InputError(f"{CHANGED}, and has lost its header" if is_recorded else FOREIGN)
        if not is_recorded and [it for it in table.header if it in self.columns] != [*self.columns]:
            raise InputError(FOREIGN)
        width = max(len(cells) for _, cells in [(0, table.header), *table.rows])
        names: dict[str, int] = {}
        for n, name in enumerate([*table.header, *[""] * (width - len(table.header))]):
            if name or any(any(cells[n : n + 1]) for _, cells in table.rows):
                names[name if name and name not in names else f"{name or 'column'}_{n + 1}"] = n
        rows = [
            {name: "".join(cells[n : n + 1]) for name, n in names.items()}
            for _, cells in table.rows
        ]
        if not (is_recorded or any(map(self.recognise, rows))):
            raise InputError(FOREIGN)
        return rows


def key_of(row: Row) -> str:
    """What tells a row from the others, in a table with one for each case and structure."""
    return f"{row['id']}/{_plain(row['structure'])}" if row.get("structure") else row["id"]


def _write(path: Path, rows: list[Row], columns: Sequence[str]) -> None:
    if rows:
        io.write_table(path, rows)
    else:
        path.write_text(",".join(columns) + "\n")


def _merged(
    row: Row, known: dict[str, str], result: Row, covariates: Row | None, is_saved: bool
) -> tuple[Row, dict[str, str]]:
    """One row, and the digests of our cells in it. With `covariates` None, the row's stay."""
    ours = result | (covariates or {})
    digests = _digests(ours) | {
        _digest(name): _UNKNOWN for name, value in (covariates or {}).items() if _plain(value)
    }
    if covariates is None:
        digests = {name: it for name, it in known.items() if it == _UNKNOWN} | digests
    merged = row | ours
    for name, cell in row.items():
        before = known.get(_digest(name))
        if name not in ours:
            is_stale = before is not None and (before != _UNKNOWN or covariates is not None)
            if is_stale and not _is_theirs(name, cell, known, is_saved):
                del merged[name]
        elif _plain(cell) != _plain(ours[name]) and _is_theirs(name, cell, known, is_saved):
            if before == _digest(ours[name]):
                merged[name] = cell
            elif known or name not in result:
                aside = f"{name}_edited"
                merged[aside] = "; ".join(filter(None, [row.get(aside), cell]))
    return merged, digests


def _is_theirs(name: str, cell: str, known: dict[str, str], is_saved: bool) -> bool:
    before = known.get(_digest(name))
    return bool(cell) and (is_saved if before == _UNKNOWN else before != _digest(cell))


def _plain(value: object) -> str:
    """The same for a value, and for what a spreadsheet makes of it."""
    text = "" if value is None or value != value else " ".join(str(value).split()).casefold()
    return repr(float(number)) if (number := plain_number(text)) else text


def _digest(value: object) -> str:
    return digest_of(_plain(value))[:6]


def _digests(row: Row) -> dict[str, str]:
    return {_digest(name): _digest(value) for name, value in row.items()}


def _sha(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

"""The cells of an Excel workbook, as the text that a CSV file would hold."""

import datetime
import warnings
import zipfile
from pathlib import Path
from typing import Any

import openpyxl

from asmfw.errors import InputError
from asmfw.io.sources import damaged, suffix_of
from asmfw.limits import MAX_TEXT_BYTES, check_limit


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, by its title."""
    if suffix_of(path) in (".xls", ".ods"):
        raise InputError("this kind of workbook is not read. Save it as .xlsx or 'CSV UTF-8'.")
    warnings.filterwarnings("ignore", module="openpyxl")  # On styles and rules that it drops.
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_limit("bytes of workbook", unpacked, MAX_TEXT_BYTES)
        values, formulas = (openpyxl.load_workbook(path, data_only=it) for it in (True, False))
    except (InputError, OSError):
        raise
    except Exception as error:  # A broken file can raise nearly anything from a parser.
        raise damaged("it cannot be read as a workbook") from error
    shown = (sheet for sheet in values.worksheets if sheet.sheet_state == "visible")
    return {sheet.title: _rows(sheet, formulas[sheet.title]) for sheet in shown}


def _rows(sheet: Any, formulas: Any) -> list[list[str]]:
    check_limit("cells", sheet.max_row * sheet.max_column, MAX_TEXT_BYTES // 16, "Save it as CSV.")
    rows = [[_text(cell, formulas[cell.coordinate]) for cell in row] for row in sheet.iter_rows()]
    for block in sheet.merged_cells.ranges:  # As when one subject spans the rows of two visits.
        for row in rows[block.min_row : block.max_row]:
            row[block.min_col - 1] = rows[block.min_row - 1][block.min_col - 1]
    return rows


def _text(cell: Any, formula: Any) -> str:
    value = cell.value
    if value is None and formula.data_type == "f" and cell.data_type == "n":
        raise InputError(
            f"the formula in cell {cell.coordinate} has never been calculated. Open the workbook "
            "in a spreadsheet, and save it."
        )
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        is_padded = set(cell.number_format) == {"0"} and value == int(value)  # As the id 007.
        return f"{value:.15g}".zfill(len(cell.number_format) if is_padded else 0)
    return "" if value is None else str(value).strip()

import datetime

import openpyxl
import pytest

from asmfw import Cohort, InputError


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("Cases")
    sheet.append(["Kidney study"])
    sheet.append([])
    sheet.append(["ID", "Subject", "Image", "Value", "Mirror", "Age", "Date"])
    sheet.append([7, "p1", "ct\\a.nii", 2.0, True, 60.5, datetime.date(2020, 3, 1)])
    sheet.append([8, None, "ct/b.nii", 3, False, 0.1 + 0.2])
    sheet["A4"].number_format = "000"
    sheet.merge_cells("B4:B5")
    return book


def opened(book, folder):
    book.save(folder / "cohort.xlsx")
    return Cohort.open(folder / "cohort.xlsx", needs=["image"], check_files=False)


def test_cells_are_read_as_the_spreadsheet_shows_them(book, tmp_path):
    first, second = opened(book, tmp_path)
    assert (first.id, first.value, first.mirror) == ("007", "2", True)
    assert first.image == tmp_path / "ct" / "a.nii"
    assert first.covariates == {"Age": "60.5", "Date": "2020-03-01"}
    assert (second.id, second.subject, second.covariates["Age"]) == ("8", "p1", "0.3")


def test_a_second_sheet_of_cases_is_named(book, tmp_path, caplog):
    book.copy_worksheet(book["Cases"]).title = "Excluded"
    assert len(opened(book, tmp_path)) == 2
    assert "Excluded" in caplog.text


def test_a_formula_without_a_result_is_not_an_empty_cell(book, tmp_path):
    book["Cases"]["E5"] = "=E4"
    with pytest.raises(InputError, match="cell E5 has never been calculated"):
        opened(book, tmp_path)


def test_a_broken_workbook_is_refused(tmp_path):
    (tmp_path / "a.xlsx").write_text("id,image")
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        Cohort.open(tmp_path / "a.xlsx")

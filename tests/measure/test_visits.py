from datetime import date

import pytest

import asmfw
from asmfw.measure.dates import read_dates
from asmfw.measure.visits import series_of


@pytest.mark.parametrize(
    "texts",
    [
        ("2024-02-01", "2024-01-31T08:30:00"),
        ("20240201", "2024/1/31"),
        ("01.02.2024", "31.01.2024"),
        ("2/1/24", "1/31/24 8:30 AM"),
        ("1 Feb 2024", "January 31, 2024"),
        ("01-Feb-24", "31/01/2024"),
    ],
)
def test_dates_as_typed(texts):
    assert [*read_dates(dict(enumerate(texts))).values()] == [date(2024, 2, 1), date(2024, 1, 31)]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (("01/02/2024", "03/04/2025"), "'01/02/2024' is ambiguous.*day or the month"),
        (("13/02/2024", "03/14/2025"), "'13/02/2024' has the day first, and '03/14/2025' the"),
        (("45322",), "cannot be read"),
        (("24-01-02",), "cannot be read"),
        (("2024-02-30",), "cannot be read"),
    ],
)
def test_dates_are_not_guessed(texts, cause):
    with pytest.raises(asmfw.InputError, match=cause):
        read_dates(dict(enumerate(texts)))


@pytest.mark.parametrize(
    ("covariates", "order"),
    [
        ([{"visit": 10}, {"visit": 6}], "10"),
        ([{"visit": 1, "Date": "2021-01-01"}, {"visit": 2, "Date": "2020-01-01"}], "10"),
        ([{"visit": "pre"}, {"visit": "post"}], "01"),
        ([{"visit": "ES", "date": "2020-01-01"}, {"visit": "ED", "date": "2020-01-01"}], "10"),
        ([{"visit": 1}, {"visit": 1}], ""),
    ],
)
def test_the_order_of_visits(covariates, order):
    cases = [asmfw.Case(n, subject="a", covariates=it) for n, it in enumerate(covariates)]
    assert "".join(it.id for visits in series_of(cases) for it in visits) == order

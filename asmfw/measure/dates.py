"""A column of dates, as people type them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime

from asmfw.errors import InputError

_TIME = re.compile(r"[T ]+\d{1,2}:\d\d.*")
_PLAIN = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_REMEDY = "Write the dates as year-month-day, as in 2024-01-31."


def read_dates(texts: Mapping[str, str]) -> dict[str, date]:
    """Each case's date. Whether the day or the month comes first is judged from them all."""
    readings = [
        {id: _date(text, (*_PLAIN, *order)) for id, text in texts.items()}
        for order in (_DAY_FIRST, _MONTH_FIRST)
    ]
    for id, text in texts.items():
        if not any(it[id] for it in readings):
            raise InputError(f"case {id}: its date '{text}' cannot be read. {_REMEDY}")
    whole = [{id: day for id, day in it.items() if day} for it in readings if all(it.values())]
    if not whole:
        month, day = (next(texts[id] for id in it if not it[id]) for it in readings)
        raise InputError(f"the date '{day}' has the day first, and '{month}' the month. {_REMEDY}")
    for id, text in texts.items():
        if whole[0][id] != whole[-1][id]:
            raise InputError(
                f"case {id}: its date '{text}' is ambiguous, as no date shows whether the day or "
                f"the month comes first. {_REMEDY}"
            )
    return whole[0]


def _date(text: str, forms: tuple[str, ...]) -> date | None:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(\.0)?$", r"\1 \2 \3", _TIME.sub("", text))
    if re.fullmatch(r"\d\d-\d\d?-\d\d", text):  # The year could be at either end.
        return None
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/.,\s]+", " ", text).strip(), form).date()
    return None

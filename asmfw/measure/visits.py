"""A subject's scans in order, and how each measure has changed since the first."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from asmfw.cohort.case import Case
from asmfw.cohort.manifest import NOT_GIVEN
from asmfw.io.sources import pass_over
from asmfw.io.tables import plain_number
from asmfw.measure.dates import read_dates

_PHASES = ("ed", "es")
_PLACE = re.compile(r".*_(x|y|z|at_mm|at_end)")
"""Measures that say where. They depend on how the patient lay, so they have no change."""


@dataclass(frozen=True)
class Visit:
    id: str
    name: str
    day: date | None

    def years_since(self, first: "Visit") -> float | None:
        return (self.day - first.day).days / 365.25 if self.day and first.day else None


def is_a_visit(case: Case) -> bool:
    return bool(_cell(case, "visit") or _cell(case, "date"))


def series_of(cases: Sequence[Case]) -> list[list[Visit]]:
    """The visits of each subject that has several, in order. Left and right are apart."""
    groups = defaultdict(list)
    for case in filter(is_a_visit, cases):
        groups[case.subject, case.mirror, case.value].append(case)
    several = [group for group in groups.values() if group[1:]]
    # Every date is evidence of the order of day and month, but only a change needs one.
    days = read_dates({it.id: text for it in cases if several and (text := _cell(it, "date"))})
    series = []
    for group in several:
        visits = [Visit(it.id, _cell(it, "visit"), days.get(it.id)) for it in group]
        if len({(it.name.casefold(), it.day) for it in visits}) < len(visits):
            pass_over("the changes", "one subject has a visit twice", [it.id for it in visits])
        else:
            series.append(_ordered(visits))
    return series


def changes(
    first: Visit, before: Mapping[str, float], later: Visit, after: Mapping[str, float]
) -> dict[str, float]:
    """Of each measure that both visits have."""
    found = {}
    if years := later.years_since(first):
        found["years"] = years
    for name in (it for it in before if it in after and not _PLACE.fullmatch(it)):
        found[f"{name}_change"] = change = after[name] - before[name]
        if before[name]:
            found[f"{name}_change_percent"] = 100 * change / abs(before[name])
        if years:
            found[f"{name}_change_per_year"] = change / years
    return found


def ejection_fraction(visit: Visit, volumes: Mapping[Visit, float]) -> dict[str, float]:
    """Of a systole, from the diastole of its own date. Empty for any other visit."""
    for other, full in volumes.items():
        is_a_beat = (other.name.casefold(), visit.name.casefold()) == _PHASES
        if is_a_beat and not visit.years_since(other):
            return {"ejection_fraction_percent": 100 * (full - volumes[visit]) / full}
    return {}


def _ordered(visits: list[Visit]) -> list[Visit]:
    """By date, else by a numeric visit, else as listed. Diastole comes before systole."""
    if all(plain_number(it.name) for it in visits):
        visits = sorted(visits, key=lambda it: float(plain_number(it.name) or 0))
    elif all(it.name.casefold() in _PHASES for it in visits):
        visits = sorted(visits, key=lambda it: it.name.casefold())
    if all(it.day for it in visits):
        visits = sorted(visits, key=lambda it: it.day or date.min)
    return visits


def _cell(case: Case, column: str) -> str:
    cells = (text.strip() for name, text in case.covariates.items() if name.casefold() == column)
    return next((it for it in cells if it.casefold() not in NOT_GIVEN), "")

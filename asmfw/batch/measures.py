"""Measuring a cohort's masks, into tables and a report."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from asmfw import io
from asmfw.batch import vessel_files
from asmfw.batch.job import Row
from asmfw.batch.landmarks import Landmarking
from asmfw.batch.measure_job import Measured, MeasureJob
from asmfw.batch.segmented import SEGMENT_STATUS, is_segmented, segmented_cases
from asmfw.batch.summaries import REPORT
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.cohort.structures import Structure, parse_structures
from asmfw.errors import InputError, suggestion
from asmfw.io.ownership import writing
from asmfw.io.sources import PathLike
from asmfw.measure.profiles import Profile, Visits
from asmfw.measure.visits import Visit, changes, ejection_fraction, series_of
from asmfw.parallel.executor import KILLED
from asmfw.parallel.run import Observer, run_once

MEASURES, CHANGES = "measures.csv", "changes.csv"
_Found = Mapping[str, dict[str, Measured]]
"""By id, and then by structure."""
_Aligned = dict[tuple[str, str], dict[str, Visits]]
"""By the first visit's id and the structure, and then by the later visit's id."""


@dataclass(frozen=True)
class Measurements:
    """The tables that :func:`measure_cohort` gives, as lists of rows.

    Examples
    --------
    >>> row = asmfw.measure_cohort([case]).measures[0]
    >>> row["id"], row["status"], round(row["volume_ml"], -2)
    ('kidney_000', 'ok', 100.0)
    """

    measures: list[Row]
    """A row for each case and structure."""
    changes: list[Row]
    """A row for each structure at each visit after a subject's first."""
    profiles: Mapping[str, list[Row]] = field(default_factory=dict, repr=False)
    """For vessels, by id: a row for each section."""
    landmarks: Sequence[Row] = ()
    """A row for each case and named point."""
    landmark_errors: Sequence[Row] = ()
    """For each named point: how far it misses on the marked cases, carried from other subjects."""


def measure_cohort(
    cohort: Any,
    output: PathLike | None = None,
    *,
    structures: Any = None,
    value: str | int | None = None,
    vessel: bool = False,
    scans: Any = None,
    model: Any = None,
    landmarks: Any = None,
    distances: Any = (),
    angles: Any = (),
    overwrite: bool = False,
    workers: Any = None,
    progress: Observer | None = None,
) -> Measurements:
    """Measure every mask, and follow each subject over its visits.

    A bad case gets the status "failed" and stops nothing.

    Parameters
    ----------
    cohort : path or sequence of Case
        A manifest, a folder, a store or a list of cases; or the folder that `segment` wrote.
    output : path, optional
        A folder for the tables and the report.
    structures : str, list or dict, optional
        As in "all" or "rv=1,lv=3". They may overlap. By default, each case has one.
    value : int or str, optional
        That one's label value or name, for the cases that give none.
    vessel : bool
        Also trace each mask's centreline, and measure its sections.
    scans : path or sequence of Case, optional
        With the folder that `segment` wrote: the cohort that it was given, for the grey values.
    model : path or Model, optional
        Its correspondence carries the `landmarks` to every case.
    landmarks : path or list of them, optional
        Named points and regions on one or a few cases, as a table or as Slicer markups.
    distances, angles : list or dict, optional
        Further columns, as in ``["width=A,B"]`` or ``{"bend": ("A", "B", "C")}``.
    overwrite : bool
        Also replace files that were edited, or that another command wrote.
    workers : int or distributed.Client, optional
        A number of threads, or a cluster.
    progress : callable, optional
        Is told of each step.

    Examples
    --------
    >>> smaller = shape.displaced(np.full(300, -3.0)).mask(scan.grid)
    >>> visits = [
    ...     asmfw.Case(name, label=mask, subject="a", covariates={"visit": name})
    ...     for name, mask in {"ED": shape.mask(scan.grid), "ES": smaller}.items()
    ... ]
    >>> round(asmfw.measure_cohort(visits, "measures").changes[0]["ejection_fraction_percent"], -1)
    30.0
    """
    named = Landmarking.asked(model, landmarks, distances, angles)
    cases, wanted = _opened(cohort, structures, value, scans)
    if named and wanted == [] and all(it.value is None for it in cases):
        wanted = named.structures
    series = series_of(cases)
    job = MeasureJob(wanted, pictures=output is not None, vessel=vessel)
    # The folder that `segment` wrote has a report of its own.
    report = "measures.html" if is_segmented(output) else REPORT
    names, inputs = [MEASURES, CHANGES, report], cases.files()
    names += vessel_files.names_of(case.id for case in cases if vessel)
    if named:
        names, inputs = [*names, *named.names(cases)], [*inputs, *named.files]
    with (
        nullcontext()
        if output is None
        else writing(
            output,
            "measure",
            names,
            obsolete=vessel_files.names_in(Path(output)),
            inputs=inputs,
            overwrite=overwrite,
        )
    ) as folder:
        lost = partial(job.fail, reason=KILLED)
        each = run_once(
            lambda run: run.map("measuring", if_killed=lost)(job, cases), workers, progress
        )
        found = _by_structure(cases, each, wanted)
        if named:
            run_once(partial(named.add_to, found, cases, wanted), workers, progress)
        changed, aligned = _change_rows(cases, series, found, vessel)
        sections = {id: vessel_files.rows_of(it) for id, it in _profiles(found).items()}
        tables = Measurements(_measure_rows(cases, found), changed, sections)
        if named:
            tables = replace(tables, landmarks=named.rows(cases), landmark_errors=named.errors)
            if folder is not None:
                named.write(folder, cases)
        if folder is not None:
            _write(folder, report, tables, found, aligned)
    return tables


def _opened(
    cohort: Any, structures: Any, value: str | int | None, scans: Any
) -> tuple[Cohort, list[Structure] | None]:
    """The cases, and the structures as a `MeasureJob` takes them."""
    if structures is not None and value is not None:
        raise InputError("give --value or --structures, not both.")
    known: list[Structure] = []
    if is_segmented(cohort):
        if scans is not None:
            scans = Cohort.open(scans, needs=("image",), check_files=False)
        cases, known = segmented_cases(cohort, scans)
        structures = value if value is not None else structures or (known and "all") or None
    elif scans is not None:
        raise InputError("--scans is for the folder that `segment` wrote. Add a column `image`.")
    else:
        cases = Cohort.open(cohort, value=value, needs=("label",), check_files=False)
    if structures is None:
        return cases, []
    sources, values = parse_structures(structures), {it.name: it for it in known}
    if sources is None:
        return cases, known or None
    for source in sources.values():
        if known and source not in values and any(map(str.isalpha, source)):
            raise InputError(f"there is no structure '{source}'. {suggestion(source, values)}")
    return cases, [
        replace(values[it], name=name) if it in values else Structure(name, (), it)
        for name, it in sources.items()
    ]


def _by_structure(
    cases: Cohort, each: Sequence[list[Measured]], wanted: list[Structure] | None
) -> _Found:
    found = {
        case.id: {it.structure: it for it in own} for case, own in zip(cases, each, strict=True)
    }
    if wanted is not None:
        return found
    # Each label has told of its own structures. An empty or unreadable one has told of none.
    told = (it for own in each for it in own if it.measures or it.structure != "structure")
    names = {it.structure: None for it in told}
    ordered = sorted(names, key=lambda it: int(it) if it.isdecimal() else float("inf"))
    for id, own in found.items():
        blank = Measured("", "absent", "the label does not have it.")
        blank = own.get("structure", blank) if "structure" not in names else blank
        found[id] = {it: own.get(it) or replace(blank, structure=it) for it in ordered} or own
    return found


def _measure_rows(cases: Cohort, found: _Found) -> list[Row]:
    columns = {name: None for own in found.values() for it in own.values() for name in it.measures}
    rows = []
    for case in cases:
        for it in found[case.id].values():
            row = {"id": case.id, "structure": it.structure, "status": it.status}
            rows.append(_with_covariates(row | columns | _rounded(it.measures), it.message, case))
    return rows


def _change_rows(
    cases: Cohort, series: Sequence[Sequence[Visit]], found: _Found, vessel: bool
) -> tuple[list[Row], _Aligned]:
    """A structure is followed from the first visit at which it was measured."""
    by_id, lines = {case.id: case for case in cases}, []
    aligned: _Aligned = {}
    for visits in series:
        for name in found[visits[0].id]:
            measured = [(it, found[it.id][name]) for it in visits if found[it.id][name].measures]
            volumes = {visit: it.measures["volume_ml"] for visit, it in measured}
            for later, after in measured[1:]:
                first, before = measured[0]
                pair, growth, message = (before.measures, after.measures), {}, ""
                if before.profile and after.profile:
                    both = Visits.of(before.profile, after.profile)
                    aligned.setdefault((first.id, name), {})[later.id] = both
                    pair, message = both.measures(*pair), both.message
                    growth = both.growth(later.years_since(first))
                elif vessel:
                    message = "one of the two is no tube, so the whole masks are compared."
                doubts = [
                    f"{visit.id} is marked for review."
                    for visit, it in ((first, before), (later, after))
                    if "review" in (it.status, by_id[visit.id].covariates.get(SEGMENT_STATUS))
                ]
                message = " ".join([message, *doubts]).strip()
                own = ejection_fraction(later, volumes)
                own |= changes(first, pair[0], later, pair[1]) | growth
                row = {"id": later.id, "structure": name, "first_id": first.id}
                lines.append((row | _rounded(own), message, by_id[later.id]))
    columns = {name: None for row, _, _ in lines for name in row}
    return [_with_covariates(columns | row, note, case) for row, note, case in lines], aligned


def _profiles(found: _Found) -> dict[str, dict[str, Profile]]:
    each = {id: {k: it.profile for k, it in own.items() if it.profile} for id, own in found.items()}
    return {id: own for id, own in each.items() if own}


def _rounded(measures: Mapping[str, float]) -> Row:
    return {k: it if isinstance(it, int) else float(f"{it:.7g}") for k, it in measures.items()}


def _with_covariates(row: Row, message: str, case: Case) -> Row:
    row = row | {"message": message, "subject": case.subject}
    covariates = case.covariates.items()
    return row | {f"manifest_{name}" if name in row else name: it for name, it in covariates}


def _write(
    folder: Path, report: str, tables: Measurements, found: _Found, aligned: _Aligned
) -> None:
    from asmfw.report.measures import profile_charts, write_measures_report

    io.write_table(folder / MEASURES, tables.measures)
    if tables.changes:
        io.write_table(folder / CHANGES, tables.changes)
    pictures = [it.picture for own in found.values() for it in own.values()]
    profiles = _profiles(found)
    for id, own in profiles.items():
        vessel_files.write_vessels(folder, id, own)
    charts = profile_charts(profiles, aligned)
    write_measures_report(folder / report, tables.measures, tables.changes, pictures, charts)

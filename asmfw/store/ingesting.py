"""Adding a cohort to a store: its volumes first, and then the list of cases that names them."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from asmfw.cohort import catalogue
from asmfw.cohort.case import Case
from asmfw.cohort.catalogue import VOLUMES, Entry
from asmfw.cohort.checks import id_problems, report
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.io import stored_volumes
from asmfw.io.folder import Folder
from asmfw.io.locks import locked
from asmfw.io.ownership import Ownership, origin_of, read_record, refusal, write_record
from asmfw.io.results_table import ResultsTable
from asmfw.io.sources import PathLike, is_store
from asmfw.parallel.executor import KILLED
from asmfw.parallel.failures import reason_for
from asmfw.parallel.run import Observer, Run, run_once
from asmfw.store.copying import Copy, is_edited, plan_entry, store_volume

Row = dict[str, Any]
RESULTS = "results.csv"
_COLUMNS = ("id", "status", "seconds", "message")
_ORIGINS = "origins"
_ROLES = ("image", "label", "contours")


def ingest(
    cohort: Any,
    store: PathLike,
    *,
    value: str | int | None = None,
    overwrite: bool = False,
    workers: Any = None,
    progress: Observer | None = None,
) -> list[Row]:
    """Add a cohort's new and changed cases to a store, which is made if need be.

    Parameters
    ----------
    cohort : path or list of Case
    store : path or URL
        Ends in ``.zarr``.
    value : int or str, optional
        The label value or structure name, for cases that give none.
    overwrite : bool
        Also replace another scan of the same id, or a file that was edited.

    Returns
    -------
    list of dict
        The cases' rows of results.csv. A bad case gets the status "failed" and stops nothing.

    Examples
    --------
    >>> [row["status"] for row in asmfw.ingest(cases[:2], "study.zarr")]
    ['ok', 'ok']
    """
    if not is_store(store):
        raise InputError(f"{store}: a store's name must end in .zarr.")
    cases, folder = Cohort.open(cohort, value=value, needs=(), check_files=False), Folder.at(store)
    folder.check_writable([RESULTS, catalogue.MANIFEST], cases.files())
    catalogue.create(folder, VOLUMES)
    with locked(folder) as require_lock:
        ids = {entry["id"] for entry in _entries(folder)} | {case.id for case in cases}
        report(list(id_problems([Case(name) for name in sorted(ids)])))

        def ingest_all(run: Run) -> list[Row]:
            run = replace(run, observers=[*run.observers, lambda _: require_lock()])
            return _ingest_all(cases, folder, overwrite, run)

        return run_once(ingest_all, workers, progress)


@dataclass(frozen=True)
class _Attempt:
    """A result, or else why there is none."""

    result: Any = None
    failure: str = ""
    seconds: float = 0.0


def _ingest_all(cases: Cohort, store: Folder, overwrite: bool, run: Run) -> list[Row]:
    table = ResultsTable(store, RESULTS, "ingest", _COLUMNS, overwrite)
    owned = Ownership(store, "folder.ingest", overwrite=overwrite, recognise=lambda name: True)
    table.rows()
    owned.check([catalogue.MANIFEST])
    entries = {entry["id"]: entry for entry in _entries(store)}
    origins = read_record(store, _ORIGINS)
    here = {it.id: origin_of(it.label if it.image is None else it.image, it.series) for it in cases}
    in_place = {id for id, origin in here.items() if origin and origins.get(id) == origin}

    plans = _attempt_each(run, "checking files", plan_entry, cases)
    taken = [
        case.id
        for case, plan in zip(cases, plans, strict=True)
        if case.id not in in_place and _is_another(plan.result, entries.get(case.id))
    ]
    if taken and not overwrite:
        more = f" and {len(taken) - 1} more ids" if taken[1:] else ""
        raise refusal(store, f"it holds another scan under the id {taken[0]}{more}")
    copies = {
        name: Copy(name, role, case)
        for case, plan in zip(cases, plans, strict=True)
        for role, name in _volumes_of(plan.result).items()
    }
    copied = _attempt_each(
        run, "copying volumes", partial(store_volume, store, overwrite), copies.values()
    )
    stored = dict(zip(copies, copied, strict=True))

    replaceable = _paths(entries.values())
    rows = []
    for case, plan in zip(cases, plans, strict=True):
        row, entry = _outcome(case, plan, stored, earlier=entries.get(case.id))
        rows.append(row)
        if entry is not None:
            entries[case.id], origins[case.id] = entry, here[case.id]
        elif case.id in entries and not _has_changed(case, plan, entries[case.id], in_place):
            row["message"] += " The store keeps its earlier copy."
        elif case.id in entries:
            row["message"] += " The store no longer lists it."
            replaceable -= _paths([entries.pop(case.id)])  # They may be the only good copy.
    catalogue.mark_format(store, entries.values())
    owned.write(catalogue.MANIFEST, catalogue.encode_entries(list(entries.values())))
    write_record(store, _ORIGINS, origins)
    for name in replaceable - _paths(entries.values()):
        if overwrite or not is_edited(store, name):
            stored_volumes.remove(store / name)
    ended = {row["id"] for row in table.rows()} - entries.keys() - here.keys()
    table.update({row["id"]: row for row in rows}, {}, order=[*here], ended=ended, anew=taken)
    return rows


def _is_another(planned: Entry | None, earlier: Entry | None) -> bool:
    """Whether the two differ in their scan, or without one in their label."""
    if planned is None or earlier is None:
        return False
    role = "image" if earlier["image"] else "label"
    return planned[role] != earlier[role]["path"]


def _has_changed(case: Case, plan: _Attempt, earlier: Entry, in_place: set[str]) -> bool:
    """Of a case that failed: whether the stored copy is known to be of an older state of it."""
    if case.id not in in_place or not all(map(os.path.exists, case.files())):
        return False
    return set(_volumes_of(plan.result).values()) != _paths([earlier])


def _outcome(
    case: Case, plan: _Attempt, stored: Mapping[str, _Attempt], earlier: Entry | None
) -> tuple[Row, Entry | None]:
    """The case's row of results, and its finished entry unless it failed."""
    names = _volumes_of(plan.result)
    attempts = [plan, *(stored[name] for name in names.values())]
    seconds = round(sum(attempt.seconds for attempt in attempts), 3)
    row = {"id": case.id, "status": "ok", "seconds": seconds, "message": ""}
    if failures := [attempt.failure for attempt in attempts if attempt.failure]:
        return row | {"status": "failed", "message": " ".join(failures)}, None
    entry = plan.result | {
        role: {"path": name, "digest": stored[name].result.digest} for role, name in names.items()
    }
    if entry == earlier and not any(stored[name].result.is_new for name in names.values()):
        row["message"] = "unchanged"
    return row | names, entry


def _entries(store: Folder) -> list[Entry]:
    return catalogue.read_entries(store) or []


def _volumes_of(entry: Entry | None) -> dict[str, Any]:
    if entry is None:
        return {}
    return {role: entry[role] for role in (*_ROLES, *catalogue.channel_roles(entry)) if entry[role]}


def _paths(entries: Iterable[Entry]) -> set[str]:
    return {volume["path"] for entry in entries for volume in _volumes_of(entry).values()}


def _attempt_each(
    run: Run, task: str, function: Callable[[Any], Any], items: Iterable[Case | Copy]
) -> list[_Attempt]:
    mapped = run.map(task, if_killed=lambda _: _Attempt(failure=KILLED))
    return mapped(partial(_attempt, function), items)


def _attempt(function: Callable[[Any], Any], item: Case | Copy) -> _Attempt:
    start = time.perf_counter()
    try:
        result, failure = function(item), ""
    except Exception as error:
        case = item if isinstance(item, Case) else item.case
        result, failure = None, reason_for(error).removeprefix(f"case {case.id}: ")
    return _Attempt(result, failure, time.perf_counter() - start)

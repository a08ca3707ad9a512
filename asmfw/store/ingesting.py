"""Copying a cohort into a store. A volume is named after its source's bytes, so rows that share a
scan share its copy, and a changed scan never meets the old one."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from asmfw import io
from asmfw.cohort.case import Case
from asmfw.cohort.checks import id_problems, report
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.io.digests import digest_of
from asmfw.io.sources import MESH_SUFFIXES, NRRD_SUFFIXES, PathLike, is_path, reading, suffix_of
from asmfw.parallel.executor import KILLED
from asmfw.parallel.failures import reason_for
from asmfw.pipeline.filter import Filter, Observer, Run
from asmfw.store import catalogue, volumes
from asmfw.store.catalogue import VOLUMES, Entry
from asmfw.store.folder import Folder, is_store

Row = dict[str, Any]
RESULTS = "results.csv"
_ROLES = ("image", "label", "contours")
_STRUCTURE = 255
"""The value of a structure that had to be picked out at ingest, and so has no value of its own."""


def ingest(
    cohort: Any,
    store: PathLike,
    *,
    value: str | int | None = None,
    workers: Any = None,
    progress: Observer | None = None,
) -> list[Row]:
    """Add a cohort's new and changed cases to a store, which is made if need be.

    Returns the rows of its results.csv. A bad case gets the status "failed" and stops nothing.
    """
    if not is_store(store):
        raise InputError(f"{store}: a store's name must end in .zarr.")
    cases, folder = Cohort.open(cohort, value=value, needs=(), check_files=False), Folder.at(store)
    folder.check_writable([RESULTS, catalogue.MANIFEST], cases.files())
    catalogue.create(folder, VOLUMES)
    ids = {entry["id"] for entry in _entries(folder)} | {case.id for case in cases}
    report(list(id_problems([Case(name) for name in sorted(ids)])))
    return _Ingest(cases, folder).observe(progress).update(workers)


@dataclass(frozen=True)
class _Copy:
    """One volume to be stored."""

    name: str
    role: str
    case: Case


@dataclass(eq=False)
class _Ingest(Filter[list[Row]]):
    cases: Cohort
    store: Folder

    def identity(self, run: Run) -> Any:
        return None  # It runs once. What is stale is decided volume by volume, by the workers.

    def generate(self, run: Run) -> list[Row]:
        plans = _attempt(run, "checking files", _plan, self.cases)
        copies = {
            entry[role]: _Copy(entry[role], role, case)
            for case, (entry, _, _) in zip(self.cases, plans, strict=True)
            for role in _ROLES
            if entry and entry[role]
        }
        written = _attempt(run, "copying volumes", partial(_copy, self.store), [*copies.values()])
        stored = dict(zip(copies, written, strict=True))

        entries = {entry["id"]: entry for entry in _entries(self.store)}
        before, rows = _paths(entries.values()), []
        for case, (entry, seconds, reason) in zip(self.cases, plans, strict=True):
            parts = {role: stored[entry[role]] for role in _ROLES if entry and entry[role]}
            reason = reason or " ".join(why for _, _, why in parts.values() if why)
            seconds += sum(spent for _, spent, _ in parts.values())
            row = {"id": case.id, "status": "ok", "seconds": round(seconds, 3), "message": ""}
            if reason:
                row |= {"status": "failed", "message": reason + _withdraw(entries, case, before)}
            else:
                found = {role: part[0] for role, part in parts.items()}
                entry |= {
                    role: {"path": entry[role], "digest": it[0]} for role, it in found.items()
                }
                is_same = entries.get(case.id) == entry and not any(it[1] for it in found.values())
                row["message"] = "unchanged" if is_same else ""
                row |= {role: entry[role]["path"] for role in found}
                entries[case.id] = entry
            rows.append(row)
        catalogue.write_entries(self.store, list(entries.values()))
        for name in before - _paths(entries.values()):
            volumes.remove(self.store / name)
        self.store.write_table(RESULTS, rows)
        return rows


def _entries(store: Folder) -> list[Entry]:
    return catalogue.read_entries(store) or []


def _paths(entries: Any) -> set[str]:
    return {entry[role]["path"] for entry in entries for role in _ROLES if entry[role]}


def _withdraw(entries: dict[str, Entry], case: Case, removable: set[str]) -> str:
    """Unlist a case that now fails, unless its files are only gone. Its volumes stay."""
    if case.id not in entries:
        return ""
    if not all(map(os.path.exists, case.files())):
        return " The store keeps its earlier copy."
    removable -= _paths([entries.pop(case.id)])
    return " The store no longer lists it."


def _attempt(
    run: Run, task: str, function: Callable[[Any], Any], items: Sequence[Any]
) -> list[tuple[Any, float, str]]:
    """For each item: its result or None, the seconds that it took, and why it failed."""
    results: dict[int, tuple[Any, float, str]] = {}

    def done(index: int, result: tuple[Any, float, str]) -> None:
        results[index] = result
        run.report(task, len(results), len(items))

    run.report(task, 0, len(items))
    run.executor.run(partial(_timed, function), items, done, lambda n: done(n, (None, 0, KILLED)))
    return [results[index] for index in range(len(items))]


def _timed(function: Callable[[Any], Any], item: Case | _Copy) -> tuple[Any, float, str]:
    start = time.perf_counter()
    try:
        result, reason = function(item), ""
    except Exception as error:
        case = item if isinstance(item, Case) else item.case
        result, reason = None, reason_for(error).removeprefix(f"case {case.id}: ")
    return result, time.perf_counter() - start, reason


def _plan(case: Case) -> Entry:
    """The case's entry, with the name that each of its volumes is to have."""
    if case.image is None and case.label is None:
        raise InputError("it has no image and no label. Fill in one, or remove the row.")
    prompt, picked = case.read_prompt(), _is_picked(case)
    image = label = drawn = None
    if case.image is not None:
        image = _name("image", io.digest(case.image, series=case.series), case.series)
    if case.label is not None:
        label = _name("label", io.digest(case.label), picked and case.value)
    if prompt.contours and not _is_curves(case.contours):
        drawn = _name("contours", io.digest(case.contours))
    return {
        "id": case.id,
        "image": image,
        "label": label,
        "value": str(_STRUCTURE) if picked else case.value,
        "mirror": case.mirror,
        "subject": case.subject,
        "seed": case.seed and list(case.seed),
        "contours": drawn,
        "curves": [] if drawn else [contour.tolist() for contour in prompt.contours],
        "points": prompt.points.tolist(),
        "covariates": dict(case.covariates),
    }


def _name(*source: object) -> str:
    return f"{VOLUMES}/{digest_of(catalogue.FORMAT_VERSION, *source)[:32]}"


def _is_curves(source: Any) -> bool:
    is_markups = is_path(source) and suffix_of(source).endswith(".json")
    return is_markups or isinstance(source, list | tuple | np.ndarray)


def _is_picked(case: Case) -> bool:
    """Whether only the structure is stored: a label map cannot hold meshes, names or layers."""
    suffix = suffix_of(case.label) if is_path(case.label) else ""
    return suffix in MESH_SUFFIXES or (suffix in NRRD_SUFFIXES and case.value is not None)


def _copy(store: Folder, copy: _Copy) -> tuple[str, bool]:
    """The stored volume's digest, and whether it had to be written."""
    place = store / copy.name
    if digest := volumes.whole_digest(place):
        return digest, False
    case = copy.case
    if copy.role == "contours":
        case = replace(case, label=case.contours, value=None)
    volume = case.read_image() if copy.role == "image" else _label_map(case)
    volumes.write_files(place, volumes.encode(volume, sparse=copy.role != "image"))
    if not (digest := volumes.whole_digest(place)):
        raise InputError(f"{place}: it was not written whole. The disk may be full.")
    return digest, True


def _label_map(case: Case) -> Volume:
    if isinstance(case.label, Path) and not _is_picked(case):
        if suffix_of(case.label) not in NRRD_SUFFIXES:
            return io.read_volume(case.label)
        from asmfw.io.nrrd import read_segmentation

        with reading(case.label) as path:
            layers, _ = read_segmentation(path)
            if len(layers) == 1:
                return io.read_volume(layers[0])
    elif isinstance(case.label, volumes.StoredVolume):
        return replace(case.label, trimmed=False).open()
    elif not _is_picked(case):
        return io.read_volume(case.label)
    mask = case.read_label()
    return Volume(mask.array * np.uint8(_STRUCTURE), mask.grid)

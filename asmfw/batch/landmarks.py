"""Named landmarks for a whole cohort, and the measures that follow from them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from asmfw import io
from asmfw.arrays import Array
from asmfw.batch.job import Row
from asmfw.batch.landmark_job import LandmarkJob, Placed
from asmfw.batch.measure_job import Measured
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure
from asmfw.errors import InputError, about
from asmfw.io.marks import Mark, mark_files, read_marks, write_markups
from asmfw.io.sources import is_path
from asmfw.model.contents import TrainingShape
from asmfw.model.model import Model
from asmfw.model.named_landmarks import (
    Measurement,
    NamedLandmarks,
    located,
    misses,
    named_case,
    parse_measurements,
)
from asmfw.parallel.executor import KILLED
from asmfw.parallel.run import Run

LANDMARKS, ERRORS = "landmarks.csv", "landmark_errors.csv"
_OWN_COLUMNS = ("id", "structure", "status", "message", "subject")
_Found = Mapping[str, dict[str, Measured]]


@dataclass(eq=False)
class Landmarking:
    """What was asked for, and after :meth:`add_to` what was found."""

    model: Model
    marks: Sequence[Mark]
    measurements: Sequence[Measurement]
    files: Sequence[Path]
    points: dict[str, dict[str, Array]] = field(default_factory=dict)
    """By id, and then by name."""
    errors: list[Row] = field(default_factory=list)

    @classmethod
    def asked(cls, model: Any, landmarks: Any, distances: Any, angles: Any) -> "Landmarking | None":
        if model is None and not (landmarks or distances or angles):
            return None
        if model is None or not landmarks:
            raise InputError("named landmarks need both --model MODEL and --landmarks FILE.")
        marks = read_marks(landmarks)
        measurements = parse_measurements(distances, angles, marks)
        files = [*mark_files(landmarks), *([Path(model)] if is_path(model) else [])]
        loaded = model if isinstance(model, Model) else Model.load(model)
        return cls(loaded, marks, measurements, files)

    @property
    def structures(self) -> list[Structure]:
        """The model's own, if they have names."""
        return [it for it in self.model.structures if it.source is not None]

    def add_to(
        self, found: _Found, cases: Sequence[Case], wanted: Sequence[Structure] | None, run: Run
    ) -> None:
        """Add the measures to each case's. A distance goes in the row of its first point."""
        taken = {name for own in found.values() for it in own.values() for name in it.measures}
        for it in self.measurements:
            if it.name.casefold() in (*_OWN_COLUMNS, *taken):
                raise InputError(f"the table has a column '{it.name}' already. Rename yours.")
        jobs = self._jobs(found, wanted)
        rows = {name: _rows_of(name, found, len(jobs)) for name in jobs}
        known = {name: {it.id: Placed(it) for it in self.model[name].training} for name in jobs}

        def place(name: str, ids: Any) -> dict[str, Placed]:
            own = [it for it in cases if it.id in ids and it.id in rows[name]]
            each = run.map("placing landmarks", if_killed=lambda _: Placed(message=KILLED))
            results = each(jobs[name], [(it, known[name].get(it.id)) for it in own])
            return {case.id: it for case, it in zip(own, results, strict=True)}

        ids = {*found, *(id for own in known.values() for id in own)}
        marked = {named_case(it, ids) for it in self.marks}
        for name in jobs:
            known[name] |= place(name, ids if None in marked else marked)
            for id in marked & known[name].keys():
                if (first := known[name][str(id)]).shape is None:
                    raise InputError(f"case {id} is marked, but {first.message}")
        shapes = {
            name: {id: it.shape for id, it in own.items() if it.shape}
            for name, own in known.items()
        }
        by_id = {id: [own[id].shape for own in shapes.values() if id in own] for id in ids}
        marks = located(self.marks, ids, by_id)
        owners = _owners(marks, shapes)
        for name in dict.fromkeys(owners.values()):
            own = [it for it in marks if owners[it.name] == name and it.case in shapes[name]]
            named = NamedLandmarks.of(own, shapes[name])
            if named.off_surface:
                listed = ", ".join(sorted(named.off_surface))
                logging.getLogger("asmfw").warning("Carried as points off the surface: %s", listed)
            jobs[name] = replace(jobs[name], named=named)
            self.errors += [_error_row(*it) for it in misses(own, shapes[name]).items()]
            for id, placed in place(name, ids).items():
                self.points.setdefault(id, {}).update(placed.points)
                found[id][rows[name][id]] = _with(found[id][rows[name][id]], placed)
        for mark in (it for it in marks if it.name in self.points.get(it.case, ())):
            self.points[mark.case][mark.name] = mark.points[0]
        for measurement in self.measurements:
            for id, row in rows[owners[measurement.points[0]]].items():
                if self.points.get(id, {}).keys() >= set(measurement.points):
                    found[id][row].measures[measurement.name] = measurement.of(self.points[id])

    def rows(self, cases: Sequence[Case]) -> list[Row]:
        return [
            {"id": case.id, "name": name} | dict(zip("xyz", point.round(4).tolist(), strict=True))
            for case in cases
            for name, point in self.points.get(case.id, {}).items()
        ]

    def names(self, cases: Sequence[Case]) -> list[str]:
        """The files that :meth:`write` may write."""
        is_slicers = not all(it.has_id for it in self.marks)
        return [LANDMARKS, ERRORS, *(_markups_of(it.id) for it in cases if is_slicers)]

    def write(self, folder: Path, cases: Sequence[Case]) -> None:
        for name, rows in ((LANDMARKS, self.rows(cases)), (ERRORS, self.errors)):
            if rows:
                io.write_table(folder / name, rows)
        if not all(it.has_id for it in self.marks):
            for id, points in self.points.items():
                if points:
                    write_markups(folder / _markups_of(id), points)

    def _jobs(self, found: _Found, wanted: Sequence[Structure] | None) -> dict[str, LandmarkJob]:
        """By the name of the model's structure."""
        members = self.model.members
        if wanted is None:
            names = dict.fromkeys(name for own in found.values() for name in own)
            wanted = [Structure(it, (), it) for it in names]
        pairs = {it.name: it for it in wanted if it.name in members}
        if not pairs and len(members) == 1 and len(wanted) <= 1:
            pairs = {next(iter(members)): wanted[0] if wanted else Structure("structure")}
        if not pairs:
            raise InputError(
                f"the model has shapes of {', '.join(members) or 'nothing'}, and those are not "
                "what is measured. Leave out --structures and --value, or give the model's names."
            )
        with about("the model"):
            return {name: LandmarkJob.of(it, members[name]) for name, it in pairs.items()}


def _markups_of(id: str) -> str:
    return f"markups/{id}.mrk.json"


def _rows_of(name: str, found: _Found, modelled: int) -> dict[str, str]:
    """For each case in which a modelled structure was measured: what its row calls it."""
    rows = {id: next(iter(own)) if modelled == len(own) == 1 else name for id, own in found.items()}
    return {id: it for id, it in rows.items() if it in found[id] and found[id][it].measures}


def _owners(
    marks: Sequence[Mark], shapes: Mapping[str, Mapping[str, TrainingShape]]
) -> dict[str, str]:
    """For each name: the structure that it lies nearest to, where it is first marked."""
    owners: dict[str, str] = {}
    for mark in marks:
        if mark.name not in owners:
            own = {name: it[mark.case].shape for name, it in shapes.items() if mark.case in it}
            owners[mark.name] = min(own, key=lambda it: own[it].distance_to(mark.points).mean())
    return owners


def _with(measured: Measured, placed: Placed) -> Measured:
    measured = replace(measured, measures={**measured.measures, **placed.areas})
    if not placed.message:
        return measured
    message = f"{measured.message} {placed.message}".strip()
    return replace(measured, status="review" if placed.shape else "failed", message=message)


def _error_row(name: str, distances: Sequence[float]) -> Row:
    mean, largest = (round(float(it(distances)), 2) for it in (np.mean, np.max))
    return {"name": name, "marked_cases": len(distances), "mean_mm": mean, "largest_mm": largest}

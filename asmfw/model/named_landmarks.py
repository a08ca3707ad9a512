"""Points and regions marked on a few cases, and carried to others by the correspondence."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.errors import InputError, about, suggestion
from asmfw.geometry.anchors import FineMesh, heights, space_weights, surface_weights
from asmfw.geometry.misfit import tolerance_of
from asmfw.geometry.probes import area_of
from asmfw.geometry.shape import Shape
from asmfw.io.marks import Mark
from asmfw.model.contents import TrainingShape

_RAS = np.array([-1, -1, 1])


@dataclass(frozen=True, eq=False)
class NamedLandmarks:
    """Of one structure. Each is averaged over the cases that it was marked on."""

    weights: Mapping[str, Array]
    """For each point: its weights (vertices,) on a shape's mesh."""
    off_surface: frozenset[str]
    """The points, such as a joint's centre, that were not marked on the surface."""
    levels: Mapping[str, Array]
    """For each region: its level on `fine`."""
    fine: FineMesh | None

    @classmethod
    def of(cls, marks: Sequence[Mark], cases: Mapping[str, TrainingShape]) -> "NamedLandmarks":
        """`cases` has the marked ones, by id."""
        by_name: dict[str, list[Mark]] = {}
        for mark in marks:
            by_name.setdefault(mark.name, []).append(mark)
        has_regions = any(it.is_region for it in marks)
        fine = FineMesh.of(cases[marks[0].case].modelled) if has_regions else None
        weights, levels, off_surface = {}, {}, set()
        for name, own in by_name.items():
            placed = [(cases[it.case].modelled, _seen(cases[it.case], it.points)) for it in own]
            if fine and own[0].is_region:
                with about(f"the region '{name}'"):
                    levels[name] = np.mean([fine.level(*it) for it in placed], axis=0)
                continue
            gaps = [shape.distance_to(points)[0] / _leeway(shape) for shape, points in placed]
            weigh = space_weights if np.median(gaps) > 1 else surface_weights
            off_surface |= {name} if weigh is space_weights else set()
            weights[name] = np.mean([weigh(shape, it[0]) for shape, it in placed], axis=0)
        return cls(weights, frozenset(off_surface), levels, fine)

    def carried(
        self, case: TrainingShape, surface: Shape | None = None
    ) -> tuple[dict[str, Array], dict[str, float]]:
        """The points, in the patient's coordinates, and the regions' areas by their columns.

        Both are taken on the label's own `surface`, as the model sees it, if that is given.
        """
        from asmfw.geometry.triangles import projection

        shape, points, areas = case.modelled, {}, {}
        project = projection(*(surface or shape).mesh)
        for name, weights in self.weights.items():
            point = (weights @ shape.mesh[0])[None]
            points[name] = _seen(case, point if name in self.off_surface else project(point)[0])[0]
        if self.fine:
            for name, level in self.levels.items():
                faces, vertices = self.fine.surface.faces, self.fine.on(shape).points.copy()
                used = np.unique(faces[level[faces].max(axis=1) > 0])
                vertices[used] = project(vertices[used])[0]
                areas[area_column(name)] = self.fine.area(vertices, level)
        return points, areas


def area_column(region: str) -> str:
    return f"{region}_area_mm2"


def named_case(mark: Mark, ids: Collection[str]) -> str | None:
    """The id that a mark gives, or the one in its file's name that holds any others there."""
    if mark.case in ids:
        return mark.case
    if mark.has_id:
        hint = suggestion(mark.case, list(ids)[:500]) if len(ids) < 12 else "Correct the id."
        raise InputError(f"points are marked on '{mark.case}', and there is no such case. {hint}")
    held = [it for it in ids if _holds(mark.case, it)]
    return next((it for it in held if all(_holds(it, other) for other in held)), None)


def _holds(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text))


def located(
    marks: Sequence[Mark], ids: Collection[str], shapes: Mapping[str, Sequence[Shape]]
) -> list[Mark]:
    """The marks, each with the id of its case, and checked against that case's `shapes`.

    Marks whose file names no case belong to the one that they lie on.
    """
    groups: dict[tuple[str, bool], list[Mark]] = {}
    for mark in marks:
        groups.setdefault((mark.case, mark.has_id), []).append(mark)
    found: dict[tuple[str, str], Mark] = {}
    for own in groups.values():
        id = named_case(own[0], ids) or _underlying(own, shapes)
        with about(f"case {id}"):
            _check(own, shapes[id])
            for mark in own:
                if (id, mark.name) in found:
                    raise InputError(f"'{mark.name}' is marked on it twice. Keep one.")
                found[id, mark.name] = replace(mark, case=id, has_id=True)
    return list(found.values())


def misses(marks: Sequence[Mark], cases: Mapping[str, TrainingShape]) -> dict[str, list[float]]:
    """For each point and marked case: how far off it lands when other subjects' marks carry it."""
    from asmfw.geometry.triangles import closest_points

    found: dict[str, list[float]] = {}
    points = [it for it in marks if not it.is_region]
    for name in dict.fromkeys(it.name for it in points):
        own = [it for it in points if it.name == name]
        is_off = bool(NamedLandmarks.of(own, cases).off_surface)
        weigh = space_weights if is_off else surface_weights
        marked = [(cases[it.case], _seen(cases[it.case], it.points)[0]) for it in own]
        weights = np.array([weigh(case.modelled, point) for case, point in marked])
        subjects = np.array([case.subject for case, _ in marked])
        for case, point in marked if len(set(subjects)) > 1 else ():
            mesh = case.modelled.mesh
            carried = weights[subjects != case.subject].mean(axis=0)[None] @ mesh[0]
            carried = carried if is_off else closest_points(*mesh, carried)[0]
            found.setdefault(name, []).append(float(np.linalg.norm(carried - point)))
    return found


def _seen(case: TrainingShape, points: Array) -> Array:
    """From the patient's coordinates to those that the model sees, or back."""
    return points * (-1, 1, 1) if case.mirror else points


def _leeway(shape: Shape) -> float:
    """How far a point of the true surface may be from the landmarks' mesh."""
    return tolerance_of(shape) + float(np.sqrt(area_of(shape) / len(shape.points))) / 4


def _heights(points: Array, shapes: Sequence[Shape]) -> Array:
    """Above the nearest of the shapes, as multiples of its leeway."""
    each = np.array([heights(it, points) / _leeway(it) for it in shapes])
    return each[np.abs(each).argmin(axis=0), np.arange(len(points))]


def _underlying(marks: Sequence[Mark], shapes: Mapping[str, Sequence[Shape]]) -> str:
    points = np.concatenate([it.points for it in marks])
    gaps = {id: np.abs(_heights(points, own)) for id, own in shapes.items() if own}
    near = sorted((it.mean(), id) for id, it in gaps.items() if np.median(it) < 1)
    if not near or (near[1:] and near[1][0] < 2 * near[0][0] + 0.1):
        which = f"both {near[0][1]} and {near[1][1]}" if near else "none of the cases"
        raise InputError(
            f"the points of '{marks[0].case}' lie on {which}. Name the file by the id of their "
            "case, or give that in a column `id`."
        )
    return near[0][1]


def _check(marks: Sequence[Mark], shapes: Sequence[Shape]) -> None:
    if not shapes:
        raise InputError("points are marked on it, but it has no shape. Mark another case.")
    points = np.concatenate([it.points for it in marks])
    found, turned = _heights(points, shapes), _heights(points * _RAS, shapes)
    if np.median(np.abs(turned)) < 1 < np.median(np.abs(found)):
        raise InputError(
            "its marked points fit it only as RAS coordinates. Name their columns r, a and s."
        )
    if np.median(found) > 1:
        raise InputError(
            "most of its marked points lie outside it. Check that they were marked on this "
            "case, and are in LPS millimetres."
        )
    radius = max(np.cbrt(3 * abs(it.volume) / (4 * np.pi)) for it in shapes)
    for mark in marks:
        gap = np.min([it.distance_to(mark.points) for it in shapes], axis=0).max()
        if gap > radius * (0.5 if mark.is_region else 1.1):
            raise InputError(f"'{mark.name}' lies {gap:.0f} mm from it. Correct its coordinates.")


@dataclass(frozen=True)
class Measurement:
    """A distance between two named points, or an angle of three or four."""

    name: str
    points: tuple[str, ...]

    @property
    def unit(self) -> str:
        return "degrees" if self.points[2:] else "mm"

    def of(self, points: Mapping[str, Array]) -> float:
        """An angle is at the middle one of three points, or between the lines AB and CD."""
        a, b, *rest = (points[it] for it in self.points)
        if not rest:
            return float(np.linalg.norm(a - b))
        one, other = (b - a, rest[1] - rest[0]) if rest[1:] else (a - b, rest[0] - b)
        return float(np.degrees(np.arccos(np.clip(unit(one) @ unit(other), -1, 1))))


def parse_measurements(
    distances: Any, angles: Any, marks: Sequence[Mark], taken: Collection[str] = ()
) -> list[Measurement]:
    """Each from texts such as "width=A,B", or from a dict such as ``{"width": ("A", "B")}``."""
    known = {it.name.casefold(): it.name for it in marks if not it.is_region}
    found, used = [], {*taken, *(area_column(it.name).casefold() for it in marks if it.is_region)}
    for given, counts, form in ((distances, (2,), "A,B"), (angles, (3, 4), "A,B,C")):
        for name, points in _definitions(given):
            if not name or len(points) not in counts:
                raise InputError(f"'{name}' is not a whole measurement. Write it as NAME={form}.")
            if unknown := next((it for it in points if it.casefold() not in known), None):
                hint = suggestion(unknown, known.values())
                raise InputError(f"'{name}' needs the point '{unknown}', which is unmarked. {hint}")
            own = tuple(known[it.casefold()] for it in points)
            if own[0] == own[1] or own[-2] == own[-1]:
                raise InputError(f"'{name}' has a line from a point to itself. Correct its names.")
            if name.casefold() in used:
                raise InputError(f"two measurements are called '{name}'. Rename one.")
            used.add(name.casefold())
            found.append(Measurement(name, own))
    return found


def _definitions(given: Any) -> list[tuple[str, list[str]]]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = given if isinstance(given, list | tuple) else [given] if given else []
        pairs = [str(it).partition("=")[::2] for it in texts]
    return [(str(name).strip(), _names(points)) for name, points in pairs]


def _names(points: Any) -> list[str]:
    if not isinstance(points, list | tuple):
        points = next(csv.reader([" ".join(str(points).splitlines())], skipinitialspace=True), [])
    return [name for it in points if (name := str(it).strip())]

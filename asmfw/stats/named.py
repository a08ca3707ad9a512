"""Named landmarks on a model's own training shapes, as outcomes of a study."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.io.marks import read_marks
from asmfw.model.model import Model
from asmfw.model.named_landmarks import NamedLandmarks, located, parse_measurements
from asmfw.stats.training import training_cases


@dataclass(frozen=True, eq=False)
class NamedMeasures:
    weights: dict[str, Array]
    """For each named point: its weights (vertices,) on a shape's mesh."""
    values: dict[str, list[float]]
    """For each distance, angle and region's area: a number for each training case."""
    units: dict[str, str]
    marked: int
    """On how many cases."""

    @classmethod
    def of(cls, model: Model, landmarks: Any, distances: Any, angles: Any) -> "NamedMeasures":
        """Marked cases are measured like the rest, so that marking one cannot move its group."""
        cases = {it.id: it for it in training_cases(model, "carrying named landmarks")}
        marks = read_marks(landmarks)
        measurements = parse_measurements(distances, angles, marks, taken=["volume_ml"])
        marks = located(marks, cases, {id: [it.shape] for id, it in cases.items()})
        named = NamedLandmarks.of(marks, cases)
        points, areas = zip(*map(named.carried, cases.values()), strict=True)
        values = {it.name: list(map(it.of, points)) for it in measurements}
        values |= {name: [it[name] for it in areas] for name in areas[0]}
        units = dict.fromkeys(areas[0], "mm²") | {it.name: it.unit for it in measurements}
        weights = {name: np.asarray(it) for name, it in named.weights.items()}
        return cls(weights, values, units, len({it.case for it in marks}))

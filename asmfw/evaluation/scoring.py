"""Segmenting one held-out case and scoring it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from asmfw.cohort.case import Case
from asmfw.errors import InputError, about
from asmfw.fingerprint import random_stream
from asmfw.geometry.volume import Volume
from asmfw.measure.comparison import compare_masks
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.run import serial_map
from asmfw.training.cases import TrainingCase

Draw: TypeAlias = Callable[[Segmentation, Volume], bytes]
"""Makes a picture of a result beside its reference. Empty if there is nothing to draw."""


@dataclass(frozen=True)
class Scorer:
    model: Model
    seed_jitter: tuple[float, float, float] | None = None
    random_state: int = 0
    draw: Draw | None = None
    seeds: bool = True

    def __call__(self, case: Case) -> tuple[dict[str, Any], Any]:
        """The case's row, and its picture if those are wanted."""
        prompted = case if self.seeds else replace(case, seed=None)
        if self.seed_jitter is not None:
            miss = random_stream(self.random_state, "jitter", case.id).normal(0, self.seed_jitter)
            prompted = replace(case, seed=tuple(np.asarray(case.seed) + miss))
        start = time.perf_counter()
        try:
            result = self.model.segment_case(prompted)
            row: dict[str, Any] = {"status": result.status}
        except InputError as error:
            # A scattered seed may fall outside the scan, or past a tube's end.
            result = Segmentation("absent", case.read_image().grid, str(error))
            row = {"status": "failed"}
        row["seconds"] = time.perf_counter() - start
        with about(f"case {case.id}"):
            reference, true_measures = self._truth(case)
        nothing = Volume(np.zeros_like(reference.array), reference.grid)
        row |= compare_masks(result.patch or nothing, reference) | dict(result.measures)
        if "max_diameter_mm" in true_measures and "max_diameter_mm" in row:
            row["max_diameter_error_mm"] = row["max_diameter_mm"] - true_measures["max_diameter_mm"]
        row |= {"iterations": sum(result.iterations), "message": result.message}
        return row, self.draw and self.draw(result, reference)

    def _truth(self, case: Case) -> tuple[Volume, dict[str, float]]:
        """Read only after the fit. A tube's label counts between its end contours."""
        recipe = self.model.require_appearance()
        method, label = (
            recipe.correspondence,
            TrainingCase(case, recipe.parts, recipe.topology.closed).opened(),
        )
        measures = {}
        if label.closed:
            mask = label.reference()
        elif "incremental" in method.capabilities:
            (shape,) = method.extend(self.model.correspondence, [label], serial_map)
            mask, measures = label.truth(shape), shape.topology.measures(shape.points)
        else:
            mask = label.drawn()
        return mask.mirrored() if case.mirror else mask, measures

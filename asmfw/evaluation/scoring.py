"""Segmenting one held-out case and scoring it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from asmfw.cohort.case import Case
from asmfw.cohort.structures import read_masks
from asmfw.errors import InputError, about
from asmfw.evaluation.summary import Row
from asmfw.fingerprint import random_stream
from asmfw.geometry.volume import Volume
from asmfw.io.labels import is_plain_map, open_label
from asmfw.measure.comparison import compare_masks
from asmfw.model.cases import TrainingCase
from asmfw.model.model import CompositeModel, Model
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.run import serial_map
from asmfw.training.scans import WholeScan

Draw: TypeAlias = Callable[[Segmentation, Volume], bytes]
"""Makes a picture of a result beside its reference. Empty if there is nothing to draw."""


@dataclass(frozen=True)
class Scorer:
    model: Model
    seed_jitter: tuple[float, float, float] | None = None
    random_state: int = 0
    draw: Draw | None = None
    seeds: bool = True

    def __call__(self, case: Case) -> list[tuple[dict[str, Any], Any]]:
        """The row of each of the case's structures, and its picture if those are wanted."""
        prompted = case if self.seeds else replace(case, seed=None)
        if self.seed_jitter is not None:
            miss = random_stream(self.random_state, "jitter", case.id).normal(0, self.seed_jitter)
            prompted = replace(case, seed=tuple(np.asarray(case.seed) + miss))
        start = time.perf_counter()
        try:
            result = self.model.segment_case(prompted)
            failed = {}
        except InputError as error:
            # A scattered seed may fall outside the scan, or past a tube's end.
            result = Segmentation("absent", case.read_image().grid, str(error))
            failed = {"status": "failed"}
        common = failed | {"seconds": time.perf_counter() - start}
        if isinstance(self.model, CompositeModel):
            masks, ignored = read_masks(case, self.model.structures)
            references = dict(zip(self.model.structures, masks, strict=True))
            unknown = WholeScan.of_masks(case, references, ignored).unknown()
            return [
                self._scored(
                    _where_known(result.members.get(structure, result), unknown),
                    reference,
                    {"structure": structure.name, **common},
                    {},
                )
                for structure, reference in references.items()
                if structure.is_labelled_in(case)
            ]
        with about(f"case {case.id}"):
            reference, true_measures = self._truth(case)
            if not is_plain_map(case.label):  # A plain map cannot mark voxels to ignore.
                label = open_label(case.label, scan=case.image, series=case.series)
                result = _where_known(result, label.unknown())
        return [self._scored(result, reference, common, true_measures)]

    def _scored(
        self, result: Segmentation, reference: Volume, common: Row, true_measures: Row
    ) -> tuple[dict[str, Any], Any]:
        row = {"status": result.status, **common}
        if reference.array.any():
            nothing = Volume(np.zeros_like(reference.array), reference.grid)
            row |= compare_masks(result.patch or nothing, reference)
        else:  # To find nothing is right, and has no Dice.
            is_found = result.patch is not None and result.patch.array.any()
            row |= {"dice": 0.0 if is_found else np.nan, "reference_ml": 0.0}
        row |= result.measures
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
            (shape,) = method.whole([label], serial_map) or method.extend(
                self.model.correspondence, [label], serial_map
            )
            mask, measures = label.truth(shape), shape.topology.measures(shape.points)
        else:
            mask = label.drawn()
        return mask.mirrored() if case.mirror else mask, measures


def _where_known(result: Segmentation, unknown: Volume) -> Segmentation:
    """What nobody labelled counts neither way."""
    if result.patch is None or not unknown.array.any():
        return result
    grid = result.patch.grid
    return replace(
        result, shape=None, patch=Volume(result.patch.array & ~unknown.mask_on(grid).array, grid)
    )

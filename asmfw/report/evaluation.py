"""The page that goes with an evaluation's tables."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from asmfw.evaluation.summary import column, grouped
from asmfw.evaluation.tables import Tables
from asmfw.report import evaluation_charts as charts
from asmfw.report import wording
from asmfw.report.conclusions import better_recipes, swayed_means
from asmfw.report.page import write_page
from asmfw.report.table import Row, case_table, value_of

_SCORES = ("dice", "generalisation_mm", "mean_distance_mm", "distance_95_mm")
_FIRST = (
    "structure",
    "recipe",
    "train_size",
    *_SCORES,
    "quality",
    "volume_ml",
    "reference_ml",
    "volume_error_percent",
)
_LEFT_TO_THE_CSV = ("subject", "fold", "train_seconds")
_MINOR_SCORES = (
    "differing_voxels",
    "iterations",
    "sensitivity",
    "rms_distance_mm",
    "volume_error_ml",
)


def write_evaluation_report(path: str | PathLike[str], evaluation: Tables) -> None:
    rows = evaluation.cases
    scored = "dice" in evaluation.summary[0]
    recipes, sizes = ([key for (key,) in grouped(rows, it)] for it in ("recipe", "train_size"))
    measures = [name for name in _SCORES if any(isinstance(it.get(name), float) for it in rows)]
    largest = max(sizes, key=lambda size: np.inf if size == "all" else size)
    fullest = {
        recipe: group
        for (recipe, size), group in grouped(rows, "recipe", "train_size").items()
        if size == largest
    }

    if "structure" in evaluation.summary[0]:
        by_structure = {
            f"{name}, {recipe}" if recipes[1:] else name: own
            for recipe, group in fullest.items()
            for (name,), own in grouped(group, "structure").items()
        }
    else:
        by_structure = dict(fullest)

    def doubt(row: Row) -> float:
        if row.get("reference_ml") == 0 and row["status"] == "absent":
            return np.inf
        score = value_of(row, measures[0])
        return float(np.nan_to_num(score if scored else -score, nan=-np.inf))

    constant = [name for name, it in (("recipe", recipes), ("train_size", sizes)) if len(it) == 1]
    without = [*constant, *_LEFT_TO_THE_CSV, *(_MINOR_SCORES if scored else ())]
    write_page(
        path,
        "evaluation.html",
        scored=scored,
        facts=_facts(rows, fullest, measures[0]),
        largest=largest if len(sizes) > 1 else None,
        conclusions=better_recipes(
            [it for it in evaluation.comparisons if it["train_size"] == largest], measures[0]
        ),
        swayed=swayed_means(by_structure),
        summary=evaluation.summary,
        summary_lines=_side_by_side(evaluation.summary),
        spreads=[charts.spread(by_structure, name) for name in measures],
        learning=[charts.learning_curve(rows, name) for name in measures if len(sizes) > 1],
        curves=charts.mode_curves([it for it in evaluation.curves if it["train_size"] == largest]),
        agreements=charts.agreements(by_structure),
        comparisons=[_lettered(test) for test in evaluation.comparisons],
        table=case_table(rows, doubt=doubt, first=_FIRST, without=without),
        pictures=evaluation.pictures,
    )


def _facts(rows: Sequence[Row], fullest: Mapping[str, Sequence[Row]], measure: str) -> Row:
    facts: dict[str, Any] = {
        "Test cases": len(grouped(rows, "id")),
        "Subjects": len(grouped(rows, "subject")),
    }
    if (folds := len(grouped(rows, "fold"))) > 1:
        facts["Folds"] = folds
    for recipe, group in fullest.items():
        facts[f"{wording.heading(measure)}, {recipe}"] = float(column(group, measure).mean())
    return facts


def _lettered(test: Row) -> Row:
    """The difference and its interval, to one precision."""
    values = [test.get(name, np.nan) for name in ("difference", "low_95", "high_95")]
    largest = max(map(abs, filter(wording.is_number, values)), default=0)
    difference, low, high = (wording.number(it, min(wording.decimals(largest), 4)) for it in values)
    return {
        **test,
        "difference": difference,
        "interval": f"{low} to {high}" if "low_95" in test else low,
    }


def _side_by_side(summary: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """A line for each measure, with as many decimals in every column."""
    lines = []
    for name in dict.fromkeys(name for row in summary for name in row):
        values = [row.get(name) for row in summary]
        if name not in ("recipe", "train_size", "structure", "note"):
            floats = [abs(it) for it in values if isinstance(it, float) and wording.is_number(it)]
            places = min(wording.decimals(max(floats)), 3) if floats else 0
            lines.append((name, [wording.number(value, places) for value in values]))
    return lines

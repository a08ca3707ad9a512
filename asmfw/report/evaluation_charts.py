"""Charts of an evaluation's rows. Each recipe keeps its colour throughout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.evaluation.summary import column, grouped
from asmfw.report.charts import Chart, colour
from asmfw.report.table import Row, value_of
from asmfw.report.wording import decimals, heading, number
from asmfw.stats.training import mean_and_interval

_AGREEMENTS = (
    ("Volume", "volume_ml", "volume_error_ml", "ml"),
    ("Largest diameter", "max_diameter_mm", "max_diameter_error_mm", "mm"),
)
_MOST_NAMED = 5


def spread(recipes: Mapping[str, Sequence[Row]], measure: str) -> Chart:
    """A dot for each case, over its recipe's quartiles and median."""
    height = 96 + 52 * len(recipes)
    chart = Chart(heading(measure), heading(measure), "", height=height, categories=list(recipes))
    for n, rows in enumerate(recipes.values()):
        values = _values(rows, measure)
        if np.isfinite(values).any():
            low, median, high = np.nanpercentile(values, [25, 50, 75])
            top, bottom = 0.32 - n, -0.32 - n
            chart.area([low, low, high, high], [bottom, top, top, bottom], colour(n))
            scatter = (np.argsort(np.argsort(values)) * 0.618 + 0.5) % 1 - 0.5
            chart.dots(values, 0.5 * scatter - n, colour(n), _tips(rows, values))
            chart.line([median, median], [bottom, top], "#22272e")
            chart.include([median, median], [0.45 - n, -0.45 - n])
    return chart


def learning_curve(rows: Sequence[Row], measure: str) -> Chart:
    title = f"{heading(measure)} by training size"
    chart = Chart(title, "Training cases", heading(measure), whole_x=True)
    recipes = grouped(rows, "recipe")
    for n, ((recipe,), own) in enumerate(recipes.items()):
        sizes = {size: it for (size,), it in grouped(own, "train_size").items() if size != "all"}
        x = np.array(sorted(sizes))
        means, lows, highs = np.transpose([_over_subjects(sizes[size], measure) for size in x])
        x = x + 0.015 * np.ptp(x) * (n - (len(recipes) - 1) / 2)  # So that the bars do not overlap.
        for size, low, high in zip(x, lows, highs, strict=True):
            chart.line([size, size], [low, high], colour(n), width=1)
        chart.line(x, means, colour(n))
        chart.dots(x, means, colour(n), [f"{recipe}: {number(mean)}" for mean in means])
        chart.legend[recipe] = colour(n)
    return chart


def mode_curves(rows: Sequence[Row]) -> list[Chart]:
    """Compactness, generalisation and specificity, with a line for each recipe."""
    charts = []
    for measure in ("compactness_mm2", "generalisation_mm", "specificity_mm") if rows else ():
        name = measure.partition("_")[0]
        chart = Chart(name.capitalize(), "Modes", heading(measure), whole_x=True)
        for n, ((recipe,), own) in enumerate(grouped(rows, "recipe").items()):
            modes, values = _values(own, "modes"), _values(own, measure)
            low, high = (_values(own, f"{name}_{end}_95") for end in ("low", "high"))
            chart.band(modes, low, high, colour(n))
            chart.line(modes, values, colour(n))
            chart.dots(modes, values, colour(n), [f"{recipe}: {number(it)}" for it in values])
            chart.legend[recipe] = colour(n)
        charts.append(chart)
    return charts


def agreements(recipes: Mapping[str, Sequence[Row]]) -> list[Chart]:
    """Bland-Altman plots. Those of one measure share their axes."""
    charts = []
    for name, found, error, unit in _AGREEMENTS:
        points = {}
        for recipe, rows in recipes.items():
            differences = _values(rows, error)
            # A structure that was not found has no measure: its error is all of the reference.
            points[recipe] = np.nan_to_num(_values(rows, found)) - differences / 2, differences
        own = [
            _bland_altman(f"{name}, {recipe}", unit, *points[recipe], rows, colour(n))
            for n, (recipe, rows) in enumerate(recipes.items())
            if np.isfinite(points[recipe][1]).any()
        ]
        for chart in own:
            for means, differences in points.values():
                chart.include(means, differences)
                chart.include([np.fmax.reduce(means)] * 3, 1.12 * _limits_of_agreement(differences))
        charts += own
    return charts


def _bland_altman(
    title: str, unit: str, means: Array, differences: Array, rows: Sequence[Row], shade: str
) -> Chart:
    chart = Chart(title, f"Mean of result and reference ({unit})", f"Result − reference ({unit})")
    low, bias, high = _limits_of_agreement(differences)
    places = max(decimals(float(np.nanmax(np.abs([low, bias, high])))), 1)
    chart.dots(means, differences, shade, _tips(rows, differences))
    chart.level(bias, f"Bias\n{number(bias, places)}")
    if high > low:
        chart.level(high, f"+1.96 SD\n{number(high, places)}", dashed=True)
        chart.level(low, f"−1.96 SD\n{number(low, places)}", dashed=True)
    beyond = np.flatnonzero((differences < low) | (differences > high))
    beyond = beyond[np.argsort(-np.abs(differences[beyond] - bias))[:_MOST_NAMED]]
    chart.names(means[beyond], differences[beyond], [rows[n]["id"] for n in beyond.tolist()])
    return chart


def _limits_of_agreement(differences: Array) -> Array:
    """The lower limit, the bias and the upper limit."""
    known = differences[np.isfinite(differences)]
    if len(known) < 2:
        return np.array([np.nan, known[0] if len(known) else np.nan, np.nan])
    return known.mean() + 1.96 * known.std(ddof=1) * np.array([-1, 0, 1])


def _over_subjects(rows: Sequence[Row], measure: str) -> tuple[Any, ...]:
    """The mean of the subjects' means, and its 95% interval."""
    subjects = [column(own, measure) for own in grouped(rows, "subject").values()]
    means = np.array([values.mean() for values in subjects if len(values)] or [np.nan])
    return mean_and_interval(means)


def _values(rows: Sequence[Row], name: str) -> Array:
    return np.array([value_of(row, name) for row in rows])


def _tips(rows: Sequence[Row], values: Array) -> list[str]:
    return [f"{row['id']}: {number(value)}" for row, value in zip(rows, values, strict=True)]

"""The page about a model: its shapes, their statistics and how it was made."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from asmfw import stats
from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.model.model import Model
from asmfw.parallel.blas import one_blas_thread
from asmfw.report.charts import COLOURS, GREY, Chart, colour
from asmfw.report.overview import model_facts
from asmfw.report.page import write_page
from asmfw.report.scenes import scene_data, study_data
from asmfw.report.study import study_parts
from asmfw.report.wording import number
from asmfw.stats.inquiry import Answer, Question
from asmfw.stats.regression import Regression

_MOST_NAMED = 8
_FEWEST_RANKED = 5


def write_model_index(path: str | PathLike[str], model: Model, pages: Mapping[str, str]) -> None:
    """The page of a model of several structures. `pages` names the file of each, beside it."""
    facts = {name: model_facts(model[name]) for name in pages}
    write_page(path, "structures.html", structures=model.structures, facts=facts, pages=pages)


def write_model_report(
    path: str | PathLike[str],
    model: Model,
    *,
    by: str | Sequence[str] | None = None,
    adjust: str | Sequence[str] = (),
    keep_size: bool = False,
    random_state: int = 0,
    **options: Any,
) -> None:
    """Write one HTML file. `by` names covariates whose effects are tested and painted.

    Shapes stand as the training cases lay in the scanner, on the side that is not mirrored. A model
    without training shapes shows only its shape and compactness, and generalisation and outliers
    need three subjects. Sliders stop at six million coordinates: 1,000 modes of 2,000 landmarks.

    Parameters
    ----------
    **options
        `categorical`, `size` and `permutations` as for `stats.regress`, and `landmarks`,
        `distances` and `angles` as for `measure_cohort`.

    Examples
    --------
    >>> asmfw.write_model_report("model.html", model)
    """
    expect(model, Model)
    options = {"size": "keep" if keep_size and by else "remove", **options}
    with one_blas_thread():
        write_answer(path, Question(by, adjust, random_state=random_state, **options).put_to(model))


def write_answer(path: str | PathLike[str], answer: Answer) -> None:
    model = answer.model
    left_out: list[str] = []

    def if_possible(statistic: Callable[[], Any]) -> Any:
        try:
            return statistic() if model.training else None
        except InputError as error:
            left_out.append(str(error))
            return None

    with one_blas_thread():
        curves = [
            ("Compactness", "Variance held (%)", stats.compactness(model), 100),
            (
                "Generalisation",
                "Distance to a left-out shape (mm)",
                if_possible(lambda: answer.generalisation),
                1,
            ),
            (
                "Specificity",
                "Distance to the nearest case (mm)",
                if_possible(lambda: answer.specificity),
                1,
            ),
        ]
        ranked = if_possible(lambda: answer.outliers) or []
        scatters = _scatters(model, ranked, answer.found) if model.training else []
    flagged = sum(outlier.flagged for outlier in ranked)
    write_page(
        path,
        "model.html",
        model=model,
        facts=model_facts(model),
        scene=scene_data(model) | study_data(answer, ranked[:1]),
        curves=[_curve(*it) for it in curves if it[2] is not None and len(it[2].modes)],
        left_out=left_out,
        scatters=scatters,
        flagged=flagged,
        ranked=ranked[: max(flagged, _FEWEST_RANKED)],
        answer=answer,
        study=study_parts(answer),
        mirrored={case.id for case in model.training if case.mirror},
        cleaned=[case for case in model.training if case.cleaning],
    )


def _curve(title: str, label: str, curve: stats.Curve, factor: float) -> Chart:
    chart = Chart(title, "Modes", label, whole_x=True)
    values = factor * curve.mean
    chart.band(curve.modes, factor * curve.low, factor * curve.high)
    chart.line(curve.modes, values)
    if len(values) <= 40:
        tips = [f"{n} modes: {number(it)}" for n, it in zip(curve.modes, values, strict=True)]
        chart.dots(curve.modes, values, tips=tips)
    chart.include([0], [0])
    rows = zip(curve.modes, values, factor * curve.low, factor * curve.high, strict=True)
    chart.numbers = [["Modes", label, "Lower 95% limit", "Upper 95% limit"], *map(list, rows)]
    return chart


def _scatters(
    model: Model, ranked: Sequence[stats.Outlier], found: Regression | None
) -> list[Chart]:
    ids = [case.id for case in model.training]
    scores, variances = stats.scores(model).T, model.shape_model.variances
    axes = [
        (f"Mode {n + 1} (SD; {variances[n] / variances.sum():.0%} of variance)", values)
        for n, values in enumerate(scores[:2])
    ]
    volumes = ("Volume (ml)", np.array([case.shape.volume / 1000 for case in model.training]))
    plots = [("The first two modes", axes[0], axes[1])] if len(axes) == 2 else []
    plots += [("Size and the first mode", axes[0], volumes)] if axes else []
    if ranked:
        own = {outlier.id: outlier for outlier in ranked}
        along, off = np.transpose([(own[it].mahalanobis, own[it].residual_mm) for it in ids])
        plots.append(
            (
                "Distance from the other subjects",
                ("Along their modes (RMS, SD)", along),
                ("Outside their modes (RMS, mm)", off),
            )
        )
    flagged = [outlier for outlier in ranked[:_MOST_NAMED] if outlier.flagged]
    named = [ids.index(outlier.id) for outlier in flagged or ranked[:1]]
    groups = _groups(len(ids), found)
    charts = []
    for title, (x_label, x), (y_label, y) in plots:
        chart = Chart(title, x_label, y_label, height=330)
        for name, shade, rows in groups:
            chart.dots(x[rows], y[rows], shade, [ids[row] for row in rows])
            chart.legend |= {name: shade} if name and len(rows) else {}
        chart.names(x[named], y[named], [ids[row] for row in named])
        group_of = {row: name for name, _, rows in groups for row in rows}
        chart.numbers = [["id", x_label, y_label, "group"]]
        chart.numbers += [[id, x[row], y[row], group_of[row]] for row, id in enumerate(ids)]
        charts.append(chart)
    return charts


def _groups(count: int, found: Regression | None) -> list[tuple[str, str, Array]]:
    """Name, colour and rows, by the first term. A number is split at its median."""
    if found is None:
        return [("", COLOURS[0], np.arange(count))]
    term, rows = found.design.tested[0], found.design.rows
    split = float(np.median(term.values))
    names = term.groups or [f"{term.name} {sign} {split:g}" for sign in "≤>"]
    numbers = term.values if term.groups else term.values > split
    return [
        *((name, colour(n), rows[numbers == n]) for n, name in enumerate(names)),
        ("left out", GREY, np.setdiff1d(np.arange(count), rows)),
    ]

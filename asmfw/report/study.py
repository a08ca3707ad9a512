"""The tables and charts of a study's terms, for the model's page."""

from typing import Any

import numpy as np

from asmfw.report.charts import COLOURS, Chart, colour
from asmfw.report.wording import heading
from asmfw.stats.covariates import Covariate
from asmfw.stats.inquiry import Answer
from asmfw.stats.regression import Regression

_MOST_CHARTS = 12


def study_parts(answer: Answer) -> dict[str, Any] | None:
    if (found := answer.found) is None:
        return None
    measured, predicted = (
        answer.measure_rows(),
        answer.predicted.summary if answer.predicted else [],
    )
    terms = [
        {
            "row": row,
            "test": test,
            "measures": [it for it in measured if it["term"] == name],
            "predicted": [it for it in predicted if it["term"] == name],
            "charts": _measure_charts(answer, found, test.term),
        }
        for (name, test), row in zip(found.tests.items(), found.table(), strict=True)
    ]
    return {"terms": terms, "variance": _variance_chart(answer)}


def _variance_chart(answer: Answer) -> Chart:
    shares = {it["source"]: 100 * it["share"] for it in answer.variance_rows()}
    label = "Share of the variance (%)"
    chart = Chart("What each term alone explains", label, "", categories=list(shares))
    chart.height = 70 + 26 * len(shares)
    for n, share in enumerate(shares.values()):
        chart.area([0, share, share, 0], -n + np.array([-0.3, -0.3, 0.3, 0.3]), COLOURS[0], 0.8)
    chart.numbers = [["Source", label], *map(list, shares.items())]
    return chart


def _measure_charts(answer: Answer, found: Regression, term: Covariate) -> list[Chart]:
    """Every case's own measures against the term, with nothing allowed for."""
    cases, rows = answer.model.training, found.design.rows
    measures = {heading("volume_ml"): [it.shape.volume / 1000 for it in cases]}
    if named := answer.named:
        measures |= {f"{name} ({named.units[name]})": it for name, it in named.values.items()}
    ids, charts = np.array([it.id for it in cases])[rows], []
    for label, every in list(measures.items())[:_MOST_CHARTS]:
        values, title = np.array(every)[rows], f"{label} by {term.name}, unadjusted"
        if term.groups:
            height = 90 + 40 * len(term.groups)
            chart = Chart(title, label, "", height=height, categories=term.groups)
            y = np.random.default_rng(0).uniform(-0.2, 0.2, len(rows)) - term.values
            for n in range(len(term.groups)):
                own = term.values == n
                chart.dots(values[own], y[own], colour(n), ids[own].tolist())
            chart.include([values.mean()] * 2, [0.5, 0.5 - len(term.groups)])
        else:
            chart = Chart(title, term.name, label, height=260)
            chart.dots(term.values, values, tips=ids.tolist())
        cells = np.array(term.groups)[term.values] if term.groups else term.values
        listed = zip(ids.tolist(), cells.tolist(), values, strict=True)
        chart.numbers = [["id", term.name, label], *map(list, listed)]
        charts.append(chart)
    return charts

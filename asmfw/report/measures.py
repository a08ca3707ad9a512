"""The page that goes with measures.csv."""

from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike

import numpy as np

from asmfw.report.charts import Chart, histogram
from asmfw.report.drawing import Picture
from asmfw.report.page import write_page
from asmfw.report.table import STATUSES, Row, case_table, value_of
from asmfw.report.wording import heading

_MEASURES = ("volume_ml", "max_diameter_mm")
_FEWEST_FOR_A_CHART = 5


def write_measures_report(
    path: str | PathLike[str],
    rows: Sequence[Row],
    changes: Sequence[Row],
    pictures: Iterable[Picture | None],
) -> None:
    """`pictures` runs parallel to `rows`."""
    is_cardiac = any("ejection_fraction_percent" in it for it in changes)
    change = "ejection_fraction_percent" if is_cardiac else "volume_ml_change_percent"
    counts = Counter(row["status"] for row in rows)
    write_page(
        path,
        "measures.html",
        total=len({row["id"] for row in rows}),
        counts={status: counts[status] for status in reversed(STATUSES) if counts[status]},
        charts=[*_histograms(rows, _MEASURES), *_histograms(changes, [change])],
        table=case_table(
            rows,
            doubt=lambda row: row["status"] in ("ok", "absent"),
            first=("structure", *_MEASURES),
            file="measures.csv",
        ),
        pictures=pictures,
    )


def _histograms(rows: Sequence[Row], names: Sequence[str]) -> Iterable[Chart]:
    structures = dict.fromkeys(row["structure"] for row in rows)
    for structure in structures:
        for name in names:
            values = np.array([value_of(it, name) for it in rows if it["structure"] == structure])
            if np.isfinite(values).sum() >= _FEWEST_FOR_A_CHART:
                title = f"{structure}, {heading(name)}" if len(structures) > 1 else heading(name)
                yield histogram(title, heading(name), values)

"""The page that goes with a segmented cohort's results.csv."""

from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike

import numpy as np

from asmfw.report.charts import histogram
from asmfw.report.drawing import Picture
from asmfw.report.page import write_page
from asmfw.report.table import STATUSES, Row, case_table, value_of
from asmfw.report.wording import heading

_MEASURES = ("volume_ml", "max_diameter_mm", "quality")
_FEWEST_FOR_A_CHART = 5


def write_cohort_report(
    path: str | PathLike[str], rows: Sequence[Row], pictures: Iterable[Picture | None] = ()
) -> None:
    """`pictures` runs parallel to `rows`, and is read once, one picture at a time."""
    measures = {
        (structure, name): np.array(
            [value_of(it, name) for it in rows if _structure(it) == structure]
        )
        for structure in dict.fromkeys(map(_structure, rows))
        for name in _MEASURES
    }
    measures = {key: it[np.isfinite(it)] for key, it in measures.items() if np.isfinite(it).any()}
    medians = {key: float(np.median(values)) for key, values in measures.items()}

    def doubt(row: Row) -> tuple[int, float, float]:
        """By status, then by predicted Dice, and without that by how odd the volume is."""
        usual = medians.get((_structure(row), "volume_ml"), 0)
        ratio = (value_of(row, "volume_ml") + 1e-9) / (usual + 1e-9)
        quality, oddness = np.nan_to_num([value_of(row, "quality"), max(ratio, 1 / ratio)])
        return STATUSES.index(row["status"]), quality, -oddness

    counts = Counter(row["status"] for row in rows)
    write_page(
        path,
        "cohort.html",
        total=len({row["id"] for row in rows}),
        counts={
            status: counts[status]
            for status in reversed(STATUSES)
            if status != "pending" or counts[status]
        },
        medians={name: it for (structure, name), it in medians.items() if not structure},
        charts=[
            histogram(", ".join(filter(None, (structure, heading(name)))), heading(name), values)
            for (structure, name), values in measures.items()
            if len(values) >= _FEWEST_FOR_A_CHART
        ],
        table=case_table(rows, doubt=doubt, first=("structure", "quality", *_MEASURES)),
        pictures=pictures,
    )


def _structure(row: Row) -> str:
    """A covariate of that name comes after the results' own columns."""
    return row["structure"] if list(row)[1:2] == ["structure"] else ""

"""The page that goes with a segmented cohort's results.csv."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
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
        table=case_table(rows, doubt=doubt_among(rows), first=("structure", "quality", *_MEASURES)),
        pictures=pictures,
    )


def doubt_among(rows: Sequence[Row]) -> Callable[[Row], tuple[int, float, float]]:
    """A key to sort by status, then by predicted Dice, and without that by how odd a volume is."""
    volumes = defaultdict(list)
    for row in rows:
        if math.isfinite(volume := value_of(row, "volume_ml")):
            volumes[_structure(row)].append(volume)
    usual = {structure: float(np.median(it)) for structure, it in volumes.items()}

    def doubt(row: Row) -> tuple[int, float, float]:
        ratio = (value_of(row, "volume_ml") + 1e-9) / (usual.get(_structure(row), 0) + 1e-9)
        numbers = (value_of(row, "quality"), max(ratio, 1 / ratio))
        quality, oddness = (it if math.isfinite(it) else 0.0 for it in numbers)
        return STATUSES.index(row["status"]), quality, -oddness

    return doubt


def _structure(row: Row) -> str:
    """A covariate of that name comes after the results' own columns."""
    return row["structure"] if list(row)[1:2] == ["structure"] else ""

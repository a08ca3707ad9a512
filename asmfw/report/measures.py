"""The page that goes with measures.csv."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike

import numpy as np

from asmfw.measure.profiles import Profile, Visits
from asmfw.report.charts import Chart, colour, histogram
from asmfw.report.drawing import Picture
from asmfw.report.page import write_page
from asmfw.report.table import STATUSES, Row, case_table, value_of
from asmfw.report.wording import heading

_MEASURES = ("volume_ml", "max_diameter_mm")
_FEWEST_FOR_A_CHART = 5
_MOST_PROFILES = 200


def write_measures_report(
    path: str | PathLike[str],
    rows: Sequence[Row],
    changes: Sequence[Row],
    pictures: Iterable[Picture | None],
    profiles: Sequence[Chart] = (),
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
        profiles=profiles[:_MOST_PROFILES],
        further_profiles=len(profiles[_MOST_PROFILES:]),
        table=case_table(
            rows,
            doubt=lambda row: row["status"] in ("ok", "absent"),
            first=("structure", *_MEASURES),
            file="measures.csv",
        ),
        pictures=pictures,
    )


def profile_charts(
    profiles: Mapping[str, Mapping[str, Profile]],
    aligned: Mapping[tuple[str, str], Mapping[str, Visits]],
) -> list[Chart]:
    """The diameter along each vessel, with its later visits overlaid. The widest come first."""
    overlaid = {(id, name) for (_, name), later in aligned.items() for id in later}
    charts = []
    for id, own in profiles.items():
        for name, profile in own.items():
            if (id, name) in overlaid:
                continue
            lines = {id: (profile.along, profile.diameters)}
            for later, it in aligned.get((id, name), {}).items():
                lines[later] = it.later_along_first, it.later.diameters
            title = f"{id}, {name}" if len(own) > 1 else id
            chart = Chart(title, "Along the axis (mm)", "Diameter (mm)", height=240)
            for n, (visit, (along, diameters)) in enumerate(lines.items()):
                chart.line(along[::2], diameters[::2], colour(n))
                tip = f"{visit}: {diameters.max():.1f} mm"
                chart.dots([along[diameters.argmax()]], [diameters.max()], colour(n), [tip])
                if len(lines) > 1:
                    chart.legend[visit] = colour(n)
            chart.include([0], [0])
            charts.append((max(it.max() for _, it in lines.values()), chart))
    return [chart for _, chart in sorted(charts, key=lambda it: -it[0])]


def _histograms(rows: Sequence[Row], names: Sequence[str]) -> Iterable[Chart]:
    structures = dict.fromkeys(row["structure"] for row in rows)
    for structure in structures:
        for name in names:
            values = np.array([value_of(it, name) for it in rows if it["structure"] == structure])
            if np.isfinite(values).sum() >= _FEWEST_FOR_A_CHART:
                title = f"{structure}, {heading(name)}" if len(structures) > 1 else heading(name)
                yield histogram(title, heading(name), values)

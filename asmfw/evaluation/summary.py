"""Statistics over the rows of an evaluation. A subject counts once in every test."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

Row: TypeAlias = Mapping[str, Any]

_AVERAGED = (
    "sensitivity",
    "differing_voxels",
    "mean_distance_mm",
    "rms_distance_mm",
    "distance_95_mm",
    "distance_95_larger_mm",
    "surface_dice_1mm",
    "surface_dice_2mm",
    "seconds",
    "volume_error_percent",
)


def grouped(rows: Sequence[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def column(rows: Sequence[Row], name: str) -> np.ndarray:
    """The finite values of one column."""
    values = np.array([row.get(name, np.nan) for row in rows], dtype=float)
    return values[np.isfinite(values)]


def summarise(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """A row for each recipe and training size. Named structures get one each, and one for all."""
    groups = []
    for (recipe, size), group in grouped(rows, "recipe", "train_size").items():
        line = {"recipe": recipe, "train_size": size}
        if list(group[0])[1:2] == ["structure"]:
            each = grouped(group, "structure").items()
            groups += [(line | {"structure": name}, own) for (name,), own in each]
            line |= {"structure": "all"}
        groups.append((line, group))
    summary = []
    for line, group in groups:
        dice = column(group, "dice")
        line["cases"] = len({row["id"] for row in group}) if "structure" in line else len(group)
        line |= {
            "dice": _mean(dice),
            "dice_median": _median(dice),
            "dice_sd": _sd(dice),
            "dice_worst": float(min(dice, default=np.nan)),
        }
        line |= {name: _mean(column(group, name)) for name in _AVERAGED}
        errors = column(group, "volume_error_percent")
        line["volume_error_percent_median"] = _median(errors)
        line["absolute_volume_error_percent"] = _mean(np.abs(errors))
        line["absolute_volume_error_percent_median"] = _median(np.abs(errors))
        line["reproducibility_ml"] = 1.96 * _sd(column(group, "volume_error_ml"))
        if len(diameters := column(group, "max_diameter_error_mm")):
            line["max_diameter_error_mm"] = _mean(diameters)
            line["absolute_max_diameter_error_mm"] = _mean(np.abs(diameters))
        present = [row for row in group if row.get("reference_ml") != 0]
        line["flagged"] = sum(row["status"] != "ok" for row in present)
        line["without_mask"] = len(present) - len(column(group, "mean_distance_mm"))
        summary.append(line)
    return summary


def paired_tests(rows: Sequence[Row], measures: Sequence[str]) -> list[dict[str, Any]]:
    """Each pair of recipes, on the differences between their means for each subject."""
    from scipy import stats

    tests = []
    for (size,), group in grouped(rows, "train_size").items():
        recipes = grouped(group, "recipe")
        for (first, second), measure in itertools.product(
            itertools.combinations(recipes, 2), measures
        ):
            a, b = (grouped(recipes[it], "subject") for it in (first, second))
            means = [[_mean(column(it[key], measure)) for it in (a, b)] for key in a]
            differences = np.subtract(*np.transpose(means))
            differences = differences[np.isfinite(differences)]
            test = {"first": first[0], "second": second[0], "train_size": size, "measure": measure}
            test |= {"subjects": len(differences), "difference": _mean(differences)}
            if _sd(differences) > 0:
                t_test = stats.ttest_1samp(differences, 0)
                low, high = map(float, t_test.confidence_interval())
                test |= {"low_95": low, "high_95": high, "p_paired_t": float(t_test.pvalue)}
                test["p_wilcoxon"] = float(stats.wilcoxon(differences).pvalue)
            tests.append(test)
    return tests


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def _median(values: np.ndarray) -> float:
    return float(np.median(values)) if len(values) else np.nan


def _sd(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else np.nan

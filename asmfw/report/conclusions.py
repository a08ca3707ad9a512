"""What an evaluation shows, in sentences."""

from collections.abc import Mapping, Sequence

from asmfw.evaluation.summary import column
from asmfw.report.table import Row, value_of
from asmfw.report.wording import decimals, is_number, number

_MEANS = {"dice": ("Dice", "", 1), "generalisation_mm": ("generalisation error", " mm", -1)}
"""Each measure's name, its unit, and the sign of an improvement."""
_FEWEST_FOR_AN_OUTLIER = 5


def better_recipes(tests: Sequence[Row], measure: str) -> list[str]:
    """A sentence for each pair of recipes, from their paired test."""
    return [_better(it) for it in tests if it["measure"] == measure and is_number(it["difference"])]


def _better(test: Row) -> str:
    name, unit, sign = _MEANS[test["measure"]]
    difference, pair = test["difference"], [test["first"], test["second"]]
    if difference == 0:
        return f"{pair[0]} and {pair[1]} have the same mean {name}."
    better, worse = pair if sign * difference > 0 else pair[::-1]
    places = min(decimals(abs(difference)), 4)
    gap = f"mean {name} is {number(abs(difference), places)}{unit} "
    gap += "higher" if sign > 0 else "lower"
    subjects = f"{test['subjects']} subject{'s' * (test['subjects'] != 1)}"
    if "low_95" not in test:
        return f"With {better}, the {gap} than with {worse}, on {subjects}. No test is possible."
    low, high = sorted(test[it] * (1 if difference > 0 else -1) for it in ("low_95", "high_95"))
    interval = f"(95% interval {number(low, places)} to {number(high, places)}, {subjects})"
    if low > 0:
        return f"{better} is better than {worse}: its {gap} {interval}."
    return (
        f"Neither {better} nor {worse} is clearly better. With {better}, the {gap} {interval}, "
        "which may be chance."
    )


def swayed_means(groups: Mapping[str, Sequence[Row]]) -> list[str]:
    """A sentence for each group in which one case is most of the mean absolute volume error."""
    sentences = []
    for name, rows in groups.items():
        errors = abs(column(rows, "volume_error_percent"))
        if len(errors) >= _FEWEST_FOR_AN_OUTLIER and errors.max() > errors.sum() / 2:
            worst = next(
                it for it in rows if abs(value_of(it, "volume_error_percent")) == errors.max()
            )
            rest = (errors.sum() - errors.max()) / (len(errors) - 1)
            sentences.append(
                f"{name}: most of the mean absolute volume error comes from {worst['id']}, which "
                f"is off by {number(errors.max())}%. Without it, the mean is {number(rest)}%."
            )
    return sentences

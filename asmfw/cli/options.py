"""Arguments and options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asmfw.errors import InputError

CohortArgument = Annotated[
    str, Argument(metavar="COHORT", help="A CSV manifest, a folder of cases, or a store.")
]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override the recipe, as in appearance.length=9."),
]
Value = Annotated[
    str | None,
    Option(metavar="N", help="The label value or segment name, for rows that give none."),
]
Structures = Annotated[
    str | None,
    Option(metavar="all|NAME=VALUE,...", help="Learn several structures, as in rv=1,lv=3."),
]
Unlabelled = Annotated[
    str | None, Option(metavar="COHORT", help="Also learn from these scans, without labels.")
]
Minutes = Annotated[
    float | None, Option(metavar="N", help="The effort for anatomy, as minutes on two cores.")
]
Structure = Annotated[
    str | None, Option(metavar="NAME", help="Only this structure. By default, each of them.")
]
RandomState = Annotated[int, Option(metavar="N", help="Seeds every random choice.")]
Workers = Annotated[
    int | None, Option(metavar="N", min=1, help="Local workers. By default, one for each CPU.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this running Dask scheduler instead.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Also replace files that were edited, or are not its own.")
]
Landmarks = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Named points and regions on a few cases: a table, or markups."),
]
Distances = Annotated[
    list[str] | None, Option(metavar="NAME=A,B", help="Measure from one named point to another.")
]
Angles = Annotated[
    list[str] | None, Option(metavar="NAME=A,B,C", help="Measure the angle at the point B.")
]
By = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Test a covariate: groups, or a number.")
]
Adjust = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Allow for a covariate in the tests.")
]
Categorical = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Take this term's numbers as names of groups.")
]
AdjustSize = Annotated[
    bool, Option("--adjust-size", help="Also allow for the change of shape that goes with size.")
]
Together = Annotated[
    bool, Option("--together", help="Take all structures, or --structure A,B, as one shape.")
]
RemovePose = Annotated[
    bool, Option("--remove-pose", help="With --together: ignore their poses, but not their sizes.")
]
Permutations = Annotated[int, Option(metavar="N", min=1, max=10**6, help="For --by.")]
Covariates = Annotated[
    Path | None, Option(metavar="FILE", help="A CSV of `id` and further columns for --by.")
]
KeepSize = Annotated[
    bool, Option("--keep-size/--remove-size", help="Whether size is part of what --by tests.")
]


def three_numbers(option: str, text: str | None) -> tuple[float, float, float] | None:
    if text is None:
        return None
    try:
        x, y, z = map(float, text.strip("()[] ").split(","))
    except ValueError:
        x = y = z = math.nan
    if not math.isfinite(x + y + z):
        raise InputError(f"{option} {text}: give three numbers in millimetres, as X,Y,Z.")
    return x, y, z

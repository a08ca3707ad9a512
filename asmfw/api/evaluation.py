"""Evaluating recipes in one call, and saving what was found."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from asmfw import io
from asmfw.api.training import recipes_and_cases
from asmfw.batch.records import mark_labels
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.evaluation.evaluate import Evaluate
from asmfw.evaluation.splits import make_splits
from asmfw.evaluation.tables import Tables
from asmfw.geometry.volume import Volume
from asmfw.io.checkpoints import Checkpoints, checkpointing
from asmfw.io.ownership import writing
from asmfw.io.sources import PathLike
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.run import Observer
from asmfw.plugin.recipe_file import RecipeSource
from asmfw.report.evaluation import write_evaluation_report
from asmfw.report.pictures import Picture, case_picture

TABLES = {
    "cases": "results.csv",
    "summary": "summary.csv",
    "comparisons": "comparisons.csv",
    "curves": "curves.csv",
}


class Evaluation(Tables):
    """The tables that :func:`evaluate` gives.

    Examples
    --------
    >>> asmfw.evaluate(cases, recipe, test=[case]).save("evaluation")
    """

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the tables as CSV, and report.html.

        A file that was edited, or is not from an evaluation, is replaced only with `overwrite`.
        """
        tables = [table for table in TABLES if getattr(self, table)]
        with writing_evaluation(folder, tables, overwrite=overwrite) as scratch:
            self.write_files(scratch)

    def write_files(self, folder: Path) -> None:
        """As :meth:`save`, into an empty folder and with no record."""
        for table, name in TABLES.items():
            if rows := getattr(self, table):
                io.write_table(Path(folder, name), rows)
        write_evaluation_report(Path(folder, "report.html"), self)


def writing_evaluation(
    folder: PathLike, tables: Sequence[str], **options: Any
) -> AbstractContextManager[Path]:
    """Earlier tables other than `tables` are removed, as they would pass for this run's."""
    names = [*(TABLES[table] for table in tables), "report.html"]
    return writing(folder, "evaluate", names, obsolete=list(TABLES.values()), **options)


def evaluate(
    cohort: Any,
    recipes: RecipeSource | Sequence[RecipeSource] | None = None,
    *,
    structures: Any = None,
    unlabelled: Any = None,
    minutes: float | None = None,
    settings: Mapping[str, Any] | None = None,
    folds: int | Literal["loo"] = 5,
    test: Any = None,
    train_sizes: Sequence[int] = (),
    seed_jitter: Sequence[float] | None = None,
    seeds: bool = True,
    value: str | int | None = None,
    random_state: int = 0,
    pictures: bool = False,
    checkpoints: PathLike | Checkpoints | None = None,
    workers: Any = None,
    progress: Observer | None = None,
) -> Evaluation:
    """Score recipes by folds of subjects, or on a `test` cohort. All get the same splits.

    `seed_jitter` scatters the test seeds by these standard deviations in mm; ``seeds=False``
    withholds them. Without images, it is the correspondence methods that are compared.
    The other arguments are as in :func:`train`. No fold learns from an unlabelled scan of a
    subject that it tests.

    Examples
    --------
    >>> scores = asmfw.evaluate(cases, recipe, test=[case])
    >>> scores.summary[0]["cases"], scores.cases[0]["dice"] > 0.8
    (1, True)
    """
    listed: Any = recipes if isinstance(recipes, list | tuple) else [recipes]
    chosen, cases, others = recipes_and_cases(
        listed, settings, minutes, cohort, value, unlabelled, structures
    )
    names = [recipe.name for recipe in chosen]
    for n, name in enumerate(names):
        if name in names[:n]:
            chosen[n] = replace(chosen[n], name=f"{name} ({names[: n + 1].count(name)})")
    jitter = None if seed_jitter is None else tuple(map(float, seed_jitter))
    if jitter is not None and (len(jitter) != 3 or not np.min(jitter) >= 0):
        raise InputError("the seed jitter is three standard deviations in mm, none negative.")
    required = ("label",) if cases[0].image is None else ("image", "label")
    held = None if test is None else Cohort.open(test, value=value, needs=required)
    splits = make_splits(
        cases, folds=folds, test=held, train_sizes=train_sizes, random_state=random_state
    )
    draw = _draw if pictures else None
    plan = Evaluate(splits, chosen, jitter, random_state, draw, seeds, structures, others)
    mark_labels(held or ())
    with checkpointing(checkpoints) as records:
        tables = plan.observe(progress).update(workers, records=records)
    drawn = [Picture.from_bytes(it) if it else None for it in tables.pictures]
    return Evaluation(**vars(replace(tables, pictures=drawn)))


def _draw(result: Segmentation, reference: Volume) -> bytes:
    return picture.to_bytes() if (picture := case_picture(result, reference)) else b""

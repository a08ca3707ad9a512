"""Cross-validation of recipes. Nothing is learned from a test case, not even correspondence."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from asmfw import io
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError, about
from asmfw.evaluation.scoring import Scorer
from asmfw.evaluation.splits import Split, make_splits
from asmfw.evaluation.summary import Row, paired_tests, summarise
from asmfw.model.fitting import needs
from asmfw.parallel.run import Observer, Run
from asmfw.pipeline.correspond import check_cases
from asmfw.pipeline.filter import Filter
from asmfw.pipeline.filters import training_pipeline
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.recipe_file import RecipeSource, load_recipe

TABLES = {
    "cases": "results.csv",
    "summary": "summary.csv",
    "comparisons": "comparisons.csv",
    "curves": "curves.csv",
}


@dataclass(frozen=True)
class Evaluation:
    cases: Sequence[Row]
    """A row for each recipe, training size and test case."""
    summary: Sequence[Row]
    comparisons: Sequence[Row]
    """Paired tests between the recipes."""
    pictures: Sequence[Any] = field(default=(), repr=False)
    """One for each row of `cases`, if they were asked for."""
    curves: Sequence[Row] = field(default=(), repr=False)
    """On labels alone: a row for each recipe, training size and number of modes."""

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the tables as CSV, and report.html."""
        from asmfw.report.evaluation import write_evaluation_report

        for table, name in TABLES.items():
            if rows := getattr(self, table):
                io.write_table(Path(folder, name), rows)
            else:  # An earlier run's table would pass for this one's.
                Path(folder, name).unlink(missing_ok=True)
        write_evaluation_report(Path(folder, "report.html"), self)


@dataclass(eq=False)
class Evaluate(Filter[Evaluation]):
    """Trains each recipe on each split, and scores it on that split's test cases."""

    splits: Sequence[Split]
    recipes: Sequence[Recipe]
    seed_jitter: tuple[float, float, float] | None = None
    random_state: int = 0
    pictures: bool = False
    seeds: bool = True

    def identity(self, run: Run) -> Any:
        cases = self._cases()
        keys = dict(zip(map(id, cases), run.map("checking files")(Case.key, cases), strict=True))
        splits = [
            [[keys[id(case)] for case in side] for side in (it.train, it.test)]
            for it in self.splits
        ]
        return super().identity(run) | {"splits": splits}

    def generate(self, run: Run) -> Evaluation:
        cases = self._cases()
        for it in {(it.parts, it.correspondence.name): it for it in self.recipes}.values():
            check_cases(cases, run, parts=it.parts, method=it.correspondence)
        if cases[0].image is None:
            from asmfw.evaluation.shapes import evaluate_shapes

            return evaluate_shapes(self, run)
        self._check_prompts(run)
        rows, pictures = [], []
        for number, (recipe, split) in enumerate(product(self.recipes, self.splits)):
            run.report("evaluating", number, len(self.recipes) * len(self.splits))
            start = time.perf_counter()
            model = training_pipeline(split.train, recipe, self.random_state).update_within(run)
            timing = {"train_seconds": time.perf_counter() - start}
            scorer = Scorer(model, self.seed_jitter, self.random_state, self.pictures, self.seeds)
            scored = run.map("segmenting")(scorer, split.test)
            rows += split.rows(recipe.name, [timing | scores for scores, _ in scored])
            pictures += [picture for _, picture in scored if self.pictures]
        tests = paired_tests(rows, ("dice", "rms_distance_mm"))
        return Evaluation(rows, summarise(rows), tests, pictures)

    def _check_prompts(self, run: Run) -> None:
        tested = {case.id: case for split in self.splits for case in split.test}
        prompted = [it if self.seeds else replace(it, seed=None) for it in tested.values()]
        check = _PromptCheck(self.recipes, self.seed_jitter is not None)
        run.map("checking prompts")(check, prompted)

    def _cases(self) -> list[Case]:
        # By identity: a test cohort may number its cases as the training cohort does.
        used = (case for split in self.splits for case in (*split.train, *split.test))
        return list({id(case): case for case in used}.values())


@dataclass(frozen=True)
class _PromptCheck:
    recipes: Sequence[Recipe]
    jittered: bool

    def __call__(self, case: Case) -> None:
        with about(f"case {case.id}"):
            prompt = case.read_prompt()
            if self.jittered and prompt.seed is None:
                raise InputError("it has no seed to jitter. Fill in seed_x, seed_y and seed_z.")
            for recipe in self.recipes:
                if not any(initializer.accepts(prompt) for initializer in recipe.initializers):
                    raise InputError(f"{recipe.name}: {needs(recipe.initializers)}")


def evaluate(
    cohort: Any,
    recipes: RecipeSource | Sequence[RecipeSource] = "organ",
    *,
    settings: Mapping[str, Any] | None = None,
    folds: int | Literal["loo"] = 5,
    test: Any = None,
    train_sizes: Sequence[int] = (),
    seed_jitter: Sequence[float] | None = None,
    seeds: bool = True,
    value: str | int | None = None,
    random_state: int = 0,
    pictures: bool = False,
    workers: Any = None,
    progress: Observer | None = None,
) -> Evaluation:
    """Score recipes by folds of subjects, or on a `test` cohort. All get the same splits.

    `seed_jitter` scatters the test seeds by these standard deviations in mm; ``seeds=False``
    withholds them. Without images, it is the correspondence methods that are compared.
    """
    listed: Any = recipes if isinstance(recipes, list | tuple) else [recipes]
    chosen = [load_recipe(recipe, settings) for recipe in listed]
    names = [recipe.name for recipe in chosen]
    for n, name in enumerate(names):
        if name in names[:n]:
            chosen[n] = replace(chosen[n], name=f"{name} ({names[: n + 1].count(name)})")
    jitter = None if seed_jitter is None else tuple(map(float, seed_jitter))
    if jitter is not None and (len(jitter) != 3 or not np.min(jitter) >= 0):
        raise InputError("the seed jitter is three standard deviations in mm, none negative.")
    cases = Cohort.open(cohort, value=value, needs=("label",))
    required = ("label",) if cases[0].image is None else ("image", "label")
    held = None if test is None else Cohort.open(test, value=value, needs=required)
    splits = make_splits(
        cases, folds=folds, test=held, train_sizes=train_sizes, random_state=random_state
    )
    return (
        Evaluate(splits, chosen, jitter, random_state, pictures, seeds)
        .observe(progress)
        .update(workers)
    )

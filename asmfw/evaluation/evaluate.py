"""Cross-validation of recipes. Nothing is learned from a test case, not even correspondence."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np

from asmfw.cohort.case import Case
from asmfw.cohort.structures import find_structures
from asmfw.errors import InputError, about
from asmfw.evaluation.resuming import resumed_fold
from asmfw.evaluation.scoring import Draw, Scorer
from asmfw.evaluation.shapes import evaluate_shapes
from asmfw.evaluation.splits import Split
from asmfw.evaluation.summary import Row, paired_tests, summarise
from asmfw.evaluation.tables import Tables
from asmfw.model.fitting import needs
from asmfw.parallel.run import Run
from asmfw.pipeline.correspond import check_cases
from asmfw.pipeline.filter import Filter
from asmfw.pipeline.structures import pipeline_for
from asmfw.plugin.recipe import Recipe
from asmfw.training.folds import subject_numbers


@dataclass(eq=False)
class Evaluate(Filter[Tables]):
    """Trains each recipe on each split, and scores it on that split's test cases."""

    splits: Sequence[Split]
    recipes: Sequence[Recipe]
    seed_jitter: tuple[float, float, float] | None = None
    random_state: int = 0
    draw: Draw | None = None
    seeds: bool = True
    structures: Any = None
    unlabelled: Sequence[Case] = ()

    def identity(self, run: Run) -> Any:
        cases = self._cases()
        keys = dict(zip(map(id, cases), run.map("checking files")(Case.key, cases), strict=True))
        self._split_keys = [
            [[keys[id(case)] for case in side] for side in (it.train, it.test)]
            for it in self.splits
        ]
        self._unlabelled_keys = run.map("checking files")(Case.key, self.unlabelled)
        files = {"splits": self._split_keys, "unlabelled": self._unlabelled_keys}
        return super().identity(run) | files

    def generate(self, run: Run) -> Tables:
        cases, structures = self._cases(), self.structures
        if structures is not None:
            if cases[0].image is None:
                raise InputError(
                    "without scans, one structure is evaluated at a time. Give a value."
                )
            trained = {id(case): case for split in self.splits for case in split.train}
            found = run.map("finding the structures")
            structures = find_structures(list(trained.values()), structures, found)
        fitted = [it for it in self.recipes if structures is None and not it.segmenter]
        for it in {(it.parts, it.correspondence.name): it for it in fitted}.values():
            check_cases(cases, run, parts=it.parts, method=it.correspondence)
        keyed = list(zip(self.splits, self._split_keys, strict=True))
        if cases[0].image is None:
            if self.seed_jitter is not None:
                raise InputError(
                    "seeds are jittered only for segmenting, and these cases have no images."
                )
            return evaluate_shapes(self.recipes, keyed, self.random_state, run)
        self._check_prompts(fitted, run)
        rows, pictures = [], []
        for number, (recipe, (split, key)) in enumerate(product(self.recipes, keyed)):
            run.report("evaluating", number, len(self.recipes) * len(self.splits))
            identity = [recipe, key, self.seed_jitter, self.random_state, self.seeds]
            identity += [structures, self._unlabelled_keys]
            fold = partial(self._scores, recipe, structures, split, run)
            scored = resumed_fold(run, [*identity, self.draw is not None], fold)
            for n, own in enumerate(scored):
                rows += [split.row(n, recipe.name, scores) for scores, _ in own]
                pictures += [bytes.fromhex(picture) for _, picture in own if self.draw]
        tests = paired_tests(rows, ("dice", "rms_distance_mm"))
        return Tables(rows, summarise(rows), tests, pictures)

    def _scores(
        self, recipe: Recipe, structures: Any, split: Split, run: Run
    ) -> list[list[tuple[Row, str]]]:
        start, tested = time.perf_counter(), len(split.test)
        subjects = subject_numbers([*split.test, *self.unlabelled])
        apart = ~np.isin(subjects[tested:], subjects[:tested])
        others = list(compress(self.unlabelled, apart)) if recipe.segmenter else []
        pipeline = pipeline_for(split.train, recipe, structures, others, self.random_state)
        model = pipeline.update_within(run)
        timing = {"train_seconds": time.perf_counter() - start}
        scorer = Scorer(model, self.seed_jitter, self.random_state, self.draw, self.seeds)
        scored = run.map("segmenting")(scorer, split.test)
        return [[(timing | row, (it or b"").hex()) for row, it in own] for own in scored]

    def _check_prompts(self, recipes: Sequence[Recipe], run: Run) -> None:
        tested = {case.id: case for split in self.splits for case in split.test}
        prompted = [it if self.seeds else replace(it, seed=None) for it in tested.values()]
        check = _PromptCheck(recipes, self.seed_jitter is not None)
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

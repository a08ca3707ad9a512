"""Cross-validation of recipes. Nothing is learned from a test case, not even correspondence."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from asmfw.cohort.case import Case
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
from asmfw.pipeline.filters import training_pipeline
from asmfw.plugin.recipe import Recipe


@dataclass(eq=False)
class Evaluate(Filter[Tables]):
    """Trains each recipe on each split, and scores it on that split's test cases."""

    splits: Sequence[Split]
    recipes: Sequence[Recipe]
    seed_jitter: tuple[float, float, float] | None = None
    random_state: int = 0
    draw: Draw | None = None
    seeds: bool = True

    def identity(self, run: Run) -> Any:
        cases = self._cases()
        keys = dict(zip(map(id, cases), run.map("checking files")(Case.key, cases), strict=True))
        self._split_keys = [
            [[keys[id(case)] for case in side] for side in (it.train, it.test)]
            for it in self.splits
        ]
        return super().identity(run) | {"splits": self._split_keys}

    def generate(self, run: Run) -> Tables:
        cases = self._cases()
        for it in {(it.parts, it.correspondence.name): it for it in self.recipes}.values():
            check_cases(cases, run, parts=it.parts, method=it.correspondence)
        keyed = list(zip(self.splits, self._split_keys, strict=True))
        if cases[0].image is None:
            if self.seed_jitter is not None:
                raise InputError(
                    "seeds are jittered only for segmenting, and these cases have no images."
                )
            return evaluate_shapes(self.recipes, keyed, self.random_state, run)
        self._check_prompts(run)
        rows, pictures = [], []
        for number, (recipe, (split, key)) in enumerate(product(self.recipes, keyed)):
            run.report("evaluating", number, len(self.recipes) * len(self.splits))
            identity = [recipe, key, self.seed_jitter, self.random_state, self.seeds]
            fold = partial(self._scores, recipe, split, run)
            scored = resumed_fold(run, [*identity, self.draw is not None], fold)
            rows += split.rows(recipe.name, [scores for scores, _ in scored])
            pictures += [bytes.fromhex(picture) for _, picture in scored if self.draw]
        tests = paired_tests(rows, ("dice", "rms_distance_mm"))
        return Tables(rows, summarise(rows), tests, pictures)

    def _scores(self, recipe: Recipe, split: Split, run: Run) -> list[tuple[Row, str]]:
        start = time.perf_counter()
        model = training_pipeline(split.train, recipe, self.random_state).update_within(run)
        timing = {"train_seconds": time.perf_counter() - start}
        scorer = Scorer(model, self.seed_jitter, self.random_state, self.draw, self.seeds)
        scored = run.map("segmenting")(scorer, split.test)
        return [(timing | scores, (picture or b"").hex()) for scores, picture in scored]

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

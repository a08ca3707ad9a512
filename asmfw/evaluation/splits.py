"""Which cases train and which are tested."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.fingerprint import random_stream
from asmfw.training.folds import fold_numbers, subject_names, subject_numbers


@dataclass(frozen=True)
class Split:
    fold: int
    train_size: int | Literal["all"]
    train: Cohort
    test: Cohort
    subjects: Sequence[str]
    """Of the test cases. Rows that share a scan share a subject, whatever their column says."""

    def rows(self, recipe: str, scores: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return [self.row(n, recipe, own) for n, own in enumerate(scores)]

    def row(self, number: int, recipe: str, scores: Mapping[str, Any]) -> dict[str, Any]:
        """A test case's scores, with what they are of. No covariate replaces a column."""
        case, named = self.test[number], {it: scores[it] for it in scores.keys() & {"structure"}}
        row = {"id": case.id, **named, "subject": self.subjects[number], "recipe": recipe}
        row |= {"train_size": self.train_size, "fold": self.fold, **scores}
        return row | {key: it for key, it in case.covariates.items() if key not in row}


def make_splits(
    cohort: Cohort,
    *,
    folds: int | Literal["loo"] = 5,
    test: Cohort | None = None,
    train_sizes: Sequence[int] = (),
    random_state: int = 0,
) -> list[Split]:
    cases = [*cohort, *(test or ())]
    subjects = subject_numbers(cases)
    names = dict(zip(subjects, subject_names(cases), strict=True))
    if test is not None:
        fold_of = np.repeat([-1, 0], [len(cohort), len(test)])
        if len(shared := np.intersect1d(subjects[fold_of < 0], subjects[fold_of == 0])):
            raise InputError(
                f"subject {names[shared[0]]} is in both the training and the test cohort. "
                "Keep each subject on one side."
            )
    else:
        count = len(names) if folds == "loo" else folds
        if not 2 <= count <= len(names):
            raise InputError(
                f"there must be from 2 folds to one for each subject ({len(names)}), not {count}."
            )
        fold_of = fold_numbers(subjects, count, random_stream(random_state, "folds"))

    sizes: Sequence[int | None] = list(dict.fromkeys(train_sizes)) or (None,)
    splits = []
    for fold in range(fold_of.max() + 1):
        available, held = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        # One order for all sizes, so that each training set holds the smaller ones.
        shuffled = random_stream(random_state, "sizes", fold).permutation(available)
        for size in sizes:
            if size is not None and not 2 <= size <= len(available):
                raise InputError(f"a training size of {size} is not from 2 to {len(available)}.")
            train = Cohort(cases[row] for row in np.sort(shuffled[:size]))
            tested = Cohort(cases[row] for row in held)
            splits.append(
                Split(fold, size or "all", train, tested, [names[n] for n in subjects[held]])
            )
    return splits

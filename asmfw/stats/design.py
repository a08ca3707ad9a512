"""The terms of a linear model, the cases that have them all, and whether they can be told apart.

A subject's rows are not independent. So they are split, as in a split-plot analysis of variance,
into two strata that are: the subjects' means, and the departures from those means.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.model.contents import TrainingShape
from asmfw.stats.covariates import Covariate, covariate_of, read_column
from asmfw.stats.training import group_means, subjects_of

_ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class Design:
    terms: tuple[Covariate, ...]
    tested: tuple[Covariate, ...]
    """The first of them. The rest are allowed for."""
    rows: Array
    """The training cases that have every value. All else is in their order."""
    subjects: Array
    """A number for each one's subject, from 0."""
    missing: Mapping[str, tuple[str, ...]]
    """For each column: the ids of the cases that lack it."""

    @classmethod
    def of(
        cls,
        cases: Sequence[TrainingShape],
        by: Sequence[str],
        adjust: Sequence[str] = (),
        categorical: Sequence[str] = (),
    ) -> "Design":
        """A design that cannot be estimated is refused with the cause."""
        columns = dict(read_column(cases, it) for it in (*by, *adjust))
        as_groups = {read_column(cases, it)[0] for it in categorical}
        if unused := sorted(as_groups - columns.keys()):
            raise InputError(f"'{unused[0]}' is called categorical, but is not one of the terms.")
        missing = {
            name: tuple(case.id for case, cell in zip(cases, cells, strict=True) if not cell)
            for name, cells in columns.items()
            if not all(cells)
        }
        rows = [row for row, it in enumerate(zip(*columns.values(), strict=True)) if all(it)]
        try:
            if not rows:
                raise InputError("no case has a value in every column. Fill some in.")
            ids = [cases[row].id for row in rows]
            terms = tuple(
                covariate_of(name, [cells[row] for row in rows], ids, categorical=name in as_groups)
                for name, cells in columns.items()
            )
            tested = terms[: len({read_column(cases, it)[0] for it in by})]
            subjects = subjects_of([cases[row] for row in rows])
            design = cls(terms, tested, np.array(rows), subjects, missing)
            design._check(ids)
        except InputError as error:
            counts = ", ".join(f"{len(ids)} without '{name}'" for name, ids in missing.items())
            raise InputError(f"{error} Left out: {counts}." if counts else str(error)) from None
        return design

    @property
    def subject_count(self) -> int:
        return int(self.subjects.max()) + 1

    @cached_property
    def matrix(self) -> Array:
        """(rows, columns), centred so that the intercept, which is first, is the mean subject."""
        columns = np.hstack([it.columns for it in self.terms])
        return np.c_[np.ones(len(columns)), columns - self.weights @ columns]

    @cached_property
    def weights(self) -> Array:
        """(rows,), summing to 1, and the same in all for each subject."""
        return 1 / np.bincount(self.subjects)[self.subjects] / self.subject_count

    def columns_of(self, term: Covariate) -> Array:
        """Which columns of `matrix` are the term's."""
        owners = [None, *(it for it in self.terms for _ in it.columns.T)]
        return np.array([it is term for it in owners])

    @cached_property
    def _cells(self) -> tuple[Array, Array]:
        """A subject's rows with equal values are one cell: each row's, and each cell's subject."""
        distinct, cells = np.unique(np.c_[self.subjects, self.matrix], axis=0, return_inverse=True)
        return cells.ravel(), distinct[:, 0].astype(int)

    @cached_property
    def repeated(self) -> Array:
        """For each row of the second stratum: its subject, numbered among those that are in it."""
        owners = self._cells[1]
        return np.unique(owners[np.bincount(owners)[owners] > 1], return_inverse=True)[1]

    def strata(self, values: Array) -> tuple[Array, Array]:
        """Of values (rows, n): the subjects' means, and the departures of their several cells."""
        cells, owners = self._cells
        values = group_means(values, cells)
        means = group_means(values, owners)
        return means, (values - means[owners])[np.bincount(owners)[owners] > 1]

    @cached_property
    def bases(self) -> tuple[Array, Array]:
        """For each stratum, orthonormal columns that span all that the terms can explain of it."""
        between, within = map(_span, self.strata(self.matrix / self._scales))
        return between, within

    @property
    def freedom(self) -> tuple[int, int]:
        """The residual degrees of freedom of each stratum."""
        between, within = (len(it) - it.shape[1] for it in self.bases)
        return between, within - len(set(self.repeated))

    def estimator(self, without: Covariate | None = None) -> tuple[Array, Array]:
        """The matrices (columns, rows of a stratum) whose products sum to the coefficients.

        Each effect is estimated by least squares in the stratum where its term varies most.
        """
        kept = ~self.columns_of(without) if without else np.ones(len(self._scales), bool)
        stacked = np.vstack(self.strata(self.matrix / self._scales))[:, kept]
        instruments = self._instruments[:, kept].T
        weights = np.zeros((len(kept), len(stacked)))
        weights[kept] = np.linalg.solve(instruments @ stacked, instruments)
        weights[np.abs(weights) < _ROUNDING * np.abs(weights).max(axis=1, keepdims=True)] = 0
        between, within = np.hsplit(weights / self._scales[:, None], [self.subject_count])
        return between, within

    def compared(self, term: Covariate) -> str:
        """Whether the term is estimated between subjects or within them."""
        parts = np.vsplit(self._instruments[:, self.columns_of(term)], [self.subject_count])
        used = (name for name, it in zip(("between", "within"), parts, strict=True) if it.any())
        return f"{' and '.join(used)} subjects"

    def inflation(self, term: Covariate) -> float:
        """By what factor the other terms raise the variance of this one's estimates, at most."""
        own = self.columns_of(term)
        left = _residuals(_span(self._instruments[:, own]), self._instruments[:, ~own])
        return float(np.linalg.svd(left, compute_uv=False)[-1] ** -2)

    def explained(self, values: Array) -> dict[str, float]:
        """The shares of the variance of values (rows, n) that only each term explains.

        Under the empty name is the share of all terms together.
        """
        root = np.sqrt(self.weights)[:, None]
        matrix, values = root * self.matrix / self._scales, root * (values - self.weights @ values)
        total = max(float(np.square(values).sum()), 1e-12)

        def share(columns: Array) -> float:
            return float(np.square(_span(columns).T @ values).sum() / total)

        whole = share(matrix)
        alone = {it.name: whole - share(matrix[:, ~self.columns_of(it)]) for it in self.terms}
        return {name: max(it, 0.0) for name, it in alone.items()} | {"": whole}

    @cached_property
    def _scales(self) -> Array:
        return np.sqrt(self.weights @ np.square(self.matrix))

    @cached_property
    def _instruments(self) -> Array:
        """The stacked strata of the matrix, with each contrast blanked in its lesser stratum."""
        from scipy.linalg import eigh

        between, within = self.strata(self.matrix / self._scales)
        cells = between[self._cells[1]]
        cells -= cells.mean(axis=0)
        for own in map(self.columns_of, self.terms):
            inside = within[:, own].T @ within[:, own]
            shares, contrasts = eigh(inside, inside + cells[:, own].T @ cells[:, own])
            contrasts, is_within = contrasts * np.sqrt(len(cells)), shares >= 0.5 - _ROUNDING
            between[:, own] = between[:, own] @ contrasts * ~is_within
            within[:, own] = within[:, own] @ contrasts * is_within
        return np.vstack([between, within])

    def _check(self, ids: Sequence[str]) -> None:
        for term in self.tested:
            for number, group in enumerate(term.groups):
                rows = np.flatnonzero(term.values == number)
                if len(set(self.subjects[rows])) < 2:
                    raise InputError(
                        f"case {ids[rows[0]]}: its subject is the only one whose '{term.name}' is "
                        f"'{group}'. A group needs two or more: correct the value, or add cases."
                    )
        too_few = InputError(
            f"{self.subject_count} subjects are too few to estimate {self.matrix.shape[1] - 1} "
            "effects and their error. Add subjects, or leave out a term."
        )
        if len(self._cells[1]) <= self.matrix.shape[1]:
            raise too_few
        self._check_apart(self.matrix / self._scales, "")
        self._check_apart(self._instruments, "as far as subjects can be compared, ")
        estimator = self.estimator()
        for term in self.tested:
            used = [it[self.columns_of(term)].any() for it in estimator]
            if any(it and freedom < 1 for it, freedom in zip(used, self.freedom, strict=True)):
                raise too_few
            if "within" in self.compared(term) and self.repeated.max() < 1:
                raise InputError(f"'{term.name}' varies within one subject only. Add subjects.")

    def _check_apart(self, matrix: Array, where: str) -> None:
        _, singular, axes = np.linalg.svd(matrix, full_matrices=False)
        if singular[-1] < 1e3 * _ROUNDING * singular[0]:
            involved = np.abs(axes[-1]) > 1e-3
            *others, last = (
                f"'{it.name}'" for it in self.terms if involved[self.columns_of(it)].any()
            )
            raise InputError(
                f"{where}{last} follows from {' and '.join(others) or 'the subjects'}, so their "
                "effects cannot be told apart. Leave one out."
            )


def _span(columns: Array) -> Array:
    """Orthonormal columns with the same span, of columns that are near unit scale or zero."""
    axes, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, singular > _ROUNDING]


def _residuals(values: Array, columns: Array) -> Array:
    basis = _span(columns)
    return values - basis @ (basis.T @ values)

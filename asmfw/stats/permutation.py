"""Estimates of one term, and its permutation tests after Freedman and Lane (1983).

What the other terms leave unexplained is rearranged, a subject at a time: the subjects' means are
permuted, and each subject's departures from its mean change sign together (Winkler et al. 2015).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array
from asmfw.stats.covariates import Covariate
from asmfw.stats.design import Design

SIGNIFICANCE = 0.05
_BATCH_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Estimates:
    """Of one family of responses. All arrays are (contrasts, responses)."""

    values: Array
    margins: Array
    """Half the width of each one's own 95% confidence interval."""
    t: Array
    p: Array
    """How often the largest ``|t|`` of the whole family was as large, among the permutations."""
    joint_margins: Array
    """The same for intervals that all hold at once."""


@dataclass(frozen=True, eq=False)
class _Stratum:
    weights: Array
    """(the term's columns, rows): this stratum's part of the estimator."""
    basis: Array
    freedom: int
    residuals: Array
    """(rows, responses), of the model without the term."""
    blocks: Array | None
    """Each row's subject, if rows change sign. Otherwise they are permuted."""

    def rearranged(self, count: int, rng: np.random.Generator | None) -> tuple[Array, Array]:
        """Its part of the coefficients (count, columns, responses), and the residual variances.

        Rearranging the few rows of the estimator costs less than rearranging the responses.
        """
        rows = np.vstack([self.weights, self.basis.T])
        size = rows.shape[1]
        if rng is None:
            moved = rows[None]
        elif self.blocks is None:
            moved = rows[:, rng.permuted(np.tile(np.arange(size), (count, 1)), axis=1)]
            moved = moved.swapaxes(0, 1)
        else:
            moved = rows * rng.choice([-1.0, 1.0], (count, 1, size))[..., self.blocks]
        products = (moved.reshape(-1, size) @ self.residuals).reshape(count, len(rows), -1)
        coefficients, fitted = np.split(products, [len(self.weights)], axis=1)
        total = np.einsum("nr,nr->r", self.residuals, self.residuals)
        left = total - np.einsum("bkr,bkr->br", fitted, fitted)
        return coefficients, np.maximum(left, 1e-12 * total + 1e-14) / self.freedom


def permutation_test(
    design: Design,
    term: Covariate,
    contrasts: Array,
    shapes: Array,
    families: Sequence[Array],
    permutations: int,
    rng: np.random.Generator,
) -> tuple[float, float, list[Estimates]]:
    """Goodall's F for `shapes` (rows, n) as a whole, its p, and estimates for each family.

    `contrasts` is (contrasts, the term's columns), and each family is (rows, responses).
    """
    strata = _strata(design, term, np.hstack([shapes, *families]))
    whole = shapes.shape[1]
    starts = np.cumsum([0, *(it.shape[1] for it in families)])
    factors = [np.square(contrasts @ it.weights).sum(axis=1)[:, None] for it in strata]

    def statistics(count: int, rng: np.random.Generator | None) -> tuple[Array, Array, list[Array]]:
        parts, variances = zip(*(it.rearranged(count, rng) for it in strata), strict=True)
        own, rest = np.split(sum(parts[1:], parts[0]), [whole], axis=2)
        covariance = sum(
            it.weights @ it.weights.T * variance[:, :whole].sum(axis=1)[:, None, None]
            for it, variance in zip(strata, variances, strict=True)
        )
        f = np.einsum("bij,bij->b", np.linalg.inv(covariance), own @ own.swapaxes(1, 2))
        squares = [a * b[:, None, whole:] for a, b in zip(factors, variances, strict=True)]
        return f / contrasts.shape[1], contrasts @ rest, squares

    (f,), (values,), squares = statistics(1, None)
    errors = np.sqrt(np.sum(squares, axis=0)[0])
    t = values / errors
    null_f, null_t = [], []
    widest = max(len(contrasts), design.matrix.shape[1]) * max(strata[0].residuals.shape)
    for count in _batches(permutations, max(_BATCH_VALUES // widest, 1)):
        each, moved, noise = statistics(count, rng)
        largest = (np.square(moved) / sum(noise[1:], noise[0])).max(axis=1)
        null_f.append(each)
        null_t.append(np.sqrt(np.maximum.reduceat(largest, starts[:-1], axis=1)))
    margins = _margins(strata, contrasts, [it[0] for it in squares], whole)
    estimates = []
    for null, own in zip(np.concatenate(null_t).T, map(slice, starts, starts[1:]), strict=True):
        joint = errors[:, own] * np.quantile(null, 1 - SIGNIFICANCE, method="higher")
        p = _p_values(null, np.abs(t[:, own]))
        estimates.append(Estimates(values[:, own], margins[:, own], t[:, own], p, joint))
    return float(f), float(_p_values(np.concatenate(null_f), f)), estimates


def _strata(design: Design, term: Covariate, responses: Array) -> list[_Stratum]:
    """Those that the term's estimate draws on."""
    values, own = design.strata(responses), design.columns_of(term)
    reduced = sum(a @ b for a, b in zip(design.estimator(without=term), values, strict=True))
    residuals = design.strata(responses - design.matrix @ reduced)
    weights = [it[own] for it in design.estimator()]
    each = zip(
        weights, design.bases, design.freedom, residuals, (None, design.repeated), strict=True
    )
    return [_Stratum(*it) for it in each if it[0].any()]


def _margins(
    strata: Sequence[_Stratum], contrasts: Array, squares: list[Array], skipped: int
) -> Array:
    """Of 95% intervals, with Satterthwaite's degrees of freedom."""
    from scipy.special import stdtrit

    freedoms, last = [it.freedom for it in strata], strata[-1]
    if last.blocks is not None and np.bincount(last.blocks).max() > 2:
        # Three visits need not be equally correlated, so the error is taken from whole subjects.
        left = last.residuals[:, skipped:]
        left = left - last.basis @ (last.basis.T @ left)
        members = last.blocks == np.arange(last.blocks.max() + 1)[:, None]
        sums = [np.square((members * it) @ left).sum(axis=0) for it in contrasts @ last.weights]
        freedoms[-1] = min(len(members) - 1, last.freedom)
        squares[-1] = np.array(sums) * len(members) / freedoms[-1] + 1e-28
    total = np.sum(squares, axis=0)
    freedom = 1 / sum(np.square(a / total) / b for a, b in zip(squares, freedoms, strict=True))
    return np.sqrt(total) * stdtrit(freedom, 1 - SIGNIFICANCE / 2)


def _batches(total: int, size: int) -> Iterator[int]:
    return (min(size, total - start) for start in range(0, total, size))


def _p_values(null: Array, observed: Array) -> Array:
    """The observed arrangement counts as one of the permutations. Ties count against it."""
    smaller = np.searchsorted(np.sort(null), observed * (1 - 1e-6) - 1e-9)
    return (1 + len(null) - smaller) / (1 + len(null))

"""A linear model of shape: how it depends on some columns, once others are allowed for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.fingerprint import random_stream
from asmfw.geometry.shape import Shape
from asmfw.model.model import Model
from asmfw.stats.covariates import LOG_SIZE, Covariate
from asmfw.stats.design import Design
from asmfw.stats.effects import Effect, Estimate
from asmfw.stats.permutation import Estimates, permutation_test
from asmfw.stats.relief import relief
from asmfw.stats.training import aligned_points, spanned, training_cases

SIZES = {"remove": "removed", "keep": "kept", "adjust": "adjusted for"}
MOST_PAIRED_GROUPS = 5
"""With more, each group is compared with the first only."""


@dataclass(frozen=True, eq=False)
class TermTest:
    term: Covariate
    f: float
    """Goodall's F, for the shape as a whole."""
    effects: tuple[Effect, ...]
    """The slope, or one for each pair of groups."""
    coefficients: Array
    """(the term's columns, landmarks, 3), in mm."""


@dataclass(frozen=True, eq=False)
class Regression:
    """What :func:`regress` finds.

    Examples
    --------
    >>> sexes = {it.id: {"sex": sex} for it, sex in zip(cases, "ffmm")}
    >>> found = asmfw.stats.regress(asmfw.stats.with_covariates(model, sexes), "sex")
    >>> found.table()[0]["term"], found.adjusted_mean("sex", "f").points.shape
    ('sex', (300, 3))
    """

    design: Design
    size: str
    tests: Mapping[str, TermTest]
    explained: Mapping[str, float]
    """For each term, the share of the variance that it alone explains. Under "": all together."""

    @property
    def effects(self) -> list[Effect]:
        return [effect for test in self.tests.values() for effect in test.effects]

    @property
    def adjusted_for(self) -> list[str]:
        return [it.name for it in self.design.terms if it.name not in self.tests]

    def adjusted_mean(self, column: str, value: str | float) -> Shape:
        """The shape expected in a group or at a number, with the other terms at their means."""
        test, mean = self.tests[column], self.effects[0].mean
        groups = test.term.groups
        code = np.eye(len(groups))[groups.index(str(value)), 1:] if groups else float(value)
        offset = code - self.design.weights @ test.term.columns
        return mean.with_points(mean.points + np.tensordot(offset, test.coefficients, 1))

    def table(self) -> list[dict[str, Any]]:
        """A row for each tested term."""
        p = np.array([it.effects[0].p for it in self.tests.values()])
        order, holm = np.argsort(p), np.empty(len(p))
        holm[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
        return [
            {
                "term": name,
                "p": first.p,
                "p_holm": float(corrected),
                "f": test.f,
                "df": len(test.coefficients),
                "explained": first.explained,
                "p_map": float(min(it.outward.p.min() for it in test.effects)),
                "p_relief": float(min(it.relief.p.min() for it in test.effects)),
                "compared": self.design.compared(test.term),
                "adjusted_for": " + ".join(it.name for it in self.design.terms if it.name != name),
                "size": SIZES[self.size],
                "inflation": self.design.inflation(test.term),
                "cases": first.cases,
                "subjects": first.subjects,
                "left_out": len(first.left_out),
                "permutations": first.permutations,
            }
            for (name, test), corrected in zip(self.tests.items(), holm, strict=True)
            for first in test.effects[:1]
        ]


def regress(
    model: Model,
    by: str | Sequence[str],
    *,
    adjust: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    size: str = "remove",
    measures: Mapping[str, Sequence[float]] | None = None,
    permutations: int = 9999,
    random_state: int = 0,
) -> Regression:
    """Test each column of `by`, allowing for the rest of them and for those of `adjust`.

    What the other terms leave unexplained is rearranged (Freedman and Lane 1983): whole subjects
    are permuted, and each subject's departures from its mean change sign together. A landmark's
    corrected p is how often the largest absolute t anywhere on its map, for any pair of groups, was
    as large. Relief is what a weighted affine fit leaves, over about a ninth of a ball of the
    shape's area. If a term nearly follows from others, a note says how much that widens intervals.

    Parameters
    ----------
    by, adjust : str or list of str
        Covariates' names, "mirror" or "log_size".
    categorical : str or list of str
        Those among them whose numbers are the names of groups.
    size : {"remove", "keep", "adjust"}
        "adjust" removes size, and also the change of shape that goes with size.
    measures : dict, optional
        Further outcomes to test beside the volume, each with a number for every training case.

    Examples
    --------
    >>> table = {it.id: {"age": 40 + n, "sex": "fmmf"[n]} for n, it in enumerate(cases)}
    >>> found = asmfw.stats.regress(asmfw.stats.with_covariates(model, table), "sex", adjust="age")
    >>> found.effects[0].name, found.adjusted_for
    ('m minus f', ['age'])
    """
    cases, by = training_cases(model, "testing a covariate"), _names(by)
    if not by:
        raise InputError("name at least one covariate to test.")
    if size not in SIZES:
        raise InputError(f"size cannot be '{size}'. Choose from: {', '.join(SIZES)}.")
    if permutations < 1:
        raise InputError("a test needs at least one permutation.")
    adjust = [*_names(adjust), *[LOG_SIZE] * (size == "adjust")]
    design = Design.of(cases, by, adjust, _names(categorical))
    if size == "remove" and any(it.name == LOG_SIZE for it in design.terms[len(design.tested) :]):
        size = "adjust"
    outcomes = {"volume_ml": [it.shape.volume / 1000 for it in cases], **(measures or {})}
    for name, values in outcomes.items():
        if len(values) != len(cases) or not np.isfinite(values).all():
            raise InputError(f"'{name}' needs a number for each of the {len(cases)} cases.")
    points = aligned_points(model, keep_size=size == "keep")[design.rows]
    mean = model.shape_model.mean.with_points(np.tensordot(design.weights, points, 1))
    moves = points - mean.points
    flat = moves.reshape(len(moves), -1)
    scores = spanned(flat)
    families = [np.einsum("clx,lx->cl", moves, mean.normals), relief(mean, points)]
    families += [np.array(it, dtype=float)[design.rows, None] for it in outcomes.values()]
    explained, estimator = design.explained(scores), design.estimator()
    coefficients = sum(a @ b for a, b in zip(estimator, design.strata(flat), strict=True))
    left_out = tuple(cases[row].id for row in np.setdiff1d(np.arange(len(cases)), design.rows))
    counts = len(design.rows), design.subject_count, left_out, size == "keep", permutations

    def tested(term: Covariate) -> TermTest:
        pairs, contrasts = _contrasts(term)
        rng = random_stream(random_state, "permutations")
        f, p, found = permutation_test(design, term, contrasts, scores, families, permutations, rng)
        own = np.reshape(coefficients, (-1, *mean.points.shape))[design.columns_of(term)]
        effects = (
            Effect(
                term.name,
                pair,
                *counts,
                explained=explained[term.name],
                p=p,
                mean=mean,
                displacement=np.tensordot(contrasts[n], own, 1),
                outward=_estimate(found[0], n),
                relief=_estimate(found[1], n),
                measures={
                    k: _estimate(it, (n, 0)) for k, it in zip(outcomes, found[2:], strict=True)
                },
            )
            for n, pair in enumerate(pairs)
        )
        return TermTest(term, f, tuple(effects), own)

    return Regression(design, size, {it.name: tested(it) for it in design.tested}, explained)


def effect_of(
    model: Model,
    column: str,
    *,
    keep_size: bool = False,
    permutations: int = 9999,
    random_state: int = 0,
) -> Effect:
    """Compare the two groups of a covariate, or regress the shapes on a number, with no other term.

    Examples
    --------
    >>> ages = {it.id: {"age": age} for it, age in zip(cases, (40, 50, 60, 70))}
    >>> asmfw.stats.effect_of(asmfw.stats.with_covariates(model, ages), "age").outward_mm.shape
    (300,)
    """
    expect(column, str, "Name one covariate.")
    size = "keep" if keep_size else "remove"
    found = regress(model, column, size=size, permutations=permutations, random_state=random_state)
    if found.effects[1:]:
        count = len(found.design.terms[0].groups)
        raise InputError(
            f"'{column}' has {count} groups, so it has several effects. Use `regress`."
        )
    return found.effects[0]


def _names(given: str | Sequence[str] | None) -> list[str]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]  # type: ignore[list-item]


def _contrasts(term: Covariate) -> tuple[list[tuple[str, ...]], Array]:
    """The pairs of groups, and the weights (pairs, the term's columns) that compare them."""
    if not (count := len(term.groups)):
        return [()], np.eye(1)
    pairs = [it for it in combinations(range(count), 2) if count <= MOST_PAIRED_GROUPS or not it[0]]
    codes = np.eye(count)[:, 1:]
    names: list[tuple[str, ...]] = [(term.groups[a], term.groups[b]) for a, b in pairs]
    return names, np.array([codes[b] - codes[a] for a, b in pairs])


def _estimate(found: Estimates, at: Any) -> Estimate:
    value, margin, joint = found.values, found.margins, found.joint_margins
    fields = (it[at] for it in (value, value - margin, value + margin, found.t, found.p, joint))
    return Estimate(*(it if it.ndim else float(it) for it in fields))

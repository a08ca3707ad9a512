"""The linear model, against statsmodels and against simulations whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from asmfw import InputError, TrainingShape, stats
from asmfw.stats.design import Design
from asmfw.stats.permutation import permutation_test
from asmfw.stats.relief import relief_width
from asmfw_datasets.known_correspondence import BULGE_DIRECTION, phantom, sphere
from tests.stats.models import model_of, organs

SHAPES = organs(24, 40)


def study(subjects=None, **columns):
    """A model, and a table of the same columns with each case's volume."""
    shapes = SHAPES[: len(next(iter(columns.values())))]
    table = pd.DataFrame({name: list(it) for name, it in columns.items()})
    table = table.assign(subject=subjects, volume=[it.volume / 1000 for it in shapes])
    return model_of(shapes, subjects=subjects, **columns), table


def assert_agrees(estimate, fit, name):
    found = estimate.value, estimate.low_95, estimate.high_95
    assert found == pytest.approx((fit.params[name], *fit.conf_int().loc[name]))


@settings(max_examples=5, deadline=None)
@given(st.integers(0, 1000))
def test_estimates_intervals_and_f_are_those_of_statsmodels(seed):
    rng = np.random.default_rng(seed)
    site = rng.permutation(24) % 3
    model, table = study(site=site, age=rng.normal(60 + 5 * site, 10), sex=list("fm") * 12)
    found = stats.regress(model, ["site", "age"], adjust="sex", categorical="site", permutations=9)
    effects, points = found.effects, np.array([it.points for it in model.alignment[0]])
    assert [it.name for it in effects] == ["1 minus 0", "2 minus 0", "2 minus 1", "slope"]

    def fitted(y, site="C(site)"):
        return ols(f"y ~ {site} + age + sex", table.assign(y=y)).fit()

    assert_agrees(effects[1].measures["volume_ml"], fitted(table.volume), "C(site)[T.2]")
    assert_agrees(effects[3].measures["volume_ml"], fitted(table.volume), "age")
    fit = fitted(points[:, 7] @ effects[0].mean.normals[7], "C(site, Treatment(1))")
    name, outward = "C(site, Treatment(1))[T.2]", effects[2].outward
    assert (outward.value[7], outward.t[7], outward.low_95[7]) == pytest.approx(
        (fit.params[name], fit.tvalues[name], fit.conf_int().loc[name, 0])
    )
    expected = fitted(points[:, 7, 0]).predict(table.assign(site=2)).mean()
    assert found.adjusted_mean("site", "2").points[7, 0] == pytest.approx(expected)


def test_goodalls_f_and_the_variance_sum_statsmodels_over_the_coordinates():
    age = np.random.default_rng(0).normal(60, 10, 12)
    model, table = study(site=list("abc") * 4, age=age)
    flat = np.array([it.points.ravel() for it in model.alignment[0]])
    each = (anova_lm(ols("y ~ site + age", table.assign(y=y)).fit(), typ=2) for y in flat.T)
    sums = sum(it.sum_sq for it in each)
    (row,) = stats.regress(model, "site", adjust="age", permutations=9).table()
    assert row["f"] == pytest.approx(sums["site"] / 2 / (sums["Residual"] / 8))
    assert row["explained"] == pytest.approx(sums["site"] / flat.var(axis=0).sum() / 12)


def test_two_bones_count_as_one_subject_and_sides_are_paired():
    subjects, rng = np.arange(24) // 2, np.random.default_rng(0)
    columns = {
        "age": rng.normal(60, 9, 12)[subjects],
        "load": rng.normal(size=24) / 9 + [0, 0.1] * 12,
    }
    columns["load"] -= np.repeat(columns["load"].reshape(12, 2).mean(axis=1), 2)
    model, table = study(subjects, side=list("lr") * 12, **columns)
    found = stats.regress(model, ["age", "side"], adjust="load", permutations=9)
    age, side = (it.measures["volume_ml"] for it in found.effects)
    means = table.groupby("subject").mean(numeric_only=True)
    assert_agrees(age, ols("volume ~ age", means).fit(), "age")
    assert_agrees(side, ols("volume ~ side + load + C(subject)", table).fit(), "side[T.r]")
    assert [it["compared"] for it in found.table()] == ["between subjects", "within subjects"]


def test_three_visits_take_their_error_from_the_subjects_own_slopes():
    model, table = study(np.arange(24) // 3, year=[0, 1, 2] * 8)
    slopes = pd.DataFrame({"slope": np.diff(table.volume.to_numpy().reshape(8, 3)).mean(axis=1)})
    effect = stats.effect_of(model, "year", permutations=9)
    assert_agrees(effect.measures["volume_ml"], ols("slope ~ 1", slopes).fit(), "Intercept")


def test_controls_seen_once_can_be_compared_with_patients_seen_twice():
    subjects = np.r_[np.arange(8), 8 + np.arange(16) // 2]
    model, table = study(subjects, group="c" * 8 + "p" * 16, visit=[1] * 8 + [1, 2] * 8)
    found = stats.regress(model, "group", adjust="visit", permutations=9)
    first = table.volume[8::2].mean() - table.volume[:8].mean()
    assert found.effects[0].volume_ml == pytest.approx(first)


def _confounded(rng, subjects):
    height = rng.normal(size=subjects.max() + 1)
    return (height + rng.normal(0, 0.7, len(height)) > 0)[subjects], height[subjects]


def _paired(rng, subjects):
    visit = np.r_[0, np.diff(subjects) == 0]
    return visit, visit + rng.normal(0, 0.5, len(visit))


def _affected_sides(rng, subjects):
    side = np.r_[0, np.diff(subjects) == 0]
    return np.where(subjects < 10, 1 + side, 0), rng.normal(size=subjects.max() + 1)[subjects]


@pytest.mark.parametrize("draw", [_confounded, _paired, _affected_sides])
def test_false_findings_stay_at_five_percent_under_confounding_with_two_bones(draw):
    rng, subjects, rejected = np.random.default_rng(0), np.sort(np.r_[:20, :15]), []
    for _ in range(400):
        x, z = draw(rng, subjects)
        rows = enumerate(zip(subjects, x, z, strict=True))
        cases = [
            TrainingShape(f"c{n}", f"s{s:02}", SHAPES[0], covariates={"x": f"g{a}", "z": str(b)})
            for n, (s, a, b) in rows
        ]
        design = Design.of(cases, ["x"], ["z"])
        y = 3 * z[:, None] + rng.normal(size=(20, 6))[subjects] + rng.normal(0, 0.3, (35, 6))
        term = design.terms[0]
        contrasts = np.eye(len(term.groups) - 1)
        _, p, (found,) = permutation_test(design, term, contrasts, y, [y], 99, rng)
        missed = np.mean(np.abs(found.values) > found.margins)
        rejected.append([p <= 0.05, found.p.min() <= 0.05, missed])
    assert np.mean(rejected, axis=0) == pytest.approx([0.05] * 3, abs=0.03)


def test_a_bump_of_one_millimetre_is_found_where_it_is_despite_a_confounder():
    rng = np.random.default_rng(0)
    group = np.arange(60) % 2
    height = rng.normal(group, 1)
    angles = np.degrees(np.arccos(sphere(500)[0] @ BULGE_DIRECTION))
    shapes = [phantom(n).shape(500) for n in range(60)]
    shapes = [
        it.with_points(it.points * (1, 1, 1 + 0.05 * h)).displaced(
            g * np.exp(-((angles / 12) ** 2))
        )
        for it, g, h in zip(shapes, group, height, strict=True)
    ]
    model = model_of(shapes, group=group, height=height)
    (effect,) = stats.regress(model, "group", adjust="height", permutations=999).effects
    assert angles[effect.relief.t.argmax()] < 10 and effect.relief.p[angles.argmin()] < 0.01
    away = np.linalg.norm(effect.mean.points - effect.mean.points[angles.argmin()], axis=1)
    assert away[effect.relief.p <= 0.05].max() < relief_width(effect.mean) + 12  # Its ring.
    assert effect.outward.low_95[angles.argmin()] < 1 < effect.outward.high_95[angles.argmin()]


def test_adjusting_for_size_removes_allometry():
    group, rng = np.arange(24) % 2, np.random.default_rng(0)
    sizes = np.exp(rng.normal(0.4 * group, 0.15))
    shapes = [
        SHAPES[n // 2].with_points(SHAPES[n // 2].points * (1, 1, k)) for n, k in enumerate(sizes)
    ]
    shapes = [
        it.with_points(it.points * 30 * k / it.radius) for it, k in zip(shapes, sizes, strict=True)
    ]
    model = model_of(shapes, group=group)
    removed, adjusted = (
        stats.regress(model, "group", size=it, permutations=199).table()[0]
        for it in ("remove", "adjust")
    )
    assert removed["p"] < 0.01 and adjusted["p"] > 0.1
    assert (adjusted["size"], adjusted["adjusted_for"]) == ("adjusted for", "log_size")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, 2, 3, 4, 5, 7], "b": [10, 20, 30, 40, 50, 70]}, "'b' follows from 'a'"),
        ({"a": "ffffmm", "b": "xxyyzz"}, "'b' follows from 'a'"),
        ({"a": "fmfmfm", "b": "uvwxyy"}, "6 subjects are too few"),
        ({"a": "fffmmm", "b": [1, 2, 3, "", "", "NA"]}, "'a' is 'f' wh.*Left out: 3 without 'b'"),
        ({"a": "fmfm  ", "b": "    12"}, "no case has a value in every column"),
    ],
)
def test_a_design_that_cannot_be_estimated_is_refused_with_the_cause(columns, message):
    with pytest.raises(InputError, match=message):
        stats.regress(model_of(SHAPES[:6], **columns), "a", adjust="b")


def test_shape_predicts_what_it_shows_and_not_what_only_marks_a_subject():
    rng, subjects = np.random.default_rng(0), np.arange(80) // 2
    age, coin = rng.normal(60, 10, 40)[subjects], (rng.permutation(40) % 2)[subjects]
    people = organs(40, 40)
    shapes = [
        people[n].with_points(people[n].points * (1, 1, np.exp((years - 60) / 40)))
        for n, years in zip(subjects, age, strict=True)
    ]
    model = model_of(shapes, subjects=subjects, age=age, coin=coin)
    found = stats.predictability(model, stats.regress(model, ["age", "coin"], permutations=9))
    rows = {(it["term"], it["predictors"], it["measure"]): it for it in found.summary}
    assert (
        rows["age", "shape", "r2"]["value"] > 0.7 > 0.1 > rows["age", "other terms", "r2"]["value"]
    )
    assert rows["coin", "shape", "auc"]["low_95"] < 0.5
    guesses = np.array([it["from_shape"] for it in found.cases if it["term"] == "age"])
    assert rows["age", "shape", "mean_error"]["value"] == pytest.approx(
        np.abs(guesses - age).mean()
    )

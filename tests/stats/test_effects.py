from dataclasses import replace

import numpy as np
import pytest
from scipy import stats as reference

from asmfw import InputError, stats
from asmfw_datasets.known_correspondence import BULGE_DIRECTION, phantom, sphere
from tests.stats.models import model_of, organs, tube


def heights(model, effect):
    points = np.array([shape.points for shape in model.alignment[0]])
    return np.einsum("clx,lx->cl", points, effect.mean.normals)


def test_a_planted_bulge_is_found_in_its_place():
    shapes = [phantom(seed, bulge=5 * (seed % 2)).shape(500) for seed in range(40)]
    effect = stats.effect_of(model_of(shapes, group=["control", "ill"] * 20), "group")
    angles = np.degrees(np.arccos(sphere(500)[0] @ BULGE_DIRECTION))
    peak = effect.t.argmax()
    assert angles[peak] < 18  # The bulge falls to half its height at 18 degrees.
    assert effect.p_corrected[peak] < 0.001 and (effect.p_corrected[angles < 10] <= 0.05).all()
    assert 3 < effect.outward_mm[angles.argmin()] < 5.5
    assert angles[(effect.p_corrected <= 0.05) & (effect.t > 0)].max() < 35
    assert effect.summary()["effect"] == "ill minus control"


def test_maps_are_the_usual_t_statistics():
    age = np.random.default_rng(0).normal(60, 10, 12)
    model = model_of(organs(12, 50), group=[0] * 5 + [1] * 7, age=age)
    groups, slope = (stats.effect_of(model, it, permutations=9) for it in ("group", "age"))
    y = heights(model, groups)
    assert groups.t == pytest.approx(reference.ttest_ind(y[5:], y[:5]).statistic)
    line = reference.linregress(age, y[:, 7])
    assert (slope.outward_mm[7], slope.t[7]) == pytest.approx(
        (line.slope, line.slope / line.stderr)
    )


def test_corrected_p_agrees_with_scipys_exact_enumeration():
    model = model_of(organs(9, 50), group=[0] * 4 + [1] * 5)
    effect = stats.effect_of(model, "group", permutations=20_000)
    y = heights(model, effect)

    def largest(a, b):
        return np.abs(reference.ttest_ind(y[a], y[b]).statistic).max()

    rows = np.arange(4), np.arange(4, 9)
    exact = reference.permutation_test(rows, largest, alternative="greater", vectorized=False)
    assert effect.p_corrected.min() == pytest.approx(exact.pvalue, abs=0.012)


def test_sides_of_one_subject_are_paired():
    shapes = [phantom(n // 2, bulge=n % 2 * (1 + 0.02 * n)).shape(200) for n in range(20)]
    model = model_of(shapes, subjects=np.arange(20) // 2, mirror=[False, True] * 10)
    effect = stats.effect_of(model, "mirror")
    y = heights(model, effect)
    assert effect.t == pytest.approx(reference.ttest_rel(y[1::2], y[::2]).statistic)
    assert effect.p == pytest.approx(2 / 2**10, abs=0.002)


@pytest.mark.parametrize("design", ["groups", "number", "sides"])
def test_error_rate_is_five_percent_although_subjects_repeat(design):
    rng, subjects = np.random.default_rng(1), np.r_[np.arange(14), np.arange(8)]
    people = organs(14, 40)
    model = model_of([people[n].displaced(rng.normal(0, 0.1, 40)) for n in subjects])
    alignment, rejected = model.alignment, []
    for trial in range(300):
        values = rng.normal(size=14) if design == "number" else rng.permutation(14) % 2
        values = values[subjects]
        if design == "sides":
            values[14:] = 1 - values[14:]
        cases = zip(model.training, subjects, values, strict=True)
        named = [replace(it, subject=str(n), covariates={"x": str(x)}) for it, n, x in cases]
        shuffled = replace(model, training=tuple(named))
        vars(shuffled)["alignment"] = alignment
        effect = stats.effect_of(shuffled, "x", permutations=99, random_state=trial)
        rejected.append(np.array([effect.p, effect.p_corrected.min(), effect.volume_p]) <= 0.05)
    assert np.mean(rejected, axis=0) == pytest.approx([0.05] * 3, abs=0.035)


@pytest.mark.parametrize("shapes", [organs(10), list(map(tube, range(10)))], ids=["organ", "tube"])
def test_size_is_kept_or_removed(shapes):
    scale = np.where(np.arange(3) < shapes[0].topology.free_axes, 1.4, 1)
    larger = [it.with_points(scale * it.points) for it in shapes]
    model = model_of(shapes + larger, group="a" * 10 + "b" * 10)
    removed, kept = (stats.effect_of(model, "group", keep_size=it) for it in (False, True))
    assert removed.p > 0.9 and np.abs(removed.outward_mm).max() < 1e-3
    assert kept.p < 0.001 and kept.outward_mm.min() > 0
    growth = np.mean([it.volume for it in shapes]) * (scale.prod() - 1) / 1000
    assert removed.volume_ml == pytest.approx(growth) and removed.volume_p < 0.001


def test_cells_as_people_type_them():
    model = model_of(
        organs(6, 50), Sex=["F", "f ", "M", "m", "", "NA"], age=["1,5", 2, 3, 4, 5, "n/a"]
    )
    effect = stats.effect_of(model, "sex", permutations=9)
    assert (effect.groups, effect.left_out) == (("F", "M"), ("c4", "c5"))
    assert stats.effect_of(model, "age", permutations=9).groups == ()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("aaaab", "case c4: its subject is the only one"),
        ("bbaaa", "case c0: its subject is the only one"),
        ("aaaaa", "is 'a' wherever"),
        ("abcab", "case c2: its subject is the only one"),
        ("123x5", "case c3: its 'group' is 'x'"),
    ],
)
def test_untestable_columns(values, message):
    model = model_of(organs(5, 50), subjects=[0, 0, 1, 2, 3], group=values)
    with pytest.raises(InputError, match=message):
        stats.effect_of(model, "group")


def test_covariates_can_come_after_training(tmp_path):
    (tmp_path / "more.csv").write_text("id,grade\nc3,b\nc0,a\nc1,a\nc2,b\nother,b\n")
    model = stats.with_covariates(model_of(organs(5, 50)), tmp_path / "more.csv")
    assert stats.effect_of(model, "grade", permutations=9).left_out == ("c4",)
    with pytest.raises(InputError, match="Did you mean 'grade'"):
        stats.effect_of(model, "grad")


def test_a_manifest_as_the_table_gives_its_subjects_and_no_path(tmp_path):
    rows = [
        f"c{n},{it},smith/t1.nii,smith/t2.nii,{n}" for n, it in enumerate([*"aabc", "NA", "NA"])
    ]
    (tmp_path / "more.csv").write_text("\n".join(["ID,Subject,image,image_2,age", *rows]))
    model = model_of(organs(6, 50), subjects=[0, 1, 2, 2, 3, 4])
    cases = stats.with_covariates(model, tmp_path / "more.csv").training
    assert [it.subject for it in cases] == ["s0", "s0", "s2", "s2", "s3", "s4"]
    assert cases[1].covariates == {"age": "1"}

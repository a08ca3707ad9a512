import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from asmfw_plugins.quality._surroundings import (
    Surroundings,
    boundary_likeness,
    extend_look,
    learn_look,
    outlier_distance,
)

NEIGHBOURS = np.random.default_rng(0).normal(0, 60, (300, 8))


def patient(seed, *, neighbours=NEIGHBOURS, interior=100, texture=15):
    rng = np.random.default_rng(seed)
    far = neighbours + rng.normal(0, 40, neighbours.shape)
    return Surroundings(np.c_[rng.normal(interior, texture, (300, 3)), far[:, :4]], far)


LOOK = learn_look([patient(seed) for seed in range(8)])


def test_patterns_agree_by_spearmans_correlation_with_ties():
    one, other = (np.rint(patient(seed).far / 30) for seed in (1, 2))
    a, b = (Surroundings(it, it).neighbours for it in (one, other))
    assert a @ b == pytest.approx(spearmanr(one.ravel(), other.ravel()).statistic)


def test_a_new_patient_is_no_outlier():
    assert outlier_distance(LOOK, patient(99)) < 1
    assert boundary_likeness(LOOK, patient(99)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "change", [{"neighbours": NEIGHBOURS[::-1]}, {"interior": 400}, {"texture": 0}]
)
def test_a_sharp_boundary_round_something_else_is_an_outlier(change):
    assert outlier_distance(LOOK, patient(99, **change)) > 4


@given(gain=st.floats(1e-4, 1e4), level=st.floats(-1e3, 1e3))
def test_the_grey_scale_does_not_matter(gain, level):
    found = patient(99, interior=150)
    scaled = Surroundings(gain * found.near + level, gain * found.far + level)
    assert outlier_distance(LOOK, scaled) == pytest.approx(outlier_distance(LOOK, found), rel=1e-4)


def test_a_blank_scan_is_an_outlier_and_finite():
    blank = Surroundings(np.zeros((300, 7), np.float32), np.zeros((300, 8), np.float32))
    assert 4 < outlier_distance(LOOK, blank) < np.inf


def test_an_extended_look_is_that_of_all_the_cases():
    others = [patient(seed, neighbours=NEIGHBOURS[::-1], interior=400) for seed in range(8, 12)]
    extended = extend_look(LOOK, others)
    for name, expected in learn_look([*map(patient, range(8)), *others]).items():
        assert extended[name] == pytest.approx(expected, rel=0.05, abs=1e-3), name

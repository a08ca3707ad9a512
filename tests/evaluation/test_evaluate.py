from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asmfw
from asmfw import Case, Cohort, InputError
from asmfw.evaluation.evaluate import Evaluate
from asmfw.evaluation.splits import make_splits
from asmfw.parallel.run import run_once
from asmfw_plugins.correspondence.registration_cssd import RegistrationCSSD


@given(
    st.lists(st.integers(0, 6), min_size=8, max_size=20).filter(lambda it: len(set(it)) > 2),
    st.booleans(),
)
def test_a_subject_or_a_scan_is_never_on_both_sides(patients, by_column):
    cohort = Cohort(
        Case(f"c{n}", f"{n}.nii", subject=f"p{it}") if by_column else Case(f"c{n}", f"{it}.nii")
        for n, it in enumerate(patients)
    )
    splits = make_splits(cohort, folds=3)
    assert sorted(case.id for split in splits for case in split.test) == sorted(
        it.id for it in cohort
    )
    for split in splits:
        train, test = (
            {patients[int(case.id[1:])] for case in side} for side in (split.train, split.test)
        )
        assert not train & test


def test_a_training_size_given_twice_does_not_count_its_cases_twice():
    cohort = Cohort(Case(f"c{n}", f"{n}.nii") for n in range(10))
    splits = make_splits(cohort, folds=2, train_sizes=[3, 4, 3])
    assert [split.train_size for split in splits] == [3, 4, 3, 4]


def test_training_sizes_are_nested():
    cohort = Cohort(Case(f"c{n}", f"{n}.nii") for n in range(10))
    small, large = make_splits(cohort, folds=2, train_sizes=[2, 4])[:2]
    assert {case.id for case in small.train} < {case.id for case in large.train}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 9}, r"each subject \(8\), not 9"),
        ({"folds": 2, "train_sizes": [5]}, "not from 2 to 4"),
        ({"seed_jitter": (1, -1, 1)}, "none negative"),
        ({"seeds": False}, "needs a seed"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(kidneys, classic_recipe, options, message):
    with pytest.raises(InputError, match=message):
        asmfw.evaluate(kidneys, classic_recipe, **options)


def test_a_test_cohort_may_not_share_a_subject(kidneys, classic_recipe):
    with pytest.raises(InputError, match="kidney_003 is in both"):
        asmfw.evaluate(kidneys[:4], classic_recipe, test=kidneys[3:])


def test_a_training_case_that_shares_its_id_with_a_test_case_counts_in_the_key(
    kidneys, classic_recipe
):
    def key(first):
        train = Cohort([replace(first, id="1", subject="a"), *kidneys[2:4]])
        test = Cohort([replace(kidneys[4], id="1", subject="b")])
        return run_once(Evaluate(make_splits(train, test=test), [classic_recipe]).identity, 1, None)

    assert key(kidneys[0])["splits"] != key(kidneys[1])["splits"]


def test_correspondence_never_sees_a_test_case(kidneys, classic_recipe):
    given_labels = []

    class Spy(RegistrationCSSD):
        def fit(self, labels, map, rng):
            given_labels.append({label.id for label in labels})
            return super().fit(labels, map, rng)

    recipe = replace(classic_recipe, correspondence=Spy(landmarks=300))
    result = asmfw.evaluate(kidneys, recipe, folds=2, seed_jitter=(2, 2, 2))
    assert len(result.cases) == 8
    assert all(row["id"] not in given_labels[row["fold"]] for row in result.cases)
    assert result.summary[0]["dice"] == pytest.approx(
        np.mean([row["dice"] for row in result.cases])
    )
    assert result.summary[0]["dice"] > 0.9


def test_spiegel_reaches_its_floor_on_real_kidneys(data):
    result = asmfw.evaluate(
        data / "abdomen-ct/kidneys.csv",
        "spiegel-cssd",
        settings={"calibration_fits": 0},
        seed_jitter=(3.6, 2.0, 4.1),
    )
    assert np.mean([row["dice"] for row in result.cases if row["subject"] != "btcv_0008"]) >= 0.88

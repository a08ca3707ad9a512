import numpy as np
import pytest

from asmfw import stats
from asmfw_datasets.known_correspondence import phantom
from tests.stats.models import ellipsoid, model_of, organs, tube


def test_scores_are_standardised_and_uncorrelated():
    scores = stats.scores(model_of(organs(8)))
    assert np.cov(scores.T) == pytest.approx(np.eye(7), abs=1e-3)


def test_table_has_volumes_and_loses_no_covariate():
    shapes = [ellipsoid(10, 20, length, landmarks=2000) for length in (30, 40)]
    row = stats.case_table(model_of(shapes, age=[50, 60], volume_ml=[1, 2]))[1]
    assert row["volume_ml"] == pytest.approx(4 / 3 * np.pi * 8, rel=0.01)
    assert (row["id"], row["age"], row["covariate_volume_ml"]) == ("c1", "60", "2")


def test_a_mirrored_tubes_measures_are_in_its_own_frame():
    shapes = [tube(0), tube(0).with_points(tube(0).points), tube(1)]
    plain, mirrored, _ = stats.case_table(model_of(shapes, mirror=[False, True, False]))
    assert mirrored["max_diameter_x"] == pytest.approx(-plain["max_diameter_x"])
    assert mirrored["volume_ml"] == pytest.approx(plain["volume_ml"])


def test_an_outlier_cannot_hide_in_its_own_mode():
    model = model_of([*organs(24), phantom(99, bulge=15).shape(200)])
    exact = model.shape_model.fit(model.training[-1].shape, rounds=10)
    assert stats.surface_distance(exact, model.training[-1].shape) < 0.01
    first, *others = stats.outliers(model)
    assert (first.id, first.flagged, first.reason) == ("c24", True, "local defect")
    assert not any(it.flagged for it in others)


def test_a_large_cohort_has_few_folds_and_still_flags(monkeypatch):
    monkeypatch.setattr("asmfw.stats.ranking._CASES_OVER_ALL_FOLDS", 75)
    first = stats.outliers(model_of([*organs(24), phantom(99, bulge=15).shape(200)]))[0]
    assert (first.id, first.flagged) == ("c24", True)


def test_nor_behind_its_subjects_other_row():
    odd = phantom(99, bulge=15).shape(200)
    ranked = stats.outliers(model_of([*organs(24), odd, odd], subjects=[*range(25), 24]))
    assert {it.id for it in ranked if it.flagged} == {"c24", "c25"}


def test_a_shrunken_organ_is_flagged_although_alignment_hides_size():
    shapes = organs(15)
    shapes[3] = shapes[3].with_points(0.4 * shapes[3].points)
    first = stats.outliers(model_of(shapes))[0]
    assert (first.id, first.flagged, first.reason) == ("c3", True, "unusual volume")


def test_a_tube_with_a_sac_is_an_outlier():
    first = stats.outliers(model_of([*map(tube, range(15)), tube(20, sac=1.5)]))[0]
    assert (first.id, first.flagged) == ("c15", True)


def test_equal_shapes_have_no_outlier():
    ranked = stats.outliers(model_of(organs(1) * 9))
    assert [it.score for it in ranked] == pytest.approx([0] * 9, abs=1e-6)

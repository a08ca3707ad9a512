import numpy as np
import pytest
import SimpleITK as sitk
from scipy import stats

from asmfw import Volume, compare_masks
from asmfw.evaluation.summary import paired_tests, summarise
from tests.solids import reordered, solid


def ball(radius, x0=0.0, spacing=1.0):
    return solid(lambda x, y, z: (x - x0) ** 2 + y**2 + z**2 < radius**2, spacing=spacing)


def test_overlap_agrees_with_simpleitk():
    result, reference = ball(10, 3), ball(12)
    peer = sitk.LabelOverlapMeasuresImageFilter()
    peer.Execute(*(sitk.GetImageFromArray(it.array.astype(np.uint8)) for it in (result, reference)))
    scores = compare_masks(reordered(result), reference)
    assert scores["dice"] == pytest.approx(peer.GetDiceCoefficient())
    assert scores["sensitivity"] == pytest.approx(1 - peer.GetFalseNegativeError())
    assert scores["differing_voxels"] == np.count_nonzero(result.array != reference.array)


def test_concentric_balls_on_different_grids():
    scores = compare_masks(ball(15, spacing=0.8), ball(12, spacing=0.5))
    for name in ("mean_distance_mm", "rms_distance_mm", "distance_95_mm"):
        assert scores[name] == pytest.approx(3, abs=0.35)
    assert scores["volume_error_percent"] == pytest.approx(100 * (1.25**3 - 1), abs=2)
    assert scores["reference_ml"] == pytest.approx(4 / 3 * np.pi * 1.2**3, rel=0.01)


def test_an_empty_result_scores_zero():
    reference = ball(5)
    scores = compare_masks(Volume(np.zeros_like(reference.array), reference.grid), reference)
    assert (scores["dice"], scores["volume_error_percent"]) == (0, -100)


def rows_of(recipe, dice):
    shared = {"recipe": recipe, "train_size": "all", "status": "ok"}
    return [
        {**shared, "subject": n // 2, "dice": it, "volume_error_ml": n} for n, it in enumerate(dice)
    ]


def test_the_reproducibility_coefficient():
    (line,) = summarise(rows_of("a", [0.9, 0.8, 0.7]))
    assert (line["reproducibility_ml"], line["dice_worst"]) == (pytest.approx(1.96), 0.7)


def test_a_subject_counts_once_in_the_paired_test():
    first, second = np.random.default_rng(0).normal(0.9, 0.02, (2, 12))
    (test,) = paired_tests(rows_of("a", first) + rows_of("b", second), ["dice"])
    expected = stats.ttest_rel(first.reshape(6, 2).mean(axis=1), second.reshape(6, 2).mean(axis=1))
    assert (test["subjects"], test["p_paired_t"]) == (6, pytest.approx(expected.pvalue))

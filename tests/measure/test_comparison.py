import numpy as np
import pytest
import SimpleITK as sitk
import surface_distance
from medpy import metric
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


def uneven_pair():
    """A ball, and a smaller one with a spur: the two directions' distances differ."""
    spacing = (0.8, 0.9, 1.5)
    x, y, z = (
        it * step for it, step in zip(np.ogrid[-25:40, -22:23, -14:15], spacing, strict=True)
    )
    result = (x**2 + y**2 + z**2 < 13**2) | ((y**2 + z**2 < 9) & (x > 0) & (x < 27))
    reference = (x - 1) ** 2 + y**2 + z**2 < 14**2
    scores = compare_masks(*(Volume.from_array(it, spacing=spacing) for it in (result, reference)))
    return result, reference, spacing, scores


def test_pooled_distances_are_medpys():
    *pair, scores = uneven_pair()
    assert scores["distance_95_mm"] == pytest.approx(metric.hd95(*pair))
    assert scores["mean_distance_mm"] == pytest.approx(metric.assd(*pair))


def test_the_larger_direction_and_surface_dice_are_monais():
    """As MONAI 1.6's compute_hausdorff_distance and compute_surface_dice gave them."""
    scores = uneven_pair()[-1]
    names = ("distance_95_larger_mm", "surface_dice_1mm", "surface_dice_2mm")
    assert [scores[name] for name in names] == pytest.approx([6.4, 0.53684, 0.94912], abs=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_deepminds_weighting_by_area_differs_by_less_than_a_voxel():
    *pair, scores = uneven_pair()
    theirs = surface_distance.compute_surface_distances(*pair)
    larger = surface_distance.compute_robust_hausdorff(theirs, 95)
    assert scores["distance_95_larger_mm"] == pytest.approx(larger, abs=0.8)
    overlap = surface_distance.compute_surface_dice_at_tolerance(theirs, 2)
    assert scores["surface_dice_2mm"] == pytest.approx(overlap, abs=0.03)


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

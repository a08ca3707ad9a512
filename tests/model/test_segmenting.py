from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import asmfw
from asmfw import InputError, Volume
from asmfw.model.fitting import crop_round
from tests.solids import reordered


@pytest.fixture(scope="module")
def unseen(kidneys):
    return kidneys[7]


@pytest.fixture(scope="module")
def result(classic_model, unseen):
    return classic_model.segment_case(unseen)


def test_an_unseen_kidney_is_found(result, unseen):
    assert result.status == "ok"
    assert result.mask.grid is unseen.image.grid
    assert asmfw.dice(result.mask, unseen.read_label()) > 0.92
    assert result.measures["volume_ml"] == pytest.approx(
        result.mask.array.sum() * 2.5 * 2.5 * 3 / 1000
    )


@pytest.mark.parametrize(("axes", "flips"), [((2, 0, 1), (0,)), ((0, 1, 2), (1, 2))])
def test_voxel_order_does_not_matter(classic_model, unseen, result, axes, flips):
    other = classic_model.segment(reordered(unseen.image, axes, flips), seed=unseen.seed)
    assert other.shape.points == pytest.approx(result.shape.points, abs=0.05)


def test_an_oblique_scan_of_the_same_anatomy(classic_model, unseen, result):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec([0.4, 0.2, 0.5]).as_matrix()
    oblique = unseen.image.resampled(
        asmfw.Grid.around(np.zeros((1, 3)), 2, margin=85).transformed(turn)
    )
    assert asmfw.dice(classic_model.segment(oblique, seed=unseen.seed).mask, result.mask) > 0.95


def test_a_mirrored_scan_gives_the_mirrored_result(classic_model, unseen, result):
    seed = np.multiply(unseen.seed, (-1, 1, 1))
    other = classic_model.segment(unseen.image.mirrored(), seed=seed, mirror=True)
    assert np.array_equal(other.mask.array, result.mask.array)
    assert other.shape.points == pytest.approx(result.shape.points * (-1, 1, 1), abs=1e-3)
    assert other.shape.volume > 0


def test_mirrored_training_rows_give_the_same_model(kidneys, classic_recipe, classic_model):
    def left(case):
        seed = np.multiply(case.seed, (-1, 1, 1))
        return replace(
            case, image=case.image.mirrored(), label=case.label.mirrored(), seed=seed, mirror=True
        )

    model = asmfw.train([*kidneys[:3], *map(left, kidneys[3:6])], classic_recipe)
    assert model.shape_model.mean.points == pytest.approx(classic_model.shape_model.mean.points)


def test_a_label_on_another_grid_is_used_in_physical_space(kidneys, classic_recipe, classic_model):
    fine = asmfw.Grid.around(kidneys[0].label.grid.corners, 1.7)
    cohort = [replace(case, label=case.read_label().mask_on(fine)) for case in kidneys[:6]]
    mean = asmfw.train(cohort, classic_recipe).shape_model.mean
    assert mean.volume == pytest.approx(classic_model.shape_model.mean.volume, rel=0.03)


def test_nan_voxels_do_not_spread(classic_model, unseen, result):
    voxels = unseen.image.array.astype(float)
    voxels[::9, ::9, ::9] = np.nan
    other = classic_model.segment(Volume(voxels, unseen.image.grid), seed=unseen.seed)
    assert asmfw.dice(other.mask, result.mask) > 0.97
    # Reading has already cleaned that scan, so the crop is tried by itself.
    assert np.isfinite(
        crop_round(Volume(voxels, unseen.image.grid), other.shape.points).array
    ).all()


def test_the_label_is_never_opened(classic_model, unseen, result):
    other = classic_model.segment_case(replace(unseen, label="missing.nii"))
    assert np.array_equal(other.shape.points, result.shape.points)


def test_a_seed_outside_says_whether_it_may_be_ras(classic_model, unseen):
    shift = np.eye(4)
    shift[:2, 3] = 200
    scan = unseen.image.transformed(shift)
    with pytest.raises(InputError, match="x and y negated"):
        classic_model.segment(scan, seed=(-200, -200, 0))
    with pytest.raises(InputError, match="not voxel indices"):
        classic_model.segment(scan, seed=(20, 20, 20))


def test_a_missing_seed_is_asked_for(classic_model, unseen):
    with pytest.raises(InputError, match="needs a seed"):
        classic_model.segment(unseen.image)


def test_a_model_of_labels_alone_cannot_segment(kidneys, classic_recipe):
    model = asmfw.train([replace(case, image=None) for case in kidneys[:3]], classic_recipe)
    with pytest.raises(InputError, match="knows only shapes"):
        model.segment_case(kidneys[7])


def test_a_scan_that_cuts_the_structure_is_flagged(classic_model, unseen):
    cut = classic_model.segment(unseen.image.crop(np.s_[:, :, :38]), seed=unseen.seed)
    assert (cut.status, "cut by the edge" in cut.message) == ("review", True)


def test_another_modality_is_flagged(classic_model, unseen):
    inverted = Volume(-unseen.image.array, unseen.image.grid)
    assert classic_model.segment(inverted, seed=unseen.seed).status == "review"


def test_another_grey_scale_is_right_or_flagged(
    kidneys, classic_recipe, classic_model, unseen, result
):
    scaled = Volume(unseen.image.array * 40.0 + 9000, unseen.image.grid)
    invariant = classic_model.segment(scaled, seed=unseen.seed)
    assert invariant.status == "ok"
    assert asmfw.dice(invariant.mask, result.mask) > 0.995
    raw = asmfw.train(kidneys[:6], classic_recipe, settings={"appearance": "qda"})
    assert raw.segment_case(unseen).status == "ok"
    assert "grey values" in raw.segment(scaled, seed=unseen.seed).message

"""The recipe organ, trained briefly: accuracy, no click, trust and corrections."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest

import asmfw
from asmfw import Volume
from asmfw_plugins.appearance.mahalanobis import Mahalanobis
from asmfw_plugins.shape.pca import PCA
from tests.cli.running import manifest, results, run
from tests.solids import reordered, voxel_centres

BRIEF = {
    "appearance.examples": 24,
    "appearance.samples": 60_000,
    "appearance.epochs": 4,
    "correspondence.landmarks": 500,
    "calibration_fits": 40,
    "initializers.1.batches": 800,
}


@pytest.fixture(scope="module")
def model(kidneys):
    return asmfw.train(kidneys[:6], "organ", settings=BRIEF)


@pytest.fixture(scope="module")
def unseen(kidneys):
    return kidneys[7]


def test_it_beats_the_classical_search_and_knows_how_well(model, classic_model, unseen):
    result, label = model.segment_case(unseen), unseen.read_label()
    overlap = asmfw.dice(result.mask, label)
    assert overlap > max(0.96, asmfw.dice(classic_model.segment_case(unseen).mask, label))
    assert result.status == "ok"
    assert result.measures["quality"] == pytest.approx(overlap, abs=0.01)
    misses = asmfw.isosurface(asmfw.smooth_field(label)).distance_to(result.shape.points)
    assert 0.4 < result.uncertainty.mean() / misses.mean() < 2.5


def test_the_predicted_dice_falls_with_the_true_one(model, unseen):
    noise, pairs = np.random.default_rng(0).normal(size=unseen.image.grid.shape), []
    for level in (0, 150, 300):
        scan = Volume(unseen.image.array + level * noise, unseen.image.grid)
        result = model.segment(scan, seed=unseen.seed)
        pairs.append((result.measures["quality"], asmfw.dice(result.mask, unseen.read_label())))
    assert (np.diff(pairs, axis=0) < 0).all()
    # Noise beyond any in calibration counts against a fit more than it harms it.
    predicted_fall, true_fall = np.subtract(pairs[0], pairs[1])
    assert 1 / 3 < predicted_fall / true_fall < 3


def test_neither_a_click_nor_the_voxel_order_matters(model, unseen):
    clicked = model.segment_case(unseen).mask
    assert asmfw.dice(model.segment(reordered(unseen.image)).mask, clicked) > 0.985


def test_a_scan_without_the_structure_has_no_mask(model, unseen):
    voxels = unseen.image.array.copy()
    gone = unseen.read_label().padded(3).smoothed(3.0).resampled(unseen.image.grid).array > 0.02
    voxels[gone] = np.random.default_rng(0).normal(-90, 25, gone.sum())
    scan = Volume(voxels, unseen.image.grid)
    result = model.segment(scan)
    assert result.status == "absent"
    with pytest.raises(asmfw.InputError, match="no mask"):
        _ = result.mask
    assert model.segment(scan, seed=unseen.seed).status == "review"


def test_a_bright_body_of_the_right_shape_in_the_structures_place_is_flagged(model, unseen):
    voxels = np.where(unseen.label.array, 900, unseen.image.array)
    result = model.segment(Volume(voxels, unseen.image.grid), seed=unseen.seed)
    assert result.status == "review"
    assert "unlike the training cases" in result.message


def test_a_prone_patient_is_segmented_rightly(model, unseen):
    turn = np.diag([-1.0, -1, 1, 1])
    result = model.segment(unseen.image.transformed(turn))
    assert asmfw.dice(result.mask, unseen.read_label().transformed(turn)) > 0.95


def test_a_far_larger_organ_is_segmented_whole_and_its_size_is_said(model, unseen):
    scale = np.diag([2.0, 2, 2, 1])
    result = model.segment(unseen.image.transformed(scale), seed=2 * np.array(unseen.seed))
    assert asmfw.dice(result.mask, unseen.read_label().transformed(scale)) > 0.93
    assert result.status == "review"
    assert " ml, where " in result.message


def test_a_wrong_slice_spacing_is_not_ok(model, unseen):
    assert model.segment(unseen.image.transformed(np.diag([1, 1, 0.5, 1]))).status != "ok"


def test_a_cut_by_padding_is_flagged_with_its_place(model, unseen):
    is_seen = voxel_centres(unseen.image.grid)[..., 2] < unseen.seed[2] + 20
    scan = Volume(np.where(is_seen, unseen.image, -1024), unseen.image.grid)
    result = model.segment(scan, seed=unseen.seed)
    assert "cut by padding" in result.message
    assert "superior side" in result.message


def test_the_accuracy_to_expect_is_near_that_on_a_new_patient(model, unseen):
    (dice,) = model.out_of_fold_dice.values()
    assert len(dice) == 6
    true = asmfw.dice(model.segment_case(unseen), unseen.read_label())
    assert np.median(dice) == pytest.approx(true, abs=0.02)


def leaking(case):
    leak = np.linalg.norm(voxel_centres(case.label.grid) - case.seed - (-25, -15, 35), axis=-1) < 28
    return Volume(case.label.array | leak, case.label.grid)


def test_a_given_mask_is_scored_by_how_right_it_is(model, unseen):
    right, wrong = (model.score(unseen.image, it) for it in (unseen.label, leaking(unseen)))
    assert (right.status, wrong.status) == ("ok", "review")
    np.testing.assert_array_equal(wrong.mask, leaking(unseen))
    true = asmfw.dice(wrong.mask, unseen.read_label())
    assert wrong.measures["quality"] == pytest.approx(true, abs=0.02)
    assert right.shape.volume / 1000 == pytest.approx(right.measures["volume_ml"], rel=0.03)


def test_a_fit_that_starts_from_a_leaking_mask_mends_it(model, unseen):
    result = model.segment(unseen.image, mask=leaking(unseen))
    assert asmfw.dice(result, unseen.read_label()) > 0.96


def test_the_command_scores_each_mask_and_fails_a_bad_row_alone(model, unseen, tmp_path):
    away = np.eye(4) + 500 * np.eye(4, k=3)
    empty = Volume(np.zeros_like(unseen.label.array), unseen.label.grid)
    masks = {"right": unseen.label, "leak": leaking(unseen), "empty": empty}
    masks["elsewhere"] = unseen.label.transformed(away)
    for name, volume in {"scan": unseen.image, **masks}.items():
        asmfw.io.write_volume(volume, tmp_path / f"{name}.nii.gz")
    rows = [{"id": it, "image": "scan.nii.gz", "label": f"{it}.nii.gz"} for it in masks]
    model.save(tmp_path / "m.asm")
    out = tmp_path / "out"
    run("score", tmp_path / "m.asm", manifest(tmp_path / "c.csv", rows), "--mesh", "-o", out)
    found = results(out)
    assert [it["status"] for it in found.values()] == ["ok", "review", "review", "failed"]
    assert "the model finds" in found["empty"]["message"]
    assert "outside its scan" in found["elsewhere"]["message"]
    assert float(found["leak"]["look_z"]) > unseen.seed[2] + 20
    assert (out / "report.html").exists()
    assert any(out.rglob("right.ply"))


def test_the_result_passes_through_a_click_and_its_neighbourhood_follows(model, unseen):
    before = model.segment_case(unseen)
    landmark = before.shape.points[:, 0].argmin()
    outward = before.shape.normals[landmark]
    click = before.shape.points[landmark] + 8 * outward
    after = model.segment(unseen.image, seed=unseen.seed, points=[click])
    assert after.shape.distance_to(click[None]) < 1e-6
    assert after.mask.sample([click - 2.5 * outward, click + 3 * outward]).round().tolist() == [
        1,
        0,
    ]
    moved = before.shape.distance_to(after.shape.points)
    away = np.linalg.norm(after.shape.points - click, axis=1)
    assert moved[away < 9].mean() > 2.5
    assert moved[away > 45].mean() < 0.5


def test_a_drawn_slice_is_kept_exactly(model, unseen):
    grid = unseen.image.grid
    level = round(grid.to_index(unseen.seed)[2])
    drawn = np.zeros(grid.shape, np.uint8)
    drawn[..., level] = (
        np.linalg.norm((voxel_centres(grid) - unseen.seed)[:, :, level, :2], axis=-1) < 21
    )
    result = model.segment(unseen.image, seed=unseen.seed, contours=Volume(drawn, grid))
    assert np.array_equal(result.mask.array[..., level], drawn[..., level])


def test_a_start_comes_from_stages_that_never_saw_its_subject(kidneys, classic_recipe):
    scored = []

    class Tracer(Mahalanobis):
        """Knows each case by its image's origin."""

        capabilities: ClassVar = frozenset({"cascade"})

        def sample(self, example, rng):
            return {**super().sample(example, rng), "case": number(example.scene)}

        def fit(self, samples, rng):
            return {**super().fit(samples, rng), "cases": np.array([it["case"] for it in samples])}

        def score(self, state, scene, shape, reach):
            scored.append((number(scene) // 2, set(state["cases"] // 2)))
            return super().score(state, scene, shape, reach)

    def number(scene):
        return round(scene.image.grid.centre[0] / 1000)

    def placed(n, case):
        shift = np.eye(4)
        shift[0, 3] = 1000 * n
        image, label = case.image.transformed(shift), case.label.transformed(shift)
        return replace(case, image=image, label=label, seed=None, subject=f"patient {n // 2}")

    stages = [
        asmfw.Stage(it.resolution, PCA(), Tracer(), it.optimizer) for it in classic_recipe.stages
    ]
    asmfw.train([placed(*it) for it in enumerate(kidneys)], replace(classic_recipe, stages=stages))
    assert {subject for subject, _ in scored} == {0, 1, 2, 3}
    assert not any(subject in trained_on for subject, trained_on in scored)

"""A model of several structures, from training to its statistics."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import InputError, Model, Volume, io
from asmfw.cli.app import main
from asmfw_datasets.hearts import heart

STRUCTURES = {"=right/ventricle": 7, "wall": 2, "lv": 300}
VALUES = np.array([0, 7, 2, 300], np.uint16)
SMALL = {"segmenter.width": 16, "correspondence.landmarks": 400}


def patient(seed, **options):
    case = heart(seed, pixel=2.5, **options)
    label = Volume(VALUES[case.label.array], case.label.grid)
    covariates = {"visit": "ED", "name": f"Secret {seed}", "group": "ab"[seed % 2]}
    return replace(case, label=label, subject=f"patient_{seed}", covariates=covariates)


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def model():
    cases = [patient(n, has_rv=n > 1) for n in range(6)] + [replace(patient(6), label=None)]
    unlabelled = [replace(patient(7), label="no such file.nii.gz")]
    return asmfw.train(
        cases, structures=STRUCTURES, unlabelled=unlabelled, minutes=0.15, settings=SMALL
    )


@pytest.fixture(scope="module")
def study(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    model.save(folder / "heart.asm")
    asmfw.segment_cohort(model, unseen(), folder / "out", mesh="ply", workers=1)
    return folder


def unseen():
    return [patient(20), patient(21, has_rv=False)]


@pytest.fixture
def out(study, tmp_path):
    return shutil.copytree(study / "out", tmp_path / "out")


def test_the_label_map_has_the_training_values(model):
    case = patient(20)
    result = model.segment(case.image)
    assert np.unique(result.mask).tolist() == [0, 2, 7, 300]
    for name, value in STRUCTURES.items():
        own = result[name]
        assert asmfw.dice(own, io.read_label(case.label, value)) > 0.85
        np.testing.assert_array_equal(own.mask, result.mask.array == value)
        assert own.measures["volume_ml"] == pytest.approx(own.mask.array.sum() * 0.05)
    surface = result["lv"].shape
    assert surface.points.shape == model["lv"].shape_model.mean.points.shape
    assert surface.volume / 1000 == pytest.approx(result["lv"].measures["volume_ml"], rel=0.1)


def test_the_voxel_order_does_not_matter(model):
    scan = patient(20).image
    affine = scan.grid.affine[:, [2, 0, 1, 3]]
    turned = Volume(scan.array.transpose(2, 0, 1), asmfw.Grid(np.roll(scan.grid.shape, 1), affine))
    assert asmfw.dice(model.segment(turned)["wall"], model.segment(scan)["wall"]) > 0.99


def test_a_scan_of_something_else_is_not_ok(model):
    scan = patient(20).image
    noise = Volume(np.random.default_rng(0).normal(100, 30, scan.grid.shape), scan.grid)
    assert model.segment(noise).status != "ok"
    tall = scan.transformed(np.diag([1, 1, 3, 1]))
    assert "ml, where" in model.segment(tall)["lv"].message


def test_each_structure_of_a_given_label_map_is_scored(model):
    case = patient(20)
    voxels = np.select([case.label.array == it for it in (7, 2, 300)], [1, 2, 3])
    voxels[..., ::2] *= voxels[..., ::2] != 3
    result = model.score(case.image, Volume(voxels, case.label.grid), structures="wall=2,lv=3")
    assert result["wall"].measures["quality"] > 0.8 > result["lv"].measures["quality"]
    assert [result[it].status for it in ("=right/ventricle", "lv")] == ["absent", "review"]
    assert np.unique(result.mask).tolist() == [0, 2, 300]


def test_what_it_cannot_follow_is_refused(model):
    scan = patient(20).image
    with pytest.raises(InputError, match="1 channels, and this scan has 2"):
        model.segment([scan, scan])
    with pytest.raises(InputError, match="follows no contours or points"):
        model.segment(scan, points=[scan.grid.centre])
    with pytest.raises(InputError, match=r"model\['"):
        asmfw.stats.compactness(model)


def test_the_file_gives_the_same_masks_and_names_nobody(model, study):
    loaded, scan = Model.load(study / "heart.asm"), patient(20).image
    assert loaded.structures == model.structures
    np.testing.assert_array_equal(loaded.segment(scan).mask, model.segment(scan).mask)
    assert not any(
        it in (study / "heart.asm").read_bytes() for it in (b"Secret", b"heart_0", b"patient_")
    )
    assert [it.id for it in loaded["=right/ventricle"].training] == [
        f"heart_00{n}" for n in (2, 3, 4, 5)
    ]
    assert len(table(study / "heart.asm.cases.csv")) == 6


def test_each_case_and_structure_has_a_row(study):
    rows = table(study / "out/results.csv")
    assert [(it["id"], it["structure"].lstrip("'")) for it in rows] == [
        (case.id, name) for case in unseen() for name in STRUCTURES
    ]
    assert [rows[4][it] for it in ("subject", "visit")] == ["patient_21", "ED"]
    mask = asmfw.read_volume(study / "out/heart_020.nii.gz").array
    assert float(rows[2]["volume_ml"]) == pytest.approx(np.sum(mask == 300) * 0.05)
    assert rows[3]["status"] != "ok"
    assert (study / "out/heart_020.right_ventricle.ply").exists()
    assert [it["label"] for it in table(study / "out/meshes.lv.csv")] == [
        "heart_020.lv.ply",
        "heart_021.lv.ply",
    ]


def test_a_rerun_keeps_results_notes_and_corrections(model, out):
    rows = table(out / "results.csv")
    io.write_table(
        out / "results.csv",
        [
            row | {"note": f"n{n}", "structure": row["structure"].lstrip("'")}
            for n, row in enumerate(rows)
        ],
    )
    mask = asmfw.read_volume(out / "heart_020.nii.gz")
    io.write_volume(
        Volume(np.where(mask.array == 2, 300, mask.array).astype(np.uint16), mask.grid),
        out / "heart_020.nii.gz",
    )
    steps = set()
    asmfw.segment_cohort(model, unseen(), out, mesh="ply", progress=lambda it: steps.add(it.task))
    after = table(out / "results.csv")
    assert "segmenting" not in steps
    assert [it["note"] for it in after] == [f"n{n}" for n in range(6)]
    assert float(after[2]["volume_ml"]) == pytest.approx(
        sum(float(it["volume_ml"]) for it in rows[1:3])
    )
    assert (after[2]["status"], after[1]["volume_ml"]) == ("review", "")
    assert [it["volume_ml"] for it in after[3:]] == [it["volume_ml"] for it in rows[3:]]


def test_a_smaller_or_failing_run_loses_no_row(model, out):
    before = table(out / "results.csv")
    asmfw.segment_cohort(model, [replace(patient(22), image="gone.nii.gz")], out, workers=1)
    after = table(out / "results.csv")
    assert after[:6] == before
    assert [it["status"] for it in after[6:]] == ["failed"] * 3


def test_a_model_of_one_structure_keeps_out_of_the_folder(classic_model, kidneys, out):
    with pytest.raises(InputError, match="other structures"):
        asmfw.segment_cohort(classic_model, kidneys[7:], out)


def test_stores_and_slicer_files_keep_the_structures(model, study, tmp_path):
    expected = asmfw.read_volume(study / "out/heart_020.nii.gz")
    asmfw.segment_cohort(model, unseen()[:1], tmp_path / "a.zarr", workers=1)
    np.testing.assert_array_equal(asmfw.open_mask(tmp_path / "a.zarr", "heart_020"), expected)
    asmfw.segment_cohort(model, unseen()[:1], tmp_path / "b", format="seg.nrrd", workers=1)
    wall = io.read_label(tmp_path / "b/heart_020.seg.nrrd", "wall")
    assert asmfw.dice(wall, io.read_label(expected, 2)) == 1


def test_the_other_commands_take_it(study, tmp_path):
    model = study / "heart.asm"
    io.write_volume(patient(20).image, tmp_path / "scan.nii.gz")
    for arguments in (
        ["segment", model, tmp_path / "scan.nii.gz", "--mesh", "-o", tmp_path / "mask.nii.gz"],
        ["stats", model, "--by", "group", "--permutations", 19, "-o", tmp_path / "stats"],
        ["report", model, "-o", tmp_path / "page.html"],
        ["export", model, "-o", tmp_path / "shape.h5"],
        ["export", model, "--structure", "lv", "-o", tmp_path / "lv"],
    ):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        assert ended.value.code == 0
    for name in (
        "mask.lv.ply",
        "stats/lv/effect.csv",
        "page.lv.html",
        "shape.lv.h5",
        "lv/mean.ply",
    ):
        assert (tmp_path / name).exists()
    assert 'href="./page.right_ventricle.html"' in (tmp_path / "page.html").read_text()


def test_an_update_learns_the_new_and_keeps_the_old(model):
    def darker(seed):
        case = patient(seed)
        voxels = np.where(case.label.array == 7, case.image.array // 8, case.image.array)
        return replace(case, image=Volume(voxels, case.image.grid))

    def score(model, case):
        return asmfw.dice(
            model.segment_case(case)["=right/ventricle"], io.read_label(case.label, 7)
        )

    updated = asmfw.update(model, [darker(n) for n in range(30, 36)])
    assert len(updated["lv"].training) == len(model["lv"].training) + 6
    assert score(updated, darker(20)) > score(model, darker(20)) + 0.1
    assert score(updated, patient(20)) > 0.7
    with pytest.raises(InputError, match="already has heart_003"):
        asmfw.update(model, [patient(3)])
    with pytest.raises(InputError, match="trained with scans"):
        asmfw.update(model, [replace(patient(9), image=None)])
    with pytest.raises(InputError, match="none of these labels"):
        other = patient(9)
        asmfw.update(
            model, [replace(other, label=Volume(np.uint8(other.label.array > 0), other.label.grid))]
        )


def test_evaluation_scores_each_structure_and_never_learns_from_a_tested_subject(tmp_path):
    seen = []

    class Oracle(asmfw.Segmenter):
        name, capabilities = "oracle", frozenset({"semi-supervised"})

        def fit(self, training):
            seen.append([it.id for it in training.unlabelled])
            return {"none": np.zeros(1)}

        def apply(self, state, channels):
            classes = np.uint8(np.select([channels[0].array == it for it in VALUES], range(4)))
            return asmfw.Prediction(Volume(classes, channels[0].grid), [[], [], []])

    def plain(seed, **options):
        return replace(case := patient(seed, **options), image=case.label)

    recipe = replace(asmfw.load_recipe("anatomy", SMALL), segmenter=Oracle())
    tested = [plain(20), plain(21, has_rv=False), replace(plain(22), labelled="lv")]
    unlabelled = [replace(plain(23), subject="patient_20"), plain(24)]
    scores = asmfw.evaluate(
        [plain(0)], recipe, structures=STRUCTURES, test=tested, unlabelled=unlabelled, pictures=True
    )
    assert seen == [["heart_024"]]
    np.testing.assert_array_equal([it["dice"] for it in scores.cases], [1, 1, 1, np.nan, 1, 1, 1])
    assert [(it["structure"], it["cases"], it["dice"], it["flagged"]) for it in scores.summary] == [
        ("=right/ventricle", 2, 1, 0),
        ("wall", 2, 1, 0),
        ("lv", 3, 1, 0),
        ("all", 3, 1, 0),
    ]
    both = {**STRUCTURES, "left": "2+300"}
    whole = asmfw.evaluate([plain(0)], recipe, structures=both, test=tested[:1]).cases[-1]
    assert (whole["structure"], whole["dice"]) == ("left", 1)
    scores.save(tmp_path)
    assert len(table(tmp_path / "results.csv")) == 7

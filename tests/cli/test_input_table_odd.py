"""Odd but honest cohorts, tubes, and real files as they were published."""

import csv
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import asmfw
from asmfw_datasets.tubes import straight_tube
from tests.cli.odd_files import Saver, saved
from tests.cli.running import (
    SMALL,
    manifest,
    refusal,
    results,
    seed_columns,
    seed_option,
    succeed,
)


def train(folder, rows, *options):
    succeed("train", manifest(folder / "train.csv", rows), *options, "-o", folder / "model.asm")
    return folder / "model.asm"


@pytest.mark.parametrize("command", ["train", "update"])
@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("ras_seed", "x and y negated"),
        ("constant_image", "one grey value"),
        ("one_voxel_label", "too small"),
        ("one_slice", "too small"),
    ],
)
def test_a_case_that_would_spoil_a_model_is_refused(
    command, way, cause, model_file, good_rows, kidneys, tmp_path
):
    cohort = manifest(tmp_path / "c.csv", [good_rows[0], saved(kidneys[7], tmp_path, way)])
    arguments = [cohort, *SMALL] if command == "train" else [model_file, cohort]
    message = refusal(command, *arguments, "-o", tmp_path / "m.asm")
    assert f"case {way}: " in message
    assert cause in message


@pytest.mark.parametrize("way", ["constant_image", "one_slice"])
def test_a_scan_without_a_whole_organ_is_flagged(way, model_file, kidneys, tmp_path):
    row = saved(kidneys[7], tmp_path, way)
    printed = succeed(
        "segment", model_file, row["image"], *seed_option(row), "-o", tmp_path / "m.nii"
    )
    assert "review: " in printed


@pytest.mark.parametrize(("chosen", "modes"), [([0, 1], 1), ([0, 0, 0], 0)])
def test_two_cases_or_identical_ones_make_a_model(chosen, modes, good_rows, kidneys, tmp_path):
    rows = [good_rows[index] | {"id": f"copy {n}"} for n, index in enumerate(chosen)]
    model, mask = train(tmp_path, rows, *SMALL), tmp_path / "mask.nrrd"
    assert len(asmfw.Model.load(model).shape_model.variances) == modes
    succeed("segment", model, rows[0]["image"], *seed_option(rows[0]), "-o", mask)
    assert asmfw.dice(asmfw.read_volume(mask), kidneys[0].read_label()) > 0.9


def test_spacings_and_types_may_differ_in_a_cohort(kidneys, tmp_path):
    ways = ["clean", "thick_slices", "nan_voxels", "oblique", "tilted_dicom", "stated_metres"]
    rows = [saved(case, tmp_path, way) for case, way in zip(kidneys, ways, strict=False)]
    cohort = manifest(tmp_path / "mixed.csv", rows)
    succeed("evaluate", cohort, *SMALL, "--folds", 2, "-o", tmp_path / "out")
    assert min(float(results(tmp_path / "out")[way]["dice"]) for way in ways) > 0.85


def test_two_parts_make_one_shape(kidneys, tmp_path):
    rows = [saved(case, tmp_path, "two_components", case.id) for case in kidneys[:2]]
    shape = asmfw.Model.load(train(tmp_path, rows, *SMALL, "--set", "parts=2")).training[0].shape
    both = asmfw.Case("", label=rows[0]["label"]).read_label()
    assert asmfw.dice(shape.mask(both.grid), both) > 0.9


def drawn_alone(folder, name, voxels):
    asmfw.write_volume(asmfw.Volume.from_array(voxels, spacing=(1, 1, 1)), folder / f"{name}.nrrd")
    return {"id": name, "label": f"{name}.nrrd"}


def test_registration_keeps_a_rings_hole_and_mdl_refuses_it(tmp_path):
    x, y, z = np.ogrid[-24:25, -24:25, -8:9]
    rows = [drawn_alone(tmp_path, f"r{r}", np.hypot(np.hypot(x, y) - r, z) < 6) for r in (15, 17)]
    shape = asmfw.Model.load(train(tmp_path, rows, *SMALL)).training[0].shape
    assert len(shape.topology.faces) == 2 * len(shape.points)  # Euler's formula, with one hole.
    mdl = ["--recipe", "spiegel-mdl", "-o", tmp_path / "mdl.asm"]
    assert "case r15: " in refusal("train", tmp_path / "train.csv", *mdl)


def test_a_thin_part_survives(tmp_path):
    x, y, z = np.ogrid[-12:25, -12:13, -12:13]
    fin = (x > 0) & (x < 22) & (abs(y) < 6) & (z == 0)
    rows = [drawn_alone(tmp_path, f"r{r}", (x**2 + y**2 + z**2 < r**2) | fin) for r in (9, 10)]
    for case in asmfw.Model.load(train(tmp_path, rows, "--recipe", "spiegel-cssd")).training:
        assert case.shape.points[:, 0].max() == pytest.approx(12 + 21.5, abs=2)


def test_the_same_input_gives_the_same_file(good_rows, tmp_path):
    first = train(tmp_path, good_rows, *SMALL).read_bytes()
    assert train(tmp_path, good_rows, *SMALL).read_bytes() == first


def saved_tube(folder, way, name, **options):
    case = straight_tube(tilt=10, **options)
    ends = Saver(replace(case, label=case.contours), folder, f"{name}-ends")
    return saved(case, folder, way, name) | {"contours": getattr(ends, way)()["label"]}


def test_a_tube_is_the_same_on_any_axes(tmp_path):
    ways = ["clean", "slices_first", "left_handed", "far_origin", "mirrored", "one_frame"]
    training = [
        saved_tube(tmp_path, way, f"train {n}", seed=n, radius=7 + 0.5 * n, bulge=n % 3)
        for n, way in enumerate(ways[:4])
    ]
    model = train(tmp_path, training, "--recipe", "debruijne-linear")
    cohort = manifest(tmp_path / "test.csv", [saved_tube(tmp_path, w, w, seed=9) for w in ways])
    succeed("segment", model, cohort, "-o", tmp_path / "out")
    diameters = [float(results(tmp_path / "out")[way]["max_diameter_mm"]) for way in ways]
    assert diameters[0] == pytest.approx(16, abs=1)
    assert diameters == pytest.approx([diameters[0]] * len(ways), abs=0.05)


def test_a_real_dicom_series_gives_the_mask_of_its_nifti(data, tmp_path):
    series, scans = data / "formats" / "dicom-series", data / "hippocampus-mr"
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(series)))
    image = reader.Execute()
    sitk.WriteImage(image, tmp_path / "scan.nii")
    with (scans / "train.csv").open() as file:
        listed = list(csv.DictReader(file))[:3]
    rows = [row | {part: scans / row[part] for part in ("image", "label")} for row in listed]
    model = train(tmp_path, rows, *SMALL)
    centre = image.TransformContinuousIndexToPhysicalPoint([n / 2 for n in image.GetSize()])
    seed = seed_option(seed_columns(centre))
    for name, scan in (("first", series), ("second", tmp_path / "scan.nii")):
        succeed("segment", model, scan, *seed, "-o", tmp_path / f"{name}.nii")
    first, second = (nibabel.load(tmp_path / f"{name}.nii") for name in ("first", "second"))
    assert np.allclose(first.affine, second.affine, atol=1e-4)
    assert first.get_fdata().any()
    assert np.array_equal(first.get_fdata(), second.get_fdata())


@pytest.fixture
def kits(data):
    """Three rows, of the smallest files. Each file has both kidneys under one value."""
    with (data / "kidney-labels" / "healthy.csv").open() as file:
        rows = [
            row | {"label": data / "kidney-labels" / row["label"]} for row in csv.DictReader(file)
        ]
    return sorted(rows, key=lambda row: row["label"].stat().st_size)[:3]


def test_kits_maps_train_as_they_are(kits, tmp_path):
    model = train(tmp_path, kits[:2], *SMALL)
    store, updated = tmp_path / "more.zarr", tmp_path / "updated.asm"
    succeed("ingest", manifest(tmp_path / "more.csv", kits[2:]), "-o", store)
    assert "shapes only" in succeed("update", model, store, "-o", updated)
    for row, case in zip(kits, asmfw.Model.load(updated).training, strict=True):
        centre = case.shape.points.mean(axis=0)
        assert centre == pytest.approx([float(row[f"seed_{axis}"]) for axis in "xyz"], abs=8)


@pytest.mark.parametrize(
    ("seed", "cause"), [(("", "", ""), "--set parts=2"), ((-150, -350, -100), "RAS")]
)
def test_kits_maps_need_a_true_seed(seed, cause, kits, tmp_path):
    odd = kits[0] | dict(zip(("seed_x", "seed_y", "seed_z"), seed, strict=True))
    cohort = manifest(tmp_path / "kits.csv", [odd, kits[1]])
    assert cause in refusal("train", cohort, *SMALL, "-o", tmp_path / "m.asm")

"""`segment` writing SEG, RTSTRUCT and Slicer files, and reading them as labels."""

import numpy as np
import pydicom
import pytest

import asmfw
from asmfw import io
from tests.cli.odd_files import saved
from tests.cli.running import (
    contents,
    manifest,
    refusal,
    results,
    run,
    seed_option,
    succeed,
)

FORMATS = {"seg": ".seg.dcm", "rtstruct": ".rtstruct.dcm", "seg.nrrd": ".seg.nrrd"}


@pytest.fixture(scope="module")
def rows(kidneys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dicom")
    return [saved(case, folder, "chosen_series", f"k{n}") for n, case in enumerate(kidneys[6:])]


@pytest.mark.parametrize("format", FORMATS)
def test_a_cohorts_masks_are_the_results_and_a_correction_is_kept(
    format, rows, model_file, tmp_path
):
    cohort, out = manifest(tmp_path / "c.csv", rows), tmp_path / "out"
    line = ["segment", model_file, cohort, "--format", format, "-o", out]
    succeed(*line)
    path, scan = out / f"k0{FORMATS[format]}", {"scan": rows[0]["image"], "series": "1.2.3.1"}
    mask = io.read_label(path, "kidney", **scan)
    case = asmfw.Cohort.open(cohort)[0]
    assert asmfw.dice(mask, asmfw.Model.load(model_file).segment_case(case)) == 1

    corrected = mask.crop(np.s_[3:, :, :])
    io.write_segments([io.Segment("kidney", corrected)], path, **scan)
    written = path.read_bytes()
    succeed(*line)
    assert path.read_bytes() == written
    millilitres = corrected.array.sum() * corrected.grid.voxel_volume / 1000
    assert float(results(out)["k0"]["volume_ml"]) == pytest.approx(millilitres)

    labelled = [row | {"label": out / f"{row['id']}{FORMATS[format]}"} for row in rows]
    store = tmp_path / "a.zarr"
    succeed("ingest", manifest(tmp_path / "l.csv", labelled), "--value", "kidney", "-o", store)
    assert asmfw.dice(asmfw.Cohort.open(store)[0].read_label(), corrected) == 1


@pytest.mark.parametrize(
    ("name", "options", "modality"),
    [
        ("a.dcm", [], "SEG"),
        ("rtstruct.dcm", [], "RTSTRUCT"),
        ("a.dcm", ["--format", "rtstruct"], "RTSTRUCT"),
    ],
)
def test_one_scans_format_follows_its_suffix(name, options, modality, rows, model_file, tmp_path):
    line = ["segment", model_file, rows[0]["image"], "--series", "1.2.3.1", *seed_option(rows[0])]
    for _ in range(2):
        succeed(*line, *options, "-o", tmp_path / name)
    assert pydicom.dcmread(tmp_path / name).Modality == modality


def test_a_format_that_cannot_be_written_is_refused(rows, good_rows, model_file, tmp_path):
    one = ["segment", model_file, good_rows[0]["image"], *seed_option(good_rows[0])]
    assert "not DICOM" in refusal(*one, "-o", tmp_path / "a.dcm")
    assert "must end in .seg.dcm" in refusal(*one, "--format", "seg", "-o", tmp_path / "a.nii")
    assert not contents(tmp_path)
    many = ["segment", model_file, manifest(tmp_path / "c.csv", [good_rows[0], rows[0]])]
    assert "name a folder" in refusal(*many, "--format", "seg", "-o", tmp_path / "a.zarr")
    assert run(*many, "--format", "seg", "-o", tmp_path / "out").code == 1
    assert [path.name for path in tmp_path.glob("out/*.dcm")] == ["k0.seg.dcm"]

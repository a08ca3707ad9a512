"""However one kidney is saved, every command finds the same anatomy."""

import nibabel
import numpy as np
import pytest

import asmfw
from tests.cli.odd_files import saved
from tests.cli.running import SMALL, manifest, results, seed_option, succeed

SAME_VOXELS = [
    "slices_first",
    "left_handed",
    "far_origin",
    "rounded_headers",
    "label_on_another_grid",
    "float_label",
    "one_frame",
    "nan_voxels",
    "stated_metres",
    "mirrored",
    "two_components_and_a_seed",
    "compressed_dicom",
    "chosen_series",
]
CLEANED = {"island": "stray islands", "cavity": "filled cavities", "handle": "closed small handles"}
WAYS = [*SAME_VOXELS, *CLEANED, "oblique", "thick_slices", "tilted_dicom", "touching_the_border"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("odd")


@pytest.fixture(scope="module")
def rows(kidneys, folder):
    return {way: saved(kidneys[7], folder, way) for way in ["clean", *WAYS]}


@pytest.fixture(scope="module")
def cohort(rows, folder):
    return manifest(folder / "cohort.csv", list(rows.values()))


@pytest.fixture(scope="module")
def segmented(model_file, cohort, folder):
    succeed("segment", model_file, cohort, "--mesh", "-o", folder / "masks")
    return folder / "masks"


@pytest.fixture(scope="module")
def segmented_from_a_store(model_file, cohort, folder):
    succeed("ingest", cohort, "-o", folder / "store.zarr")
    succeed("segment", model_file, folder / "store.zarr", "-o", folder / "stored")
    return folder / "stored"


@pytest.fixture(scope="module")
def scores(good_rows, cohort, folder):
    training = manifest(folder / "training.csv", good_rows)
    succeed("evaluate", training, "--test", cohort, *SMALL, "-o", folder / "scores")
    return results(folder / "scores")


@pytest.fixture(scope="module", params=["train", "update"])
def learnt(request, model_file, cohort, folder):
    """What was printed, and each case's landmarks."""
    path = folder / f"{request.param}.asm"
    arguments = [cohort, *SMALL] if request.param == "train" else [model_file, cohort]
    printed = succeed(request.param, *arguments, "-o", path)
    return printed, {case.id: case.shape for case in asmfw.Model.load(path).training}


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def enclosed_ml(vertices, faces):
    """Negative if the faces look inward. No face may be without area."""
    a, b, c = (vertices - vertices.mean(axis=0))[faces].transpose(1, 0, 2)
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).min() > 1e-3
    return np.sum(a * np.cross(b, c)) / 6000


@pytest.mark.parametrize("way", WAYS)
def test_a_cohort_is_segmented_alike(way, segmented):
    found = {name: float(row["volume_ml"]) for name, row in results(segmented).items()}
    assert found[way] == pytest.approx(found["clean"], rel=0.01 if way in SAME_VOXELS else 0.06)
    surface = asmfw.io.read_mesh(segmented / f"{way}.ply")
    assert enclosed_ml(*surface) == pytest.approx(found[way], rel=0.03)


@pytest.mark.parametrize("way", WAYS)
def test_one_scan_and_a_store_give_the_cohorts_mask_on_the_scans_grid(
    way, rows, model_file, segmented, segmented_from_a_store, tmp_path
):
    row, name = rows[way], f"{way}.nii.gz"
    options = [*seed_option(row), *["--mirror"] * ("mirror" in row)]
    options += ["--series", row["series"]] if "series" in row else []
    succeed("segment", model_file, row["image"], *options, "-o", tmp_path / name)
    for place in (tmp_path, segmented, segmented_from_a_store):
        assert np.array_equal(voxels(place / name), voxels(segmented / name))
        if row["image"].is_file():
            mask, scan = nibabel.load(place / name), nibabel.load(row["image"])
            assert mask.shape == scan.shape[:3]
            assert np.array_equal(mask.affine, scan.affine)
            assert mask.header.get_xyzt_units() == scan.header.get_xyzt_units()


@pytest.mark.parametrize("way", WAYS)
def test_evaluate_scores_alike(way, scores):
    clean = float(scores["clean"]["dice"])
    assert clean > 0.9
    allowed = 0.005 if way in SAME_VOXELS else 0.04
    assert float(scores[way]["dice"]) == pytest.approx(clean, abs=allowed)


@pytest.mark.parametrize("way", CLEANED)
def test_scores_use_the_label_as_given(way, scores):
    assert float(scores[way]["dice"]) < float(scores["clean"]["dice"])


@pytest.mark.parametrize("way", WAYS)
def test_learning_gives_the_same_outward_surface_and_says_what_it_cleaned(way, learnt):
    printed, shapes = learnt
    clean, odd = (
        enclosed_ml(shapes[it].points, shapes[it].topology.faces) for it in ("clean", way)
    )
    assert clean > 0
    assert odd == pytest.approx(clean, rel=0.03)
    if way in CLEANED:
        (line,) = (line for line in printed.splitlines() if line.startswith(f"{way}: "))
        assert CLEANED[way] in line

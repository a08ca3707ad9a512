"""Files that commit c9a7c69 wrote. Every later release opens them whole and gives their masks."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import asmfw
from tests.released.make import RECIPES, prompts

FOLDER = Path(__file__).parent / "format-1"
EXPECTED = np.load(FOLDER / "expected.npz")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(FOLDER / "study.zarr.zip", folder)
    return folder / "study.zarr"


def assert_same_mask(found, expected):
    # Another CPU rounds otherwise, which may turn a voxel that lies on the boundary.
    assert np.count_nonzero(np.asarray(found) != expected) <= 0.002 * expected.sum()


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_model_gives_the_masks_that_it_gave(recipe, store, tmp_path):
    released = asmfw.Model.load(FOLDER / f"{recipe}.asm")
    released.save(tmp_path / "saved-again.asm")
    cases = [it for it in asmfw.Cohort.open(store) if f"{recipe}/{it.id}/plain/mask" in EXPECTED]
    assert cases
    for model in (released, asmfw.Model.load(tmp_path / "saved-again.asm")):
        for case in cases:
            for way, asked in prompts(recipe, case).items():
                result, name = model.segment_case(asked), f"{recipe}/{case.id}/{way}"
                assert_same_mask(result.mask.array, EXPECTED[f"{name}/mask"])
                assert result.status == EXPECTED[f"{name}/status"]
                quality = result.measures.get("quality", np.nan)
                assert quality == pytest.approx(EXPECTED[f"{name}/quality"], abs=2e-3, nan_ok=True)


@pytest.mark.parametrize("name", ["organ", "spiegel-mdl", "meshes"])
def test_a_model_keeps_its_cases(name):
    cases = asmfw.Model.load(FOLDER / f"{name}.asm").training
    assert [(it.id, it.subject, it.mirror, it.covariates["age"]) for it in cases] == [
        (f"kidney_{n:03d}", f"subject_{n // 2}", n % 2 == 1, str(40 + 3 * n)) for n in range(6)
    ]


def test_an_imported_model_keeps_its_modes():
    model = asmfw.Model.load(FOLDER / "statismo.asm")
    assert not model.training
    assert model.shape_model.variances == pytest.approx(EXPECTED["statismo/variances"], rel=1e-5)


def test_the_store_holds_its_cases_and_masks(store):
    cases = asmfw.Cohort.open(store)
    assert [(it.id, it.mirror, it.covariates) for it in cases] == [
        ("kidney_006", False, {"age": "58"}),
        ("kidney_007", True, {"age": "61"}),
        ("tube_006", False, {"age": "58"}),
    ]
    for case in cases:
        total = np.asarray(case.read_image().array).sum(dtype=float)
        assert total == pytest.approx(EXPECTED[f"store/{case.id}/sum"], rel=1e-12)
        assert np.array_equal(case.read_label().array, EXPECTED[f"store/{case.id}/label"])
    for case in cases[:2]:
        expected = EXPECTED[f"spiegel-cssd/{case.id}/plain/mask"]
        assert np.array_equal(asmfw.open_mask(store, case.id).array, expected)

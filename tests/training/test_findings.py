"""What training says of its own labels."""

from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import Volume, io
from asmfw.training.folds import subject_numbers
from tests.solids import reordered, voxel_centres


@pytest.fixture
def said(classic_recipe, caplog):
    def said(cases):
        asmfw.train(cases, classic_recipe)
        return [it for it in caplog.messages if it.startswith("Check")]

    return said


def test_right_labels_are_not_named(said, kidneys):
    assert said(kidneys) == []


@pytest.mark.parametrize("fault", ["flipped", "another patient's", "another structure"])
def test_one_wrong_label_is_named(said, kidneys, fault):
    case = kidneys[3]
    voxels = {
        "flipped": case.label.array[::-1, ::-1],
        "another patient's": np.roll(kidneys[4].label.array, 6, axis=1),
        "another structure": np.linalg.norm(voxel_centres(case.label.grid) - 25, axis=-1) < 20,
    }[fault]
    wrong = replace(case, label=Volume(voxels.astype(np.uint8), case.label.grid), seed=None)
    (line,) = said([*kidneys[:3], wrong, *kidneys[4:]])
    assert line.startswith("Check the label of kidney_003: ")


def test_a_scan_that_is_listed_twice_is_named_and_is_one_subject(said, kidneys, tmp_path):
    io.write_volume(reordered(kidneys[1].image), tmp_path / "copy.nii.gz")
    cases = [
        *kidneys[:3],
        replace(kidneys[1], id="copy", subject="", image=tmp_path / "copy.nii.gz"),
    ]
    assert subject_numbers(cases).tolist() == [0, 1, 2, 1]
    assert any("kidney_001, copy: they are the same scan" in it for it in said(cases))

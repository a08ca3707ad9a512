import pickle
from dataclasses import replace

import numpy as np
import pytest

from asmfw import InputError
from asmfw.cohort import Case, Cohort, is_cohort
from tests.io.scans import noise, save, save_dicom

LAYOUTS = {
    "plain": ("images/{}.nii.gz", "labels/{}.seg.nrrd", "images/._{}.nii.gz"),
    "decathlon": ("imagesTr/{}.nii.gz", "labelsTr/{}.nii.gz", "imagesTs/new_{}.nii.gz"),
    "nnU-Net": ("imagesTr/{}_0000.mha", "labelsTr/{}.mha", "imagesTr/{}_0001.mha"),
}


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_pair_images_with_labels(tmp_path, layout):
    ids = ["case_0000", "case_0001"]
    touch(tmp_path, *(pattern.format(name) for pattern in layout for name in ids))
    assert is_cohort(tmp_path)
    assert list(Cohort.open(tmp_path)) == [
        Case(name, tmp_path / layout[0].format(name), tmp_path / layout[1].format(name))
        for name in ids
    ]


def test_loose_files_are_what_the_command_needs(tmp_path):
    touch(tmp_path, "ct_0000.nii", "ct_0001.nii", "notes.txt")
    assert [case.label.name for case in Cohort.open(tmp_path, needs=["label"])] == [
        "ct_0000.nii",
        "ct_0001.nii",
    ]
    assert [case.id for case in Cohort.open(tmp_path, needs=["image"])] == ["ct_0000", "ct_0001"]


def test_unpaired_and_doubled_files_are_reported(tmp_path):
    touch(tmp_path, "images/a.nii", "images/a.mha", "images/b.nii", "labels/a.ply", "labels/c.nii")
    with pytest.raises(
        InputError, match=r"(?s)both case a.*c: it has no image.*b: it has no label"
    ):
        Cohort.open(tmp_path)


def test_a_scan_is_not_a_cohort(tmp_path):
    save_dicom(tmp_path / "disc" / "IMAGES", noise())
    mask = save(tmp_path / "disc" / "IMAGES" / "mask.nii", noise())
    assert not any(map(is_cohort, [tmp_path / "disc", mask.parent, mask, noise()]))
    assert all(map(is_cohort, ["a.CSV", "s3://bucket/a.zarr/", [Case("a")], Cohort([Case("a")])]))


@pytest.mark.parametrize("name", ["../x", "a/b", "a\\b", "..", "", "a\n", "é" * 101])
def test_an_id_must_be_a_safe_file_name(name):
    with pytest.raises(InputError, match="cannot name a file"):
        Cohort([Case(name)])


def test_a_cohort_is_a_sequence_that_can_be_sent_to_a_worker():
    cohort = Cohort(Case(name, "a.nii", value=2, covariates={"age": 3}) for name in "abc")
    assert [case.id for case in cohort.select(np.array([2, 0]))] == ["c", "a"]
    copy = pickle.loads(pickle.dumps(cohort[1:]))
    assert list(copy) == [cohort[1], cohort[2]]
    assert (copy[0].subject, copy[0].value, copy[0].image.is_absolute()) == ("b", "2", True)


def test_keys_follow_all_that_affects_a_result(tmp_path):
    image, label = (save(tmp_path / name, noise()) for name in ("image.nii", "label.nii"))
    other = save(tmp_path / "other.nii", noise() + 1)
    case = Case("a", image, label)
    inputs = {"image": other, "mirror": True, "seed": (1, 2, 3), "contours": other}
    inputs["points"] = [[1, 2, 3]]
    changed = [replace(case, **{name: value}) for name, value in inputs.items()]
    assert len({each.input_key() for each in [case, *changed]}) == 6
    changed += [replace(case, label=other), replace(case, value=2), replace(case, subject="s")]
    assert len({each.key() for each in [case, *changed]}) == 9
    assert replace(case, label=tmp_path / "gone.nii").input_key() == case.input_key()
    assert replace(case, image=label).key() == case.key()


def test_errors_name_the_case(tmp_path):
    case = Case("007", tmp_path / "gone.nii", points=tmp_path / "gone.csv")
    for read in (case.read_image, case.read_label, case.read_prompt, case.key):
        with pytest.raises(InputError, match=r"^case 007: "):
            read()


def test_a_real_label_holds_its_seed_and_its_drawn_ends(data):
    case = Cohort.open(data / "abdomen-ct/aorta.csv")[0]
    label, prompt = case.read_label(), case.read_prompt()
    assert label.array[tuple(np.rint(label.grid.to_index(prompt.seed)).astype(int))]
    heights = label.grid.corners[:, 2]
    assert [contour[0, 2] for contour in prompt.contours] == [heights.min(), heights.max()]

import pickle
from dataclasses import replace

import numpy as np
import pytest

from asmfw import InputError
from asmfw.cohort import Case, Cohort, is_cohort
from tests.io.scans import noise, save, save_dicom, save_enhanced

LAYOUTS = {
    "plain": ("images/{}.nii.gz", "labels/{}.seg.nrrd", "images/._{}.nii.gz"),
    "decathlon": ("imagesTr/{}.nii.gz", "labelsTr/{}.nii.gz", "imagesTs/new_{}.nii.gz"),
    "nnU-Net": ("imagesTr/{}_0000.mha", "labelsTr/{}.mha", "imagesTr/{}_0001.mha"),
}


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_pair_images_with_labels(tmp_path, layout):
    ids = ["case_0000", "case_0001"]
    touch(tmp_path, *(pattern.format(name) for pattern in layout for name in ids))
    assert is_cohort(tmp_path)
    for case, name in zip(Cohort.open(tmp_path), ids, strict=True):
        image, label, other = (tmp_path / pattern.format(name) for pattern in layout)
        assert case == Case(name, image, label, channels=[other] * ("_0001" in layout[2]))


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


def test_no_case_is_left_out_for_its_format_in_silence(tmp_path, caplog):
    names = ["a.nii.gz", "a.json", "b.mgz", "c.hdr", "c.img", "d.mhd", "d.raw", "old.mnc"]
    touch(tmp_path / "images", *names, "notes/read.txt", ".DS_Store")
    save_dicom(tmp_path / "images" / "1.2.840", noise())
    save_enhanced(tmp_path / "images" / "e.dcm", noise())
    assert is_cohort(tmp_path)
    cohort = Cohort.open(tmp_path, needs=["image"])
    assert [case.id for case in cohort] == ["1.2.840", *"abcde"]
    assert [message.rpartition("): ")[2] for message in caplog.messages] == ["notes/, old.mnc"]


def test_images_may_all_be_dicom_folders(tmp_path):
    for name in "ab":
        save_dicom(tmp_path / "images" / name, noise())
    assert is_cohort(tmp_path)
    touch(tmp_path, "labels/a/spleen.nii.gz", "labels/b.nii")
    assert [case.label.name for case in Cohort.open(tmp_path)] == ["a", "b.nii"]


def test_a_further_channel_is_read(tmp_path):
    touch(tmp_path, "imagesTr/a_0000.nii", "imagesTr/a_0001.nii", "labelsTr/a.nii")
    (tmp_path / "imagesTr" / ".list.csv").write_text("id,image,image_2\na,a_0000.nii,a_0001.nii")
    for cohort in (tmp_path, tmp_path / "imagesTr" / ".list.csv"):
        (case,) = Cohort.open(cohort, needs=["image"])
        assert case.channels == (tmp_path / "imagesTr/a_0001.nii",)


def test_totalsegmentators_layout(tmp_path):
    for name in ("s01", "s02"):
        touch(tmp_path / name, "ct.nii.gz", "segmentations/spleen.nii.gz")
    assert is_cohort(tmp_path)
    assert Cohort.open(tmp_path, value="spleen")[1] == Case(
        "s02", tmp_path / "s02/ct.nii.gz", tmp_path / "s02/segmentations", value="spleen"
    )


@pytest.fixture
def bids(tmp_path):
    touch(tmp_path, "dataset_description.json", "sub-03/func/sub-03_task-rest_bold.nii.gz")
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-01\t34\nsub-02\tn/a\n")
    for name in ("sub-01_ses-a", "sub-01_ses-b", "sub-02", "sub-03"):
        place = f"{name.replace('_', '/')}/anat/{name}"
        touch(tmp_path, f"{place}_T1w.nii.gz", f"{place}_T2w.nii.gz", f"{place}_T1w.json")
    return tmp_path


def add_labels(bids, *endings):
    for name in ("sub-01_ses-a", "sub-01_ses-b", "sub-02"):
        place = f"derivatives/drawn/{name.replace('_', '/')}/anat/{name}"
        touch(bids, *(f"{place}_{ending}.nii.gz" for ending in endings))


@pytest.mark.parametrize(("ending", "contrast"), [("dseg", "T1w"), ("T2w_seg-manual", "T2w")])
def test_bids_pairs_each_session_with_its_label(bids, caplog, ending, contrast):
    add_labels(bids, ending, "desc-brain_mask", "space-MNI152_dseg")
    assert is_cohort(bids)
    cohort = Cohort.open(bids)
    assert [(case.id, case.subject, case.covariates["age"]) for case in cohort] == [
        ("sub-01_ses-a", "sub-01", "34"),
        ("sub-01_ses-b", "sub-01", "34"),
        ("sub-02", "sub-02", ""),
    ]
    for case in cohort:
        assert case.image.name == f"{case.id}_{contrast}.nii.gz"
        assert case.label.name == f"{case.id}_{ending}.nii.gz"
    assert f"sub-03_{contrast}.nii.gz" in caplog.text
    assert len(Cohort.open(bids, needs=["image"])) == 4


def test_value_chooses_among_bids_labels(bids):
    add_labels(bids, "label-liver_mask", "label-spleen_mask")
    with pytest.raises(InputError, match="sub-02: it has several labels"):
        Cohort.open(bids)
    case = Cohort.open(bids, value="spleen")[0]
    save(case.image, noise())
    save(case.label, np.ones((3, 3, 3), "uint8"))
    assert "spleen" in case.label.name
    assert case.read_label().array.sum() == 27

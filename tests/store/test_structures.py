"""A store keeps all that a model of several structures learns from."""

import json
from dataclasses import replace

import numpy as np
import pytest
import zarr

from asmfw import IGNORED, Case, Cohort, InputError, Volume, io
from asmfw.cohort.structures import Structure, find_structures
from asmfw.geometry.overlap import values_on
from asmfw.parallel.run import serial_map
from asmfw.store import ingest
from asmfw.training.scans import WholeScan
from tests.io.scans import noise, save_dicom

SHAPE = (20, 18, 9)
DRAWN = np.zeros(SHAPE, np.uint8)
DRAWN[2:12, 3:14, 1:8], DRAWN[5:9, 5:9, 3:6], DRAWN[14:18, 3:9, 4:8] = 1, 2, 3
MASKS = {"wall": np.isin(DRAWN, (1, 2)), "lumen": DRAWN == 2, "node": DRAWN == 3}


def placed(voxels, spacing=(1.1, 1.2, 3)):
    return Volume.from_array(voxels, spacing=spacing, origin=(5, 7, 9))


def saved(path, voxels, **placing):
    path.parent.mkdir(parents=True, exist_ok=True)
    io.write_volume(placed(voxels, **placing), path)
    return path


def stored(cases, store, **options):
    assert {row["status"] for row in ingest(cases, store, workers=1, **options)} == {"ok"}
    return Cohort.open(store)


def format_of(store):
    return zarr.open_group(store, mode="r").attrs["asmfw_store"]


def classes_of(case, structures):
    return values_on(WholeScan(case, structures).classes(), case.read_image().grid).array


def one_file_each(folder):
    for name, mask in MASKS.items():
        saved(folder / "segmentations" / f"{name}.nii.gz", mask)
    return Case("a", saved(folder / "ct.nii.gz", noise(SHAPE)), folder / "segmentations")


@pytest.fixture
def nnunet(tmp_path):
    folder, drawn = tmp_path / "Dataset001", DRAWN.copy()
    drawn[:, 15:] = 4
    saved(folder / "imagesTr/a_0000.nii.gz", noise(SHAPE))
    saved(folder / "imagesTr/a_0001.nii.gz", noise((10, 9, 9)), spacing=(2.2, 2.4, 3))
    saved(folder / "labelsTr/a.nii.gz", drawn)
    labels = {"background": 0, "wall": [1, 2], "lumen": 2, "node": 3, "ignore": 4}
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}))
    return folder


@pytest.mark.parametrize("kind", [".seg.nrrd", ".seg.dcm", ".rtstruct.dcm", "folder"])
def test_named_and_overlapping_structures_stay_apart(tmp_path, kind):
    if kind == "folder":
        case = one_file_each(tmp_path)
    else:
        save_dicom(tmp_path / "ct", noise(SHAPE))
        case = Case("a", tmp_path / "ct", tmp_path / f"a{kind}")
        grid = case.read_image().grid
        segments = [io.Segment(name, Volume(mask, grid)) for name, mask in MASKS.items()]
        io.write_segments(segments, case.label, scan=case.image)
    stored([case], tmp_path / "a.zarr")
    (copy,) = stored(tmp_path / "a.zarr", tmp_path / "b.zarr")
    assert format_of(tmp_path / "a.zarr") == format_of(tmp_path / "b.zarr") == 2
    assert find_structures([copy], "all", serial_map) == find_structures([case], "all", serial_map)
    structures = find_structures([copy], "wall,lumen,node", serial_map)
    np.testing.assert_array_equal(classes_of(copy, structures), DRAWN)
    (wall,) = Cohort.open(tmp_path / "b.zarr", value="Wall")
    assert wall.read_label().array.sum() == 10 * 11 * 7
    with pytest.raises(InputError, match="several layers"):
        io.read_volume(copy.label)


def test_channels_names_and_what_nobody_labelled(nnunet, tmp_path):
    case = replace(Cohort.open(nnunet)[0], labelled="wall+lumen")
    (copy,) = stored([case], tmp_path / "a.zarr")
    structures = find_structures([replace(copy, labelled=None)], "all", serial_map)
    assert structures == find_structures(Cohort.open(nnunet), "all", serial_map)
    assert [it.values for it in structures] == [(2,), (3,), (1, 2)]
    expected = np.array([0, 3, 1, 0], np.uint8)[DRAWN]  # In the order lumen, node, wall.
    expected[:, 15:] = IGNORED
    for it in (case, copy):
        np.testing.assert_array_equal(classes_of(it, structures), expected)
    assert WholeScan(copy, structures).labelled.tolist() == [True, False, True]
    for found, original in zip(copy.read_channels(), case.read_channels(), strict=True):
        np.testing.assert_array_equal(found, original)
        np.testing.assert_array_equal(found.grid.affine, original.grid.affine)
    assert ingest([case], tmp_path / "a.zarr", workers=1)[0]["message"] == "unchanged"
    stored([replace(case, channels=())], tmp_path / "a.zarr")
    assert len(list(tmp_path.glob("a.zarr/volumes/*/"))) == 2


@pytest.mark.parametrize("value", ["node", "3", "lumen+node"])
def test_a_picked_structure_keeps_its_name_and_what_nobody_labelled(nnunet, tmp_path, value):
    (copy,) = stored(nnunet, tmp_path / "a.zarr", value=value)
    expected = np.uint8(np.isin(DRAWN, (2, 3) if "+" in value else 3))
    expected[:, 15:] = IGNORED
    assert copy.value == value
    np.testing.assert_array_equal(classes_of(copy, [Structure("structure")]), expected)


def test_a_bids_label_keeps_the_name_in_its_file_name(tmp_path):
    root = tmp_path / "bids"
    for subject, name in (("sub-1", "liver"), ("sub-2", "spleen")):  # With the same bytes.
        saved(root / subject / f"anat/{subject}_T1w.nii", noise(SHAPE))
        saved(root / f"derivatives/{subject}_label-{name}_mask.nii", MASKS["node"])
    (root / "dataset_description.json").write_text("{}")
    cases = stored(root, tmp_path / "a.zarr")
    assert [io.list_structures(it.label) for it in cases] == [["liver"], ["spleen"]]


def test_a_renamed_structure_is_ingested_again(tmp_path):
    case = one_file_each(tmp_path)
    stored([case], tmp_path / "a.zarr")
    (case.label / "node.nii.gz").rename(case.label / "tumour.nii.gz")
    (copy,) = stored([case], tmp_path / "a.zarr")
    assert io.list_structures(copy.label) == ["lumen", "tumour", "wall"]


def test_a_lost_layer_is_an_error_until_it_is_restored(tmp_path):
    case = one_file_each(tmp_path)
    (copy,) = stored([case], tmp_path / "a.zarr")
    next(tmp_path.glob("a.zarr/volumes/*/layers/2/0/c/0/0/0")).unlink()
    with pytest.raises(InputError, match="layers/2"):
        io.read_label(copy.label, "wall")
    (copy,) = stored([case], tmp_path / "a.zarr")
    assert io.read_label(copy.label, "wall").array.sum() == 10 * 11 * 7


@pytest.mark.parametrize("more", [{"labelled": "1"}, {"channels": [placed(DRAWN)]}])
def test_a_store_has_format_1_until_a_case_needs_more(tmp_path, more):
    case, store = Case("a", placed(noise(SHAPE)), placed(DRAWN)), tmp_path / "a.zarr"
    stored([case], store)
    assert format_of(store) == 1
    stored([replace(case, id="b", **more)], store)
    assert format_of(store) == 2


def test_a_missing_channel_is_reported_as_a_missing_image_is(tmp_path):
    saved(tmp_path / "t1.nii", noise(SHAPE))
    manifest = tmp_path / "cohort.csv"
    manifest.write_text("id,image,image_2\na,t1.nii,gone.nii\nb,lost.nii,t1.nii\nc,t1.nii,t1.nii\n")
    both = r"a: its image_2 \S+gone.nii does not exist.*\n.*b: its image \S+lost.nii does not"
    with pytest.raises(InputError, match=both):
        Cohort.open(manifest, needs="image")
    rows = ingest(manifest, tmp_path / "a.zarr", workers=1)
    assert [row["status"] for row in rows] == ["failed", "failed", "ok"]
    assert "gone.nii" in rows[0]["message"]

    manifest.write_text("id,image,image_2,image_3\na,t1.nii,,t1.nii\n")
    with pytest.raises(InputError, match="line 2: image_2 is empty"):
        Cohort.open(manifest, needs="image")

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asmfw
from asmfw import IGNORED, Case, Cohort, InputError, Structure, Volume, io, serial_map
from asmfw.cohort.structures import find_structures, parse_structures, read_masks, with_own_value
from asmfw.geometry.overlap import painted, values_on
from asmfw.training.scans import ABSENT, CUT, PARTLY_LABELLED, WHOLE, WholeScan


def blocks(*values):
    """Side by side, each 3 x 8 x 9 voxels."""
    voxels = np.zeros((20, 12, 13), np.uint16)
    for n, value in enumerate(values):
        voxels[2 + 3 * n : 5 + 3 * n, 2:10, 2:11] = value
    return Volume.from_array(voxels, spacing=(1, 1, 2), origin=(5, 6, 7))


def found(labels, wanted="all", **fields):
    cases = [Case(f"c{n}", label=it, **fields) for n, it in enumerate(labels)]
    return find_structures(cases, wanted, serial_map)


@pytest.mark.parametrize(
    "wanted", ["rv=1,lv=3", " rv = 1 ; lv=3, ", ["rv=1", "lv=3"], {"rv": 1, "lv": np.uint8(3)}]
)
def test_ways_to_name_them(wanted):
    assert parse_structures(wanted) == {"rv": "1", "lv": "3"}


@pytest.mark.parametrize("wanted", ["", "rv=", "=1", "rv=1,RV=2", "rv=1,lv=1", []])
def test_unclear_lists_are_refused(wanted):
    with pytest.raises(InputError):
        parse_structures(wanted)


def test_all_is_every_value_of_any_label():
    structures = found([blocks(10, 2), blocks(2, 300)], "ALL")
    assert [(it.name, it.values) for it in structures] == [
        ("2", (2,)),
        ("10", (10,)),
        ("300", (300,)),
    ]


def test_a_value_in_no_label_is_refused():
    with pytest.raises(InputError, match=r"no label has lv\. They hold 1, 2"):
        found([blocks(1, 2)], "rv=1,lv=3")


def test_a_row_with_its_own_value_is_refused():
    with pytest.raises(InputError, match="c0 has a `value`"):
        found([blocks(1, 2)], value=1)


def test_a_nested_structure_counts_for_the_one_round_it():
    assert found([blocks(1, 2, 3)], "whole=1+2,core=1,other=3") == (
        Structure("whole", (2, 1), "1+2"),
        Structure("core", (1,), "1"),
        Structure("other", (3,), "3"),
    )


def test_a_structure_made_of_others_has_no_value_of_its_own():
    whole, *parts = structures = found([blocks(1, 2)], "whole=1+2,a=1,b=2")
    assert sorted(whole.values) == [1, 2]
    assert with_own_value(structures) == parts


def test_an_outer_structure_teaches_nothing_where_its_inner_one_is_not_labelled():
    structures = found([blocks(1, 2, 3)], "whole=1+2,core=1,other=3")
    scan = WholeScan(Case("a", label=blocks(2, 2, 3), labelled="whole+other"), structures)
    assert scan.classes().array[::3, 0, 0].tolist() == [IGNORED, IGNORED, 3]


def test_structures_that_cross_are_refused():
    with pytest.raises(InputError, match="overlap"):
        found([blocks(1, 2, 3)], "a=1+2,b=2+3")


def test_an_nnunet_folder_gives_names_channels_and_what_to_ignore(tmp_path):
    names = {"background": 0, "wall": 1, "cavity": 2, "never drawn": 3, "ignore": 4}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": names}))
    for name, volume in (
        ("labelsTr/a", blocks(1, 2, 0, 4)),
        ("imagesTr/a_0000", blocks(5)),
        ("imagesTr/a_0001", blocks(6)),
    ):
        io.write_volume(volume, tmp_path / f"{name}.nii.gz")
    (case,) = cohort = Cohort.open(tmp_path)
    structures = find_structures(cohort, "all", serial_map)
    scan = WholeScan(case, structures)
    assert [(it.name, it.values) for it in structures] == [("wall", (1,)), ("cavity", (2,))]
    assert [it.array.max() for it in scan.channels()] == [5, 6]
    assert scan.classes().array[::3, 0, 0].tolist() == [1, 2, 0, IGNORED]


def test_segments_go_by_name_whatever_their_order(tmp_path):
    masks = {"liver": blocks(1), "spleen": blocks(0, 1, 1)}
    for file, order in (("a", ["liver", "spleen"]), ("b", ["spleen"])):
        segments = [io.Segment(name, masks[name]) for name in order]
        io.write_segments(segments, tmp_path / f"{file}.seg.nrrd")
    liver, spleen = structures = found([tmp_path / "a.seg.nrrd", tmp_path / "b.seg.nrrd"])
    assert (liver.name, spleen.name) == ("liver", "spleen")
    assert liver.values != spleen.values
    scan = WholeScan(Case("b", label=tmp_path / "b.seg.nrrd"), structures)
    assert np.unique(scan.classes().array).tolist() == [2]
    assert scan.presence().tolist() == [ABSENT, WHOLE]


def test_results_serve_as_labels_whatever_the_first_labels_were(tmp_path):
    by_name = [Structure("liver", (6,), "liver"), Structure("spleen", (1,), "spleen")]
    by_value = [Structure("liver", (6,), "6"), Structure("spleen", (1,), "1")]
    segments = [io.Segment("liver", blocks(1)), io.Segment("spleen", blocks(0, 1))]
    io.write_segments(segments, tmp_path / "a.seg.nrrd")
    for label, structures in ((blocks(6, 1), by_name), (tmp_path / "a.seg.nrrd", by_value)):
        classes = WholeScan(Case("a", label=label), structures).classes()
        assert classes.array[::3, 0, 0].tolist() == [1, 2]


def test_a_structure_at_the_scans_edge_is_cut():
    label = blocks(1, 2)
    case = Case("a", label.crop(np.s_[:8, :, :]), label, mirror=True)
    assert WholeScan(case, found([label])).presence().tolist() == [WHOLE, CUT]


def test_one_drawn_slice_says_nothing_of_its_neighbours():
    label = blocks(1, 1)
    label.array[:, :, np.arange(13) != 6] = 0
    classes = values_on(WholeScan(Case("a", label=label), found([label])).classes(), label.grid)
    assert classes.array[4, 5, 4:9].tolist() == [0, IGNORED, 1, IGNORED, 0]


def test_a_manifest_lists_channels_and_what_is_labelled(tmp_path):
    (tmp_path / "m.csv").write_text(
        "id,Image_10,image,image 2,Labeled,label\na,c.nii,a.nii,b.nii,RV + 3,l.nii\n"
    )
    (case,) = Cohort.open(tmp_path / "m.csv", check_files=False)
    assert [it.name for it in case.channels] == ["b.nii", "c.nii"]
    assert not case.covariates
    structures = [
        Structure("rv", (1,), "1"),
        Structure("wall", (2,), "2"),
        Structure("lv", (3,), "3"),
    ]
    assert WholeScan(case, structures).labelled.tolist() == [True, False, True]


@pytest.mark.parametrize("axis", range(3))
def test_skipped_slices_are_unknown_and_drawn_ones_stay(axis):
    whole = np.zeros((21, 21, 21), np.uint8)
    whole[4:17, 4:17, 4:17] = 1
    sparse = whole * (np.indices(whole.shape)[axis] % 4 == 0)
    label = Volume.from_array(sparse, spacing=1)
    scan = WholeScan(Case("a", label=label), [Structure("s", (1,), "1")])
    classes = values_on(scan.classes(), label.grid).array
    known = classes != IGNORED
    np.testing.assert_array_equal(classes[known], whole[known])
    assert np.count_nonzero(classes == 1) == sparse.sum()
    assert scan.presence().tolist() == [PARTLY_LABELLED]
    assert scan.unknown().array.sum() == np.sum(scan.classes().array == IGNORED)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), min_size=1, max_size=4))
def test_painting_gives_each_voxel_the_smallest_mask_that_has_it(spans):
    grid = asmfw.Grid((20, 2, 2), np.eye(4))
    masks = {
        n + 1: np.isin(np.indices(grid.shape)[0], range(a, a + b)) for n, (a, b) in enumerate(spans)
    }
    result = values_on(painted({n: Volume(it, grid).trimmed() for n, it in masks.items()}), grid)
    sizes = np.array([0, *(it.sum() for it in masks.values())])
    smallest = np.min([np.where(it, it.sum(), 999) for it in masks.values()], axis=0) % 999
    np.testing.assert_array_equal(sizes[result.array], smallest)


def test_a_map_without_names_is_read_by_the_values_of_named_and_unnamed_structures():
    structures = [Structure("liver", (1,), "liver"), Structure("2", (2,), "2")]
    masks = read_masks(Case("a", label=blocks(1, 2, 2)), structures)[0]
    assert [it.array.sum() for it in masks] == [216, 432]


@pytest.mark.parametrize("name", ["kidney", "whole"])
def test_a_structure_may_be_named_after_one_of_its_segments(tmp_path, name):
    parts = [io.Segment("kidney", blocks(1)), io.Segment("tumour", blocks(0, 1))]
    io.write_segments(parts, tmp_path / "a.seg.nrrd")
    case = Case("a", label=tmp_path / "a.seg.nrrd")
    assert read_masks(case, [Structure(name, (1,), "kidney+tumour")])[0][0].array.sum() == 432

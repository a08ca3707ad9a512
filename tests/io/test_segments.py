"""SEG, RTSTRUCT and Slicer files. Whatever one library wrote, another reads."""

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from skimage.measure import points_in_poly

from asmfw import InputError, Volume, io
from tests.io.scans import OBLIQUE, ORIGIN, item, noise, save, save_dicom, save_enhanced

SHAPE = (21, 17, 9)
SCANS = {
    "axial": {},
    "oblique": {
        "step": OBLIQUE[:, 2] * -2.5,
        "ImageOrientationPatient": OBLIQUE.T[:2].ravel().round(6).tolist(),
    },
    "tilted": {"ImageOrientationPatient": [1, 0, 0, 0, 0.939693, -0.342020]},
    "rounded": {"each": lambda k: {"ImagePositionPatient": [0, 0, round(0.625 * k, 1)]}},
    "enhanced": None,
}


def saved_scan(folder, kind="axial"):
    if SCANS[kind] is None:
        return save_enhanced(folder / "ct.dcm", noise(SHAPE))
    name = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Phantom"}
    save_dicom(folder / "ct", noise(SHAPE), **SCANS[kind], **name)
    return folder / "ct"


def drawn():
    """A tube that skips two slices, and a block that overlaps it and touches the border."""
    x, y, z = np.indices(SHAPE)
    radius = np.hypot(x - 9, y - 8)
    wall = (radius > 2.5) & (radius < 6) & np.isin(z, [1, 2, 3, 6, 7])
    return {"Wall": wall, "Läsion": (x > 12) & (y < 9) & (z < 3)}


def segments(scan):
    grid = io.read_volume(scan).grid
    masks = (Volume(voxels, grid) for voxels in drawn().values())
    return [io.Segment("Wall", next(masks), (200, 30, 60)), io.Segment("Läsion", next(masks))]


@pytest.mark.parametrize("kind", SCANS)
@pytest.mark.parametrize("suffix", [".seg.dcm", ".rtstruct.dcm", ".seg.nrrd"])
def test_each_structure_comes_back_exactly(tmp_path, capfd, kind, suffix):
    scan, path = saved_scan(tmp_path, kind), tmp_path / f"a{suffix}"
    io.write_segments(segments(scan), path, scan=scan)
    assert io.list_structures(path) == ["Wall", "Läsion"]
    grid = io.read_volume(scan).grid
    for number, (name, voxels) in enumerate(drawn().items(), start=1):
        for value in (name.lower(), number):
            mask = io.read_label(path, value, scan=scan)
            np.testing.assert_array_equal(mask.mask_on(grid).array, voxels)
    alone = io.read_label(path, "Wall")
    expected = drawn()["Wall"].sum() * grid.voxel_volume
    assert alone.array.sum() * alone.grid.voxel_volume == pytest.approx(expected, rel=0.03)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", [".seg.dcm", ".rtstruct.dcm", ".seg.nrrd"])
def test_one_label_map_holds_structures_that_touch_or_are_absent(tmp_path, suffix):
    scan, path = saved_scan(tmp_path), tmp_path / f"a{suffix}"
    grid, voxels = io.read_volume(scan).grid, np.zeros(SHAPE, np.uint8)
    voxels[2:15, 3:14, 2:7], voxels[5:9, 5:9, 3:6], voxels[15:19, 3:9, 4:8] = 6, 2, 9
    values = {"absent": [4], "liver": [6], "vessels": [2, 9]}
    parts = [io.Segment(name, Volume(voxels, grid), value=it) for name, it in values.items()]
    io.write_segments(parts, path, scan=scan)
    for name in ("liver", "vessels"):
        mask = io.read_label(path, name, scan=scan).mask_on(grid)
        np.testing.assert_array_equal(mask, np.isin(voxels, values[name]))
    with pytest.raises(InputError, match="present: 'liver', 'vessels'"):
        io.read_label(path, "absent", scan=scan)
    io.write_segments(parts[:1], path, scan=scan)
    with pytest.raises(InputError):
        io.read_label(path, scan=scan)


def sources_of(scan):
    return sorted(map(pydicom.dcmread, scan.iterdir()), key=lambda it: it.ImagePositionPatient[2])


def test_a_seg_refers_to_its_slices(tmp_path):
    scan, path = saved_scan(tmp_path), tmp_path / "a.dcm"
    io.write_segments(segments(scan), path, scan=scan)
    seg, heights = (
        pydicom.dcmread(path),
        {it.SOPInstanceUID: k for k, it in enumerate(sources_of(scan))},
    )
    assert (seg.Modality, seg.PatientName, seg.StudyInstanceUID) == (
        "SEG",
        "Müller^Phantom",
        "1.2.3",
    )
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3.1"
    colour = seg.SegmentSequence[0].RecommendedDisplayCIELabValue
    assert hd.color.CIELabColor.from_dicom_value(colour).to_rgb() == (200, 30, 60)
    found = np.zeros((2, *SHAPE), bool)
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        source = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        number = frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        found[number - 1, :, :, heights[source]] = pixels.T
    np.testing.assert_array_equal(found, list(drawn().values()))


def test_a_patients_name_is_not_printed(tmp_path, recwarn):
    save_dicom(scan := tmp_path / "ct", noise(SHAPE), PatientName="ANON7")
    io.write_segments(segments(scan), tmp_path / "a.dcm", scan=scan)
    assert pydicom.dcmread(tmp_path / "a.dcm").PatientName == "ANON7"
    assert not [it for it in recwarn if "ANON7" in str(it.message)]


@given(seed=st.integers(0, 99))
def test_contours_enclose_exactly_the_masks_voxels(tmp_path_factory, seed):
    folder = tmp_path_factory.mktemp("rt")
    scan, path = saved_scan(folder), folder / "rtstruct.dcm"
    grid, voxels = io.read_volume(scan).grid, np.zeros(SHAPE, bool)
    voxels[:, :, 3:5] = np.random.default_rng(seed).random((*SHAPE[:2], 2)) < 0.7
    io.write_segments([io.Segment("Specks", Volume(voxels, grid))], path, scan=scan)
    heights = {it.SOPInstanceUID: k for k, it in enumerate(sources_of(scan))}
    # Off the lattice, so that no centre lies on a slit.
    centres = grid.to_world(np.argwhere(np.ones((*SHAPE[:2], 1))) + np.array([0.013, 0.007, 0]))
    found = np.zeros(SHAPE, bool)
    for contour in pydicom.dcmread(path).ROIContourSequence[0].ContourSequence:
        k = heights[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        points = np.reshape(contour.ContourData, (-1, 3))
        assert points[:, 2] == pytest.approx(ORIGIN[2] + 2.5 * k)
        found[:, :, k] |= points_in_poly(centres[:, :2], points[:, :2]).reshape(SHAPE[:2])
    np.testing.assert_array_equal(found, voxels)
    np.testing.assert_array_equal(io.read_label(path, scan=scan).mask_on(grid).array, voxels)


def test_simpleitk_reads_slicers_names_colours_and_layers(tmp_path):
    scan = save(tmp_path / "scan.nrrd", noise(SHAPE))
    io.write_segments(segments(scan), tmp_path / "a.seg.nrrd")
    image = sitk.ReadImage(tmp_path / "a.seg.nrrd")
    assert image.GetMetaData("Segment1_Name") == "Läsion"
    assert image.GetMetaData("Segment0_Color") == "0.784314 0.117647 0.235294"
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image).T != 0, list(drawn().values()))
    np.testing.assert_allclose(image.GetDirection(), OBLIQUE.ravel(), atol=1e-9)


def test_a_name_cannot_add_to_the_header(tmp_path):
    mask = Volume.from_array(noise() > 50, spacing=1)
    io.write_segments([io.Segment("a\ndata file: b\\c", mask)], tmp_path / "a.seg.nrrd")
    assert io.list_structures(tmp_path / "a.seg.nrrd") == ["a data file: b/c"]


def test_dicom_output_needs_a_dicom_scan(tmp_path):
    scan = save(tmp_path / "scan.nii", noise(SHAPE))
    with pytest.raises(InputError, match="not DICOM"):
        io.write_segments(segments(scan), tmp_path / "a.dcm", scan=scan)
    assert list(tmp_path.iterdir()) == [scan]


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [("LABELMAP", uid.RLELossless), ("FRACTIONAL", uid.ExplicitVRLittleEndian)],
)
def test_other_kinds_of_seg(tmp_path, kind, syntax):
    scan, wall = saved_scan(tmp_path), drawn()["Wall"].T
    sources, tissue = sources_of(scan), hd.sr.CodedConcept("85756007", "SCT", "Tissue")
    for source in sources:
        source.update({"FrameOfReferenceUID": "1.2.4", "SliceThickness": 2.5})
        source.update(dict.fromkeys(["PatientBirthDate", "PatientSex", "AccessionNumber"], ""))
        source.update(dict.fromkeys(["StudyID", "StudyDate", "StudyTime"], ""))
    hd.seg.Segmentation(
        *(sources, wall if kind == "LABELMAP" else 0.3 + 0.4 * wall, kind),
        [hd.seg.SegmentDescription(1, "Wall", tissue, tissue, "MANUAL")],
        *(hd.UID(), 1, hd.UID(), 1, "", "test", "1", "1"),
        transfer_syntax_uid=syntax,
    ).save_as(scan / "seg")
    assert io.list_structures(scan) == ["Wall"]
    np.testing.assert_array_equal(
        io.read_label(scan).mask_on(io.read_volume(scan).grid).array, wall.T
    )


def test_a_real_seg_is_the_label_map_that_it_was_made_from(data):
    folder = data / "formats/dicom-seg"
    ours, theirs = (
        io.read_label(folder / "liver.dcm", "liver"),
        io.read_label(folder / "liver_seg.nrrd"),
    )
    np.testing.assert_array_equal(ours.mask_on(theirs.grid).array, theirs.array)
    assert ours.array.sum() == theirs.array.sum()


@pytest.fixture
def rtstruct(tmp_path):
    """Squares of 20 mm with holes of 10 mm, on five planes 3 mm apart; a body; a point."""

    def contour(half, z, kind="CLOSED_PLANAR"):
        corners = [(x * half, y * half, z) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))]
        return item(ContourGeometricType=kind, ContourData=np.ravel(corners).tolist())

    rois = {
        "Wall": [contour(half, 3.0 * k) for k in range(5) for half in (10, 5)],
        "Marker": [contour(0, 1.0, "POINT")],
        "BODY": [contour(90, 3.0 * k) for k in range(5)],
    }
    dataset = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID="1.2.9",
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=7 - n, ROIName=it) for n, it in enumerate(rois)],
        ROIContourSequence=[
            item(ReferencedROINumber=7 - n, ContourSequence=it)
            for n, it in enumerate(rois.values())
        ][::-1],
    )
    dataset.save_as(tmp_path / "RS.dcm", implicit_vr=True, enforce_file_format=True)
    return tmp_path / "RS.dcm"


@pytest.mark.parametrize("spacing", [None, (0.5, 0.5, 3), (0.5, 0.5, 1), (1, 1, 2)])
def test_inner_contours_are_holes_whatever_the_scan(rtstruct, spacing):
    scan = spacing and Volume.from_array(noise(), spacing=spacing, origin=(0.1, 0.1, 0))
    mask = io.read_label(rtstruct, "wall", scan=scan)
    assert mask.array.sum() * mask.grid.voxel_volume == pytest.approx(300 * 15, rel=0.01)
    assert mask.grid.centre == pytest.approx([0, 0, 6], abs=0.5)


def test_a_structure_set_needs_a_name(rtstruct):
    for value in (None, "Marker", 1):
        with pytest.raises(InputError, match="present: 'Wall', 'BODY'"):
            io.read_label(rtstruct, value)


@pytest.mark.parametrize("suffix", [".seg.dcm", ".rtstruct.dcm"])
def test_a_truncated_label_is_never_a_smaller_one(tmp_path, suffix):
    scan, path = saved_scan(tmp_path), tmp_path / f"a{suffix}"
    io.write_segments(segments(scan)[:1], path, scan=scan)
    whole = path.read_bytes()
    for length in range(1, len(whole) - 400, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            io.read_label(path, "Wall", scan=scan)

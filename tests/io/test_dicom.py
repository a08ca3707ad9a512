import locale
import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from asmfw import InputError, Volume, io
from tests.io.scans import OBLIQUE, ORIGIN, RAS, affine, dicom_image, noise, save_dicom


@pytest.mark.parametrize("compress", [False, True])
def test_an_oblique_series_is_sorted_by_position_and_rescaled(tmp_path, capfd, compress):
    save_dicom(
        tmp_path,
        noise(),
        step=OBLIQUE[:, 2] * 2.5,
        compress=compress,
        ImageOrientationPatient=OBLIQUE.T[:2].ravel().round(6).tolist(),
        each=lambda k: {"RescaleSlope": 1 + k / 2, "RescaleIntercept": -1024},
    )
    volume = io.read_volume(tmp_path)
    np.testing.assert_allclose(volume.array, noise() * (1 + np.arange(7) / 2) - 1024)
    np.testing.assert_allclose(volume.grid.affine, affine(), atol=1e-3)
    assert capfd.readouterr() == ("", "")


def test_a_jpeg_series_is_decoded(tmp_path):
    voxels, own_locale = noise((40, 48, 3)), locale.setlocale(locale.LC_ALL)
    for path in save_dicom(tmp_path, voxels):
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetImageIO("GDCMImageIO")
        writer.SetFileName(str(path))
        writer.UseCompressionOn()
        writer.Execute(sitk.ReadImage(path))
        locale.setlocale(locale.LC_ALL, own_locale)  # ITK's DICOM writer leaves it at "C".
        assert "JPEG" in pydicom.dcmread(path).file_meta.TransferSyntaxUID.name
    np.testing.assert_array_equal(io.read_volume(tmp_path).array, voxels)
    assert locale.setlocale(locale.LC_ALL) == own_locale


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_tilted_gantry_shears_the_grid_and_the_mask(tmp_path, suffix):
    column = np.array([0, np.cos(0.4), -np.sin(0.4)])
    save_dicom(tmp_path / "ct", noise(), ImageOrientationPatient=[1, 0, 0, *column.round(6)])
    scan = io.read_volume(tmp_path / "ct")
    expected = ORIGIN + column * 10 * 1.1 + [8 * 0.7, 0, 6 * 2.5]
    np.testing.assert_allclose(scan.grid.to_world([8, 10, 6]), expected, atol=1e-3)
    path = tmp_path / f"mask{suffix}"
    io.write_mask(Volume(scan.array > 50, scan.grid), path)
    np.testing.assert_allclose(io.read_volume(path).grid.affine, scan.grid.affine, atol=1e-4)
    assert sitk.ReadImage(path).GetSize() == (9, 11, 7)
    if suffix == ".nii.gz":
        np.testing.assert_allclose(RAS @ nib.load(path).affine, scan.grid.affine, atol=1e-4)


def test_an_enhanced_file_holds_a_whole_volume(tmp_path):
    def group(**sequences):
        holder = pydicom.Dataset()
        for name, fields in sequences.items():
            setattr(holder, name, [pydicom.Dataset()])
            holder[name][0].update(fields)
        return holder

    shared = group(
        PlaneOrientationSequence={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
        PixelMeasuresSequence={"PixelSpacing": [1.1, 0.7]},
        PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": -1024},
    )
    positions = [np.add(ORIGIN, [0, 0, 2.5 * k]).tolist() for k in reversed(range(7))]
    dicom_image(
        noise().T[::-1],
        SOPClassUID=pydicom.uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            group(PlanePositionSequence={"ImagePositionPatient": place}) for place in positions
        ],
    ).save_as(tmp_path / "ct.dcm", enforce_file_format=True)
    volume = io.read_volume(tmp_path / "ct.dcm")
    np.testing.assert_array_equal(volume.array, noise() - 1024)
    np.testing.assert_allclose(volume.grid.affine, affine(np.eye(3)))


def test_scouts_copies_and_litter_are_passed_over(tmp_path):
    paths = save_dicom(tmp_path / "ct", noise())
    scout = {"SeriesInstanceUID": "1.2.3.9", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    save_dicom(tmp_path, noise((5, 5, 2)), **scout)
    shutil.copy(paths[2], tmp_path / "copy.dcm")
    (tmp_path / "notes.txt").write_text("portal phase")
    (tmp_path / "._copy.dcm").write_bytes(b"\0\5\x16\7")
    np.testing.assert_array_equal(io.read_volume(tmp_path).array, noise())


def test_linked_folders_are_entered_once(tmp_path):
    save_dicom(tmp_path / "disc", noise())
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "ct").symlink_to(tmp_path / "disc")
    (tmp_path / "disc" / "back").symlink_to(tmp_path / "study")
    np.testing.assert_array_equal(io.read_volume(tmp_path / "study").array, noise())


def test_several_series_are_named_and_one_can_be_chosen(tmp_path):
    save_dicom(tmp_path, noise(), SeriesDescription="Phantom")
    others = save_dicom(tmp_path, noise((9, 11, 4)), SeriesInstanceUID="1.2.3.2")
    for series in (None, "1.2.3.7"):
        with pytest.raises(
            InputError, match=r"1.2.3.1 \(7 slices\), 1.2.3.2 \(4 slices\)"
        ) as error:
            io.read_volume(tmp_path, series=series)
        assert "Phantom" not in str(error.value)
    key = io.digest(tmp_path, series="1.2.3.1")
    others[0].write_bytes(others[0].read_bytes()[:-9])
    assert io.read_volume(tmp_path, series="1.2.3.1").grid.shape == (9, 11, 7)
    assert io.digest(tmp_path, series="1.2.3.1") == key


@pytest.mark.parametrize(
    ("heights", "complaint"),
    [
        ([0, 2, 4, 8, 10], r"missing between 4\.0 and 8\.0 mm"),
        ([0, 2, 4, 7, 10], "uneven spacing, from 2 to 3 mm"),
        ([0, 2, 2, 4, 6], r"several slices lie at 2\.0 mm"),
        ([0], "only one slice"),
    ],
)
def test_slices_that_are_not_an_even_stack_are_refused(tmp_path, heights, complaint):
    voxels = noise((9, 11, len(heights)))
    save_dicom(tmp_path, voxels, each=lambda k: {"ImagePositionPatient": [0, 0, heights[k]]})
    with pytest.raises(InputError, match=complaint):
        io.read_volume(tmp_path)


@pytest.mark.parametrize("compress", [False, True])
def test_a_truncated_end_slice_is_not_dropped_in_silence(tmp_path, capfd, compress):
    last = save_dicom(tmp_path, noise((9, 11, 3)), compress=compress)[-1]
    whole = last.read_bytes()
    for length in range(0, len(whole) - 8, 7):
        last.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{last.name} is not a whole DICOM image"):
            io.read_volume(tmp_path)
    assert capfd.readouterr() == ("", "")


def test_a_real_series_agrees_with_simpleitk(data):
    folder = data / "formats/dicom-series"
    theirs = io.read_volume(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder)))
    ours = io.read_volume(folder)
    np.testing.assert_array_equal(ours.array, theirs.array)
    np.testing.assert_allclose(ours.grid.affine, theirs.grid.affine)

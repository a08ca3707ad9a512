import locale
import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from asmfw import InputError, Volume, io
from tests.io.scans import OBLIQUE, ORIGIN, RAS, affine, noise, save_dicom, save_enhanced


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


@pytest.mark.parametrize("own_rescale", [False, True])
def test_an_enhanced_file_holds_a_whole_volume(tmp_path, own_rescale):
    save_enhanced(tmp_path / "ct.dcm", noise(), own_rescale=own_rescale)
    volume = io.read_volume(tmp_path / "ct.dcm")
    k = np.arange(7) * own_rescale
    np.testing.assert_array_equal(volume.array, noise() * (1 + k / 2) - 1024 + 10 * k)
    np.testing.assert_allclose(volume.grid.affine, affine(np.eye(3)))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(("dtype", "bits"), [("uint16", 12), ("uint16", 16), ("int16", 16)])
def test_monochrome1_keeps_its_hounsfield_units(tmp_path, compress, dtype, bits):
    fields = {"PhotometricInterpretation": "MONOCHROME1", "BitsStored": bits, "HighBit": bits - 1}
    fields |= {"RescaleSlope": 2, "RescaleIntercept": -1024}
    save_dicom(tmp_path, noise(dtype=dtype), compress=compress, **fields)
    np.testing.assert_array_equal(io.read_volume(tmp_path).array, 2 * noise() - 1024)


@pytest.mark.parametrize("step", [0.625, 0.45, 0.33])
def test_rounded_positions_are_even_unless_a_slice_is_missing(tmp_path, step):
    def each(k):
        return {"ImagePositionPatient": [0, 0, round(0.04 + step * k, 1)]}

    paths = save_dicom(tmp_path, noise((5, 5, 30)), each=each, SpacingBetweenSlices=0)
    assert io.read_volume(tmp_path).spacing[2] == pytest.approx(step, rel=0.01)
    paths[14].unlink()
    with pytest.raises(InputError, match=r"missing|uneven"):
        io.read_volume(tmp_path)


def test_a_slice_that_was_sent_again_under_a_new_uid_counts_once(tmp_path):
    copy = pydicom.dcmread(save_dicom(tmp_path, noise())[3])
    copy.SOPInstanceUID = pydicom.uid.generate_uid()
    copy.save_as(tmp_path / "again.dcm")
    np.testing.assert_array_equal(io.read_volume(tmp_path).array, noise())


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

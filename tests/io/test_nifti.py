import gzip
import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from asmfw import Grid, InputError, Volume, io
from tests.io.scans import RAS, affine, noise


def save(path, *, sform=None, qform=None, codes=(2, 1), units="mm", order="<", voxels=None):
    image = nib.Nifti1Image(
        noise() if voxels is None else voxels, None, nib.Nifti1Header(endianness=order)
    )
    image.set_data_dtype("int16")
    image.header.set_zooms((0.7, 1.1, 2.5))
    image.header.set_xyzt_units(units)
    image.header["descrip"] = b"Phantom^Water"
    if sform is not None:
        image.header.set_sform(RAS @ sform, codes[0])
    if qform is not None:
        image.header.set_qform(RAS @ qform, codes[1])
    nib.save(image, path)
    return path


def skewed(amount):
    matrix = affine()
    matrix[:3, 2] += amount * matrix[:3, 1]
    return matrix


LEFT_HANDED = affine() @ np.diag([1, 1, -1, 1])
FORMS = {
    "sform": {"sform": affine()},
    "qform": {"qform": LEFT_HANDED},
    "both": {"sform": affine(), "qform": affine(), "codes": (4, 2)},
    "rounded": {"sform": skewed(2e-3)},
    "tilted": {"sform": skewed(0.8), "qform": skewed(0.8)},
    "big-endian": {"sform": affine(), "order": ">"},
}


@pytest.mark.parametrize("forms", FORMS.values(), ids=FORMS)
def test_a_scan_lies_where_nibabel_puts_it_and_its_mask_repeats_the_header(tmp_path, capfd, forms):
    original = nib.load(save(tmp_path / "scan.nii.gz", **forms))
    scan = io.read_volume(tmp_path / "scan.nii.gz")
    np.testing.assert_array_equal(scan.array, noise())
    np.testing.assert_allclose(scan.grid.affine, RAS @ original.affine, atol=1e-5)

    stored = Grid(scan.grid.shape, scan.grid.affine, json.loads(json.dumps(scan.grid.header)))
    io.write_mask(Volume(scan.array > 50, stored), tmp_path / "mask.nii.gz")
    mask = nib.load(tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(mask.affine, original.affine)
    np.testing.assert_array_equal(mask.get_qform(), original.get_qform())
    np.testing.assert_array_equal(mask.get_fdata(), noise() > 50)
    for name in ("pixdim", "qform_code", "sform_code", "xyzt_units"):
        np.testing.assert_array_equal(mask.header[name], original.header[name])
    assert b"Phantom" not in gzip.decompress((tmp_path / "mask.nii.gz").read_bytes())
    assert capfd.readouterr() == ("", "")


def test_without_either_form_a_scan_lies_where_itk_puts_it(tmp_path):
    path = save(tmp_path / "scan.nii")
    theirs = io.read_volume(sitk.ReadImage(path))
    np.testing.assert_allclose(io.read_volume(path).grid.affine, theirs.grid.affine, atol=1e-6)


def test_forms_that_disagree_are_reported(tmp_path):
    moved = affine()
    moved[0, 3] += 12
    with pytest.raises(InputError, match=r"qform and sform place it up to 12\.0 mm apart"):
        io.read_volume(save(tmp_path / "scan.nii", sform=affine(), qform=moved))


@pytest.mark.parametrize(("units", "scale"), [("meter", 1e-3), ("micron", 1e3)])
def test_stated_units_are_converted(tmp_path, units, scale):
    stated = np.diag([scale, scale, scale, 1]) @ affine()
    volume = io.read_volume(save(tmp_path / "scan.nii", qform=stated, units=units))
    np.testing.assert_allclose(volume.grid.affine, affine(), atol=1e-3)


def test_scaled_voxels_are_rescaled(tmp_path):
    voxels = noise() / 7 - 3
    volume = io.read_volume(save(tmp_path / "scan.nii.gz", sform=affine(), voxels=voxels))
    np.testing.assert_allclose(volume.array, voxels, atol=1e-3)


def test_the_named_file_is_read_and_not_its_sibling(tmp_path):
    save(tmp_path / "a.nii", sform=affine(), voxels=noise() + 1)
    path = save(tmp_path / "a.nii.gz", sform=affine())
    np.testing.assert_array_equal(io.read_volume(path).array, noise())
    np.testing.assert_array_equal(io.read_volume(tmp_path / "a.nii").array, noise() + 1)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("unpacked.nii.gz", bytes),
        ("packed.nii", gzip.compress),
        ("UPPER.NII.GZ", gzip.compress),
        ("blocks.nii.gz", lambda data: gzip.compress(data[:900]) + gzip.compress(data[900:])),
    ],
)
def test_files_as_browsers_and_other_packers_leave_them(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(save(tmp_path / "a.nii", sform=affine()).read_bytes()))
    np.testing.assert_array_equal(io.read_volume(tmp_path / name).array, noise())


def test_a_file_cut_short_before_it_was_packed_is_refused(tmp_path):
    whole = save(tmp_path / "a.nii", sform=affine()).read_bytes()
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(whole[:1000]))
    with pytest.raises(InputError, match="holds 1,000 of 1,738 bytes"):
        io.read_volume(tmp_path / "b.nii.gz")


@pytest.mark.parametrize("matrix", [affine(), LEFT_HANDED, affine(np.diag([1.0, -1, -1]))])
def test_both_forms_describe_a_new_grid(tmp_path, matrix):
    io.write_volume(Volume(noise(), Grid((9, 11, 7), matrix)), tmp_path / "a.nii")
    image = nib.load(tmp_path / "a.nii")
    np.testing.assert_allclose(RAS @ image.get_sform(), matrix, atol=1e-4)
    np.testing.assert_allclose(RAS @ image.get_qform(), matrix, atol=1e-4)


def test_the_same_mask_gives_the_same_bytes(tmp_path):
    mask = Volume.from_array(noise() > 50, spacing=1)
    for name in ("a.nii.gz", "B.NII.GZ"):
        io.write_mask(mask, tmp_path / name)
    assert (tmp_path / "a.nii.gz").read_bytes() == (tmp_path / "B.NII.GZ").read_bytes()


KINDS = {
    "two.nii": nib.Nifti2Image,
    "two.nii.gz": nib.Nifti2Image,
    "pair.hdr": nib.Nifti1Pair,
    "pair.img": nib.Nifti2Pair,
    "pair.img.gz": nib.Nifti1Pair,
    "spm.hdr": nib.Spm2AnalyzeImage,
    "analyze.img": nib.AnalyzeImage,
    "brain.mgz": nib.MGHImage,
    "brain.mgh": nib.MGHImage,
}


@pytest.mark.parametrize("name", KINDS)
def test_nibabels_other_formats_lie_where_it_puts_them(tmp_path, capfd, name):
    KINDS[name](noise(), RAS @ affine()).to_filename(tmp_path / name)
    theirs = nib.load(tmp_path / name)
    for source in (tmp_path / name, theirs):
        scan = io.read_volume(source)
        np.testing.assert_array_equal(scan.array, noise(), strict=True)
        np.testing.assert_allclose(RAS @ scan.grid.affine, theirs.affine, atol=1e-4)
    io.write_mask(scan, tmp_path / "mask.nii")
    np.testing.assert_allclose(nib.load(tmp_path / "mask.nii").affine, theirs.affine, atol=1e-4)

    key, data = io.digest(tmp_path / name), Path(theirs.file_map["image"].filename)
    data.write_bytes(data.read_bytes()[:-100])
    assert io.digest(tmp_path / name) != key
    with pytest.raises(InputError, match="truncated"):
        io.read_volume(tmp_path / name)
    assert capfd.readouterr() == ("", "")


def patched(path, **fields):
    content = path.read_bytes()
    header = nib.Nifti1Header(content[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path


@pytest.mark.parametrize(
    "fields",
    [{"scl_slope": 0}, {"scl_slope": 0, "scl_inter": 5}, {"scl_slope": np.nan}, {"vox_offset": 0}],
)
def test_fields_that_were_left_at_zero(tmp_path, fields):
    path = patched(save(tmp_path / "a.nii", sform=affine()), **fields)
    np.testing.assert_array_equal(io.read_volume(path).array, noise(), strict=True)


def test_an_sform_that_contradicts_pixdim(tmp_path):
    unit = io.read_volume(save(tmp_path / "unit.nii", sform=RAS))
    assert unit.spacing == pytest.approx([0.7, 1.1, 2.5])
    path = save(tmp_path / "a.nii", sform=affine())
    assert io.read_volume(patched(path, pixdim=1)).spacing == pytest.approx([0.7, 1.1, 2.5])
    with pytest.raises(InputError, match=r"0.7 x 1.1 x 2.5, but its pixdim 2 x 2 x 2"):
        io.read_volume(patched(path, pixdim=2))

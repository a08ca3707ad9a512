import bz2
import gzip
import subprocess
import sys
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from asmfw import Grid, InputError, Volume, io
from tests.io.scans import RAS, affine, noise, save, simple_image

FORMATS = [
    (suffix, compress)
    for suffix in (".nrrd", ".nhdr", ".mha", ".mhd")
    for compress in (False, True)
] + [(".nii", False), (".nii.gz", True)]
WRITTEN = [".nii", ".nii.gz", ".nrrd", ".mha"]


def largest_file(folder):
    return max(folder.iterdir(), key=lambda path: path.stat().st_size)


@pytest.mark.parametrize(("suffix", "compress"), FORMATS)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint32", "int64", "float32"])
def test_voxels_and_geometry_are_read(tmp_path, suffix, compress, dtype):
    voxels = noise(dtype=dtype)
    volume = io.read_volume(save(tmp_path / f"nière 1{suffix}", voxels, compress=compress))
    np.testing.assert_array_equal(volume.array, voxels, strict=True)
    np.testing.assert_allclose(volume.grid.affine, affine(), atol=1e-4)


@pytest.mark.parametrize(("suffix", "compress"), FORMATS)
def test_a_truncated_file_is_refused_quietly(tmp_path, capfd, suffix, compress):
    path = save(tmp_path / f"scan{suffix}", noise(), compress=compress)
    data = largest_file(tmp_path)
    whole = data.read_bytes()
    for length in [*range(0, len(whole) - 1, 53), len(whole) - 1]:
        data.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            io.read_volume(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_changed_byte_in_compressed_voxels_is_noticed(tmp_path, suffix):
    path = save(tmp_path / f"scan{suffix}", noise(), compress=True)
    whole = path.read_bytes()
    for position in range(len(whole) - 400, len(whole) - 20, 19):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        with pytest.raises(InputError, match="damaged"):
            io.read_volume(path)


@pytest.mark.parametrize("pack", [zlib.compress, gzip.compress])
def test_big_endian_metaimage_without_a_stated_size(tmp_path, pack):
    (tmp_path / "a.zraw").write_bytes(pack(noise().astype(">i2").tobytes("F")))
    (tmp_path / "a.mhd").write_text(
        "NDims = 3\nDimSize = 9 11 7\nBinaryData = True\nBinaryDataByteOrderMSB = True\n"
        "CompressedData = True\nElementType = MET_SHORT\nElementDataFile = a.zraw\n"
    )
    np.testing.assert_array_equal(io.read_volume(tmp_path / "a.mhd").array, noise())


def test_big_endian_ras_nrrd_in_metres(tmp_path):
    header = (
        "NRRD0004\ntype: short\ndimension: 3\nspace: right-anterior-superior\nsizes: 9 11 7\n"
        "space directions: (0.001,0,0) (0,0.002,0) (0,0,0.003)\nendian: big\nencoding: gzip\n"
        'space units: "m" "m" "m"\nspace origin: (0.1,0.2,0.3)\n\n'
    )
    packed = gzip.compress(noise().astype(">i2").tobytes("F"))
    (tmp_path / "a.nrrd").write_bytes(header.encode() + packed)
    volume = io.read_volume(tmp_path / "a.nrrd")
    np.testing.assert_array_equal(volume.array, noise())
    np.testing.assert_allclose(volume.grid.to_world([1, 1, 1]), [-101, -202, 303])


@pytest.mark.parametrize(("scale", "unit"), [(1e-3, "metres"), (1e3, "microns")])
def test_a_spacing_in_unstated_units_is_refused(scale, unit):
    with pytest.raises(InputError, match=unit):
        io.read_volume(Volume.from_array(noise(), spacing=np.array([0.7, 0.7, 5]) * scale))


@pytest.mark.parametrize("suffix", WRITTEN)
def test_only_one_grey_volume_is_accepted(tmp_path, suffix):
    path, voxels = tmp_path / f"scan{suffix}", noise(dtype="uint8")
    frame = simple_image(voxels)
    sitk.WriteImage(sitk.JoinSeries([frame]), path)
    volume = io.read_volume(path)
    np.testing.assert_array_equal(volume.array, voxels)
    np.testing.assert_allclose(volume.grid.affine, affine(), atol=1e-4)
    for image, complaint in [
        (sitk.JoinSeries([frame, frame]), "4D, with 2 frames"),
        (sitk.Compose([frame] * 3), "colour"),
        (frame[:, :, 0], "2D"),
    ]:
        sitk.WriteImage(image, path)
        for source in (path, image):
            with pytest.raises(InputError, match=complaint):
                io.read_volume(source)


@pytest.mark.parametrize("suffix", WRITTEN)
def test_voxels_that_are_not_finite_are_zero_in_every_format(tmp_path, suffix):
    voxels = noise(dtype="float32")
    expected = voxels.copy()
    voxels[1, 2, :3], expected[1, 2, :3] = [np.nan, np.inf, -np.inf], 0
    volume = io.read_volume(save(tmp_path / f"scan{suffix}", voxels))
    np.testing.assert_array_equal(volume.array, expected)


def test_a_huge_volume_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    with pytest.raises(InputError, match="729,000,000,000 voxels is past the limit"):
        io.read_volume(tmp_path / "a.mha")


@pytest.mark.parametrize("suffix", [*WRITTEN, ".png", ".dcm"])
def test_another_kind_of_file_is_refused_quietly(tmp_path, capfd, suffix):
    path = tmp_path / f"page{suffix}"
    path.write_text("<html>Not found</html>\n" * 40)
    with pytest.raises(InputError, match=path.name):
        io.read_volume(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", WRITTEN)
@given(angles=st.tuples(*[st.sampled_from([0, 17, 90, 180])] * 3), hand=st.sampled_from([1, -1]))
def test_simpleitk_finds_a_mask_where_we_put_it(tmp_path_factory, suffix, angles, hand):
    direction = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * [hand, 1, 1]
    mask = Volume(noise() > 50, Grid((9, 11, 7), affine(direction)))
    path = tmp_path_factory.mktemp("out") / "new" / f"mask{suffix}"
    io.write_mask(mask, path)
    image = sitk.ReadImage(path)
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(image).T, mask.array.view("u1"), strict=True
    )
    far = image.TransformIndexToPhysicalPoint((8, 10, 6))
    np.testing.assert_allclose(far, mask.grid.to_world([8, 10, 6]), atol=1e-3)
    np.testing.assert_allclose(io.read_volume(path).grid.affine, mask.grid.affine, atol=1e-4)
    assert list(path.parent.iterdir()) == [path]


def test_an_unknown_suffix_is_not_written(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.nii\.gz"):
        io.write_mask(Volume.from_array(noise(), spacing=1), tmp_path / "mask.png")
    assert not list(tmp_path.iterdir())


def test_a_simpleitk_image_is_read():
    volume = io.read_volume(simple_image(noise()))
    np.testing.assert_array_equal(volume.array, noise())
    np.testing.assert_allclose(volume.grid.affine, affine())


def test_a_lazy_source_stays_lazy():
    class Voxels:
        shape, dtype = (9, 11, 7), np.dtype("float32")

    class Stored:
        def open(self):
            return Volume(Voxels(), Grid(Voxels.shape, affine()))

        def digest(self):
            return "abc"

    assert isinstance(io.read_volume(Stored()).array, Voxels)
    assert isinstance(io.read_volume(Stored().open()).array, Voxels)
    assert io.digest(Stored()) == "abc"


COLD_START = """
import math, sys
from concurrent.futures import ThreadPoolExecutor
from asmfw import io

io.digest(sys.argv[1])
assert "itk" not in sys.modules
with ThreadPoolExecutor(6) as pool:
    volumes = list(pool.map(io.read_volume, sys.argv[1:] * 8))
assert all((volume.array == volumes[0].array).all() for volume in volumes)
assert "itk.itkImageFileReaderPython" not in sys.modules

import itk
assert itk.Object.GetGlobalWarningDisplay()
theirs, ours = itk.imread(sys.argv[2]), io.to_itk(volumes[1])
point = ours.TransformIndexToPhysicalPoint((8, 10, 6))
assert math.dist(point, theirs.TransformIndexToPhysicalPoint((8, 10, 6))) < 1e-9
assert ours.GetPixel((8, 3, 1)) == theirs.GetPixel((8, 3, 1))
back = io.read_volume(theirs)
assert (back.array == volumes[1].array).all()
assert abs(back.grid.affine - io.read_volume(sys.argv[2]).grid.affine).max() < 1e-9
"""


def test_threads_share_the_first_load_and_itk_still_works_afterwards(tmp_path):
    names = [save(tmp_path / f"scan{suffix}", noise()).name for suffix in WRITTEN[1:]]
    command = [sys.executable, "-c", COLD_START, *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "name",
    [
        "abdomen-ct/images/btcv_0001.nii.gz",
        "hippocampus-mr/images/hippocampus_008.nii.gz",
        "kidney-labels/case_00002.nii.gz",
    ],
)
def test_real_scans_agree_with_simpleitk(data, name):
    ours, theirs = io.read_volume(data / name), io.read_volume(sitk.ReadImage(data / name))
    assert np.array_equal(ours.array, theirs.array)
    np.testing.assert_allclose(ours.grid.corners, theirs.grid.corners, atol=1e-3)


PLAIN = (
    "dimension: 3\nspace: RAS\nsizes: 9 11 7\nspace directions: (1,0,0) (0,2,0) (0,0,3)\n"
    "space origin: (10,20,30)\n"
)
TIMED = (
    "dimension: 4\nspace: right-anterior-superior-time\nsizes: 9 11 7 1\n"
    "space directions: (1,0,0,0) (0,2,0,0) (0,0,3,0) (0,0,0,1)\nkinds: space space space time\n"
    'space origin: (10,20,30,0)\nspace units: "mm" "mm" "mm" "ms"\n'
)
TIMED_3D = (
    "dimension: 3\nspace: RAST\nsizes: 9 11 7\nspace directions: (1,0,0,0) (0,2,0,0) (0,0,3,0)\n"
    "space origin: (10,20,30,5)\n"
)


@pytest.mark.parametrize("detached", [False, True])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
@pytest.mark.parametrize("fields", [PLAIN + 'units:="HU"\nSpace:=brain\n', TIMED, TIMED_3D])
def test_nrrd_with_free_keys_time_or_bzip2(tmp_path, fields, pack, detached):
    encoding = {bytes: "raw", gzip.compress: "gzip", bz2.compress: "bzip2"}[pack]
    header = f"NRRD0005\ntype: short\n{fields}endian: little\nencoding: {encoding}\n"
    path, data = tmp_path / "a.nrrd", tmp_path / ("a.raw" if detached else "a.nrrd")
    path.write_text(header + "data file: a.raw\n" * detached + "\n")
    with data.open("ab") as file:
        file.write(pack(noise().tobytes("F")))
    volume = io.read_volume(path)
    np.testing.assert_array_equal(volume.array, noise())
    np.testing.assert_allclose(volume.grid.to_world([1, 1, 1]), [-11, -22, 33])
    data.write_bytes(data.read_bytes()[:-30])
    with pytest.raises(InputError, match="truncated"):
        io.read_volume(path)


@pytest.mark.parametrize(("unit", "scale"), [("um", 1e-3), ("cm", 10), ("mm", 1), ("?", 1)])
def test_metaimage_in_stated_units(tmp_path, unit, scale):
    header = (
        f"NDims = 3\nDimSize = 9 11 7\nElementSpacing = {1 / scale} {2 / scale} {3 / scale}\n"
        f"Offset = {10 / scale} 0 0\nDistanceUnits = {unit}\nBinaryData = True\n"
        "ElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "a.mha").write_bytes(header.encode() + noise().tobytes("F"))
    place = io.read_volume(tmp_path / "a.mha").grid.to_world([1, 1, 1])
    np.testing.assert_allclose(place, [11, 2, 3], rtol=1e-6)


def test_a_volume_goes_to_nibabel_simpleitk_and_numpy():
    volume = Volume.from_array(noise(), affine=RAS @ affine())
    np.testing.assert_allclose(volume.grid.affine, affine())
    np.testing.assert_array_equal(np.asarray(volume), noise(), strict=True)
    np.testing.assert_allclose(volume.to_nibabel().affine, RAS @ affine(), atol=1e-4)
    np.testing.assert_array_equal(volume.to_nibabel().get_fdata(), noise())
    ours, theirs = volume.to_sitk(), simple_image(noise())
    assert not sitk.GetArrayFromImage(ours - theirs).any()  # ITK checks that they lie alike.

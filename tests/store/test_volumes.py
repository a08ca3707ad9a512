import json

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from asmfw import InputError, Volume
from asmfw.io import stored_volumes
from asmfw.io.folder import Folder

SHAPE = (100, 53, 61)
TURN = Rotation.from_rotvec([0.1, 0.2, 0.3]).as_matrix()


def stored(folder, voxels, *, sparse=False):
    volume = Volume.from_array(voxels, spacing=(1, 2, 3), origin=(4, 5, 6), direction=TURN)
    stored_volumes.write_files(Folder.at(folder), stored_volumes.encode(volume, sparse=sparse))
    return stored_volumes.StoredVolume(Folder.at(folder.parent), folder.name, "").open()


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    dense = np.random.default_rng(0).integers(-1000, 1000, SHAPE, np.int16)
    sparse = np.zeros(SHAPE, np.int16)
    sparse[50:98, 3:20, 47:50] = dense[50:98, 3:20, 47:50]
    folder = tmp_path_factory.mktemp("volumes")
    return [
        (dense, stored(folder / "a", dense)),
        (sparse, stored(folder / "b", sparse, sparse=True)),
    ]


@given(st.tuples(*(st.slices(size) | st.integers(-size, size - 1) for size in SHAPE)))
def test_any_slice_is_numpys(examples, key):
    for voxels, volume in examples:
        for part in (key, key[:2], (..., key[2]), key[0]):
            assert np.array_equal(volume.array[part], voxels[part])


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "u4", "i8", "f4", "f8", "?"])
@pytest.mark.parametrize("sparse", [False, True])
def test_zarr_reads_what_we_write(tmp_path, dtype, sparse):
    voxels = np.zeros(SHAPE, dtype)
    voxels[40:60, 10:50, 5:9] = np.random.default_rng(0).integers(0, 100, (20, 40, 4))
    assert np.array_equal(stored(tmp_path / "v", voxels, sparse=sparse).array, voxels)
    assert np.array_equal(zarr.open_group(tmp_path / "v", mode="r")["0"][...], voxels.T)


def test_the_geometry_is_kept_and_told_to_viewers(tmp_path):
    volume = stored(tmp_path / "v", np.ones((4, 5, 6)))
    np.testing.assert_allclose(volume.direction, TURN, atol=1e-15)
    group = zarr.open_group(tmp_path / "v", mode="r")
    (image,) = group.attrs["ome"]["multiscales"]
    assert tuple(axis["name"] for axis in image["axes"]) == group["0"].metadata.dimension_names
    scale, shift = image["datasets"][0]["coordinateTransformations"]
    np.testing.assert_allclose(scale["scale"], [3, 2, 1])
    np.testing.assert_allclose(TURN @ shift["translation"][::-1], [4, 5, 6])


@pytest.mark.parametrize("damage", ["missing", "short", "flipped", "other size"])
def test_a_bad_chunk_is_an_error_only_where_it_is_read(tmp_path, damage):
    volume, chunk = stored(tmp_path / "v", np.ones(SHAPE, np.int16)), tmp_path / "v/0/c/0/0/1"
    content = chunk.read_bytes()
    chunk.unlink()
    if damage == "missing":
        assert not zarr.open_array(tmp_path / "v/0", mode="r")[0, 0, 50]
    elif damage == "other size":
        stored(tmp_path / "w", np.ones(SHAPE, np.uint8))
        (tmp_path / "w/0/c/0/0/1").rename(chunk)
    else:
        chunk.write_bytes(content[:9] if damage == "short" else content[:30] + b"~" + content[31:])
    assert volume.array[:48].all()
    assert volume.array[::99].all()
    with pytest.raises(InputError, match="chunk c/0/0/1 is"):
        volume.array[40:60]


@pytest.mark.parametrize(
    "change", [{"dtype": "object"}, {"shape": [10**7] * 3}, {"block": [[0, 0, 0], [9, 9, 999]]}]
)
def test_foreign_metadata_is_refused(tmp_path, change):
    stored(tmp_path / "v", np.ones((9, 9, 9)))
    marker = json.loads((tmp_path / "v/zarr.json").read_text())
    marker["attributes"]["asmfw"] |= change
    (tmp_path / "v/zarr.json").write_text(json.dumps(marker))
    with pytest.raises(InputError, match="damaged"):
        stored_volumes.StoredVolume(Folder.at(tmp_path), "v", "").open()

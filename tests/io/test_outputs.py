import csv
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asmfw import InputError, Volume, io
from asmfw.io import digests
from asmfw.io.tables import read_table
from tests.io.scans import noise, save


def test_an_output_may_not_be_an_input_under_any_name(tmp_path):
    scan = save(tmp_path / "in" / "scan.mhd", noise())
    (tmp_path / "dicom").mkdir()
    (tmp_path / "soft.mhd").symlink_to(scan)
    (tmp_path / "hard.mhd").hardlink_to(scan)
    (tmp_path / "door").symlink_to(tmp_path / "dicom")
    inputs = [scan, tmp_path / "dicom", tmp_path / "absent.nii", None]
    for name in ("new/../in/scan.mhd", "in/scan.raw", "soft.mhd", "hard.mhd", "door/a/m.nii"):
        with pytest.raises(InputError, match="the input"):
            io.check_output(tmp_path / name, inputs)
    io.check_output(tmp_path / "in" / "new" / "mask.nii", inputs)
    assert not (tmp_path / "in" / "new").exists()


def test_an_output_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="file is a file, not a folder"):
        io.check_output(tmp_path / "file" / "mask.nii", [])
    with pytest.raises(InputError, match="it is a file"):
        io.check_output(tmp_path / "file", [], folder=True)
    with pytest.raises(InputError, match="it is a folder"):
        io.check_output(tmp_path, [], folder=False)


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "mask.nii.gz"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), io.atomic_path(path) as temporary:
        assert temporary.name.endswith(".nii.gz")
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    rows = [
        {"id": "=1+1", "@note": "-a", "shift": np.float32(-1.5), "ok": np.True_},
        {"id": "007", "shift": np.nan, "age": "-3", "@note": None},
    ]
    io.write_table(tmp_path / "a.csv", rows)
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [
        ["id", "'@note", "shift", "ok", "age"],
        ["'=1+1", "'-a", "-1.5", "true", ""],
        ["007", "", "", "", "-3"],
    ]


@given(text=st.text("=+-@'\",;a1\n é", min_size=1).filter(lambda text: text == text.strip()))
def test_a_table_reads_back_as_it_was_given(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    io.write_table(path, [{"id": "a", "note": text}])
    assert read_table(path, lambda cells: "id" in cells).rows == [(2, ["a", text])]


@pytest.mark.parametrize("tick", [0, digests._CLOCK_TICK_NS])
def test_a_digest_follows_the_bytes_and_not_the_name_or_time(tmp_path, monkeypatch, tick):
    monkeypatch.setattr(digests, "_CLOCK_TICK_NS", tick)
    first, second = (save(tmp_path / name / "a.mhd", noise()) for name in "xy")
    before = [io.digest(first), io.digest(first.parent)]
    assert before == [io.digest(second), io.digest(second.parent)]
    raw = first.with_suffix(".raw")
    status = raw.stat()
    raw.with_name("edited").write_bytes((noise() + 1).tobytes("F"))
    raw.with_name("edited").replace(raw)
    os.utime(raw, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not {io.digest(first), io.digest(first.parent)} & set(before)


def test_a_volumes_digest_follows_voxels_and_grid_and_not_memory_order():
    def key(voxels, spacing=1):
        return io.digest(Volume.from_array(voxels, spacing=spacing))

    assert key(noise()) == key(np.asfortranarray(noise()))
    assert len({key(noise()), key(noise() + 1), key(noise(), 2), key(noise().T)}) == 4

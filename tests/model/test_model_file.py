import json
import zipfile

import numpy as np
import pytest
import zarr

from asmfw import InputError, Model, PluginError


@pytest.fixture(scope="module")
def saved(classic_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "kidney.asm"
    classic_model.save(path)
    return path


def tampered(saved, path, name, change):
    """A copy in which one entry's JSON is changed, or the entry is left out."""
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as copy:
        for entry in source.namelist():
            if entry != name:
                copy.writestr(entry, source.read(entry))
            elif change:
                content = json.loads(source.read(entry))
                change(content)
                copy.writestr(entry, json.dumps(content))
    return path


def test_a_loaded_model_is_whole(saved, classic_model, kidneys, tmp_path):
    loaded = Model.load(saved)
    ours, theirs = (it.segment_case(kidneys[7]) for it in (classic_model, loaded))
    assert np.array_equal(ours.shape.points, theirs.shape.points)
    loaded.save(tmp_path / "again.asm")
    assert (tmp_path / "again.asm").read_bytes() == saved.read_bytes()


def test_zarr_itself_opens_it(saved, classic_model):
    group = zarr.open_group(zarr.storage.ZipStore(saved), mode="r")
    assert group.attrs["asmfw_model"] == 2
    assert np.array_equal(group["training/points"][2], classic_model.training[2].shape.points)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("training/points/c/0/0/0", None, "damaged"),
        (
            "training/points/zarr.json",
            lambda it: it["codecs"].append({"name": "numcodecs.pickle"}),
            "damaged",
        ),
        ("training/points/zarr.json", lambda it: it.update(shape=[10**6] * 3), "damaged"),
        ("stages/1/whitening/zarr.json", None, "damaged"),
        ("zarr.json", lambda it: it["attributes"].update(asmfw_model=99), "later asmfw"),
        ("zarr.json", lambda it: it["attributes"].clear(), "not an asmfw model"),
        (
            "zarr.json",
            lambda it: it["attributes"]["recipe"]["correspondence"].update(plugin="os.system"),
            "no correspondence plugin",
        ),
    ],
)
def test_a_changed_file_is_refused(saved, tmp_path, name, change, message):
    with pytest.raises(InputError, match=message):
        Model.load(tampered(saved, tmp_path / "bad.asm", name, change))


def test_a_truncated_flipped_or_missing_file_is_refused(saved, tmp_path):
    content = bytearray(saved.read_bytes())
    (tmp_path / "short.asm").write_bytes(content[: len(content) // 2])
    content[content.index(b"training/points/c/0/0/0") + 100] ^= 1
    (tmp_path / "flipped.asm").write_bytes(content)
    for name in ("short.asm", "flipped.asm", "missing.asm"):
        with pytest.raises(InputError, match=name):
            Model.load(tmp_path / name)


def test_a_missing_plugin_names_its_package(saved, tmp_path):
    def foreign(content):
        content["attributes"]["plugins"]["edges"] = {"package": "asmfw-edges", "version": "2.0"}

    with pytest.raises(PluginError, match="Install the package asmfw-edges"):
        Model.load(tampered(saved, tmp_path / "other.asm", "zarr.json", foreign))

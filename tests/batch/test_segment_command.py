import subprocess
import sys

import numpy as np
import pytest

from asmfw import Model, Volume, io
from asmfw.cli.app import main
from tests.parallel.study import with_trap


@pytest.fixture
def here(study, plain_model, monkeypatch):
    monkeypatch.chdir(study.folder)
    plain_model.save("model.asm")
    return study.folder


def test_one_scan_loads_only_what_it_needs(study, here):
    seed = ",".join(map(str, study.cases[0].seed))
    script = (
        "import sys\nfrom asmfw.cli.app import main\ntry: main()\n"
        "finally: print({'dask', 'distributed', 'matplotlib', 'sklearn'} & set(sys.modules))"
    )
    arguments = ["segment", "model.asm", "scan0.nii.gz", "--seed", seed, "-o", "a.nii.gz"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert (here / "a.nii.gz").read_bytes() == study.expected["k0.nii.gz"]
    assert f"{io.read_volume('a.nii.gz').array.sum() * 0.064:.2f}" in done.stdout
    assert done.stdout.endswith("set()\n")


def segment(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["segment", "model.asm", *arguments])
    return ended.value.code


def test_both_sides_and_meshes_of_one_scan(here, plain_model, monkeypatch, capsys):
    monkeypatch.setattr(Model, "load", lambda _: with_trap(plain_model))
    assert segment("scan0.nii.gz", "--sides", "both", "--mesh-format", "stl", "-o", "a.nrrd") == 0
    written = sorted(path.name for path in here.glob("a_*"))
    assert written == ["a_left.nrrd", "a_left.stl", "a_right.nrrd", "a_right.stl"]
    assert "review: the left and right masks overlap" in capsys.readouterr().out


def test_an_absent_structure_writes_nothing(here, plain_model, monkeypatch, capsys):
    monkeypatch.setattr(Model, "load", lambda _: with_trap(plain_model))
    io.write_volume(Volume.from_array(np.zeros((20, 20, 20)), spacing=(4, 4, 4)), "air.nii.gz")
    assert segment("air.nii.gz", "-o", "a.nii.gz") == 0
    assert "No mask was written" in capsys.readouterr().out
    assert not (here / "a.nii.gz").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scan0.nii.gz -o a.nii.gz", "needs a seed"),
        ("scan0.nii.gz --seed 0,0,0 -o scan0.nii.gz", "is the input"),
        ("scan0.nii.gz --seed 0,0,0 -o a.png", "must end in"),
        ("scan0.nii.gz --seed -900,0,0 -o a.nii.gz", "scan0.nii.gz: the seed"),
        ("scan0.nii.gz --points lost.csv -o a.nii.gz", "error: {here}/lost.csv: there is no"),
        ("scan0.nii.gz --sides both --mirror -o a.nii.gz", "not both"),
        ("cases.csv --seed 0,0,0 -o a", "is for one scan"),
        ("cases.csv --workers 1 -o a.nii.gz", "go in a folder"),
        ("cases.csv --workers 1 --scheduler tcp://127.0.0.1:1 -o a", "not both"),
        ("lost.zarr --workers 1 -o a", "no asmfw store"),
    ],
)
def test_mistakes_get_one_line(here, capsys, arguments, message):
    before = sorted(here.iterdir())
    assert segment(*arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message.format(here=here) in line
    assert sorted(here.iterdir()) == before

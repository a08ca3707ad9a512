import csv
import subprocess
import sys

import nibabel
import pytest

import asmfw
from asmfw.cli.app import main

SMALL = ["--set", "correspondence.landmarks=300", "--set", "calibration_fits=0", "--workers", "1"]


def run(*arguments):
    with pytest.raises(SystemExit) as exit_:
        main([str(argument) for argument in arguments])
    return exit_.value.code


@pytest.fixture(scope="module")
def folder(kidneys, tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("patient files"), []
    for case in kidneys:
        asmfw.write_volume(case.image, folder / f"{case.id}.nii.gz")
        asmfw.write_volume(case.label, folder / f"{case.id}.nrrd")
        lines.append(
            f"{case.id},{case.id}.nii.gz,{case.id}.nrrd,{','.join(map(str, case.seed))},=1+1"
        )
    for name, rows in (("train", lines[:5]), ("more", lines[5:7])):
        (folder / f"{name}.csv").write_text(
            "\n".join(["id,image,label,seed_x,seed_y,seed_z,note", *rows])
        )
    return folder


def test_train_update_and_segment(folder, kidneys, tmp_path):
    first, second, mask = (tmp_path / name for name in ("first.asm", "second.asm", "mask.nii.gz"))
    scan = folder / "kidney_007.nii.gz"
    assert run("train", folder / "train.csv", "--recipe", "spiegel-cssd", *SMALL, "-o", first) == 0
    assert run("update", first, folder / "more.csv", "--workers", 1, "-o", second) == 0
    assert run("segment", second, scan, "--seed", "-1.5,-2,-0.5", "-o", mask) == 0
    assert len(asmfw.Model.load(second).training) == 7
    assert b"patient files" not in second.read_bytes()
    assert (nibabel.load(mask).affine == nibabel.load(scan).affine).all()
    assert asmfw.dice(asmfw.read_volume(mask), kidneys[7].read_label()) > 0.9


def test_evaluate_writes_its_tables(folder, tmp_path, capsys):
    recipes = ["--recipe", "spiegel-cssd", "--recipe", "spiegel-ssd"]
    assert (
        run(
            "evaluate",
            folder / "train.csv",
            *recipes,
            *SMALL,
            "--test",
            folder / "more.csv",
            "-o",
            tmp_path,
        )
        == 0
    )
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == ["kidney_005", "kidney_006"] * 2
    assert all(float(row["dice"]) > 0.9 and not row["note"].startswith("=") for row in rows)
    assert {path.name for path in tmp_path.iterdir()} == {
        "results.csv",
        "summary.csv",
        "comparisons.csv",
        "report.html",
        ".asmfw",
    }
    assert "p_paired_t" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "train.csv", "-o", "kidney_000.nrrd"], "input"),
        (["train", "train.csv", "--recipe", "orgna", "-o", "m.asm"], "Did you mean 'organ'"),
        (["train", "train.csv", "--set", "parts", "-o", "m.asm"], "KEY=VALUE"),
        (
            ["train", "train.csv", "--value", "7", "--workers", "1", "-o", "m.asm"],
            "case kidney_000",
        ),
        (
            ["evaluate", "train.csv", "--folds", "many", "--workers", "1", "-o", "out"],
            "--folds many",
        ),
        (["evaluate", "train.csv", "--folds", "2,3", "--workers", "1", "-o", "out"], "--folds 2,3"),
        # No case has this value, so the output must be refused before any is read.
        (["train", "train.csv", "--value", "7", "--workers", "1", "-o", "."], "it is a folder"),
        (["evaluate", "train.csv", "--seed-jitter", "1,2", "--workers", "1", "-o", "out"], "X,Y,Z"),
        (["update", "train.csv", "more.csv", "-o", "m.asm"], "not an asmfw model"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_nothing(
    folder, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run(*arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "from asmfw.cli.app import build_app; build_app()",
            {"numpy", "pydantic", "rich.progress"},
        ),
        ("import asmfw; asmfw.load_recipe('organ')", {"numba", "itk", "sklearn", "dask", "zarr"}),
    ],
)
def test_starting_imports_nothing_heavy(code, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not unwanted & set(loaded.split())

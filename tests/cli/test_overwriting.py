"""Every command replaces its own unchanged files, and any other only when it is told to."""

import shutil

import pytest
from typer.main import get_command

from asmfw import io
from asmfw.cli.app import build_app, main
from tests.cli.running import SMALL, contents
from tests.parallel.study import plain_model, study  # noqa: F401

TRAIN = f"{' '.join(SMALL)} --workers 1"
SEGMENT = "segment model.asm scan0.nii.gz --seed 0,0,0"


@pytest.fixture
def asmfw(study, plain_model, monkeypatch, capsys):  # noqa: F811
    """Runs a command in the study's folder. Gives its exit status and its errors."""
    monkeypatch.chdir(study.folder)
    plain_model.save("model.asm")
    io.write_table("labels.csv", [{"id": f"k{n}", "label": f"label{n}.nii.gz"} for n in range(4)])
    io.write_table("more.csv", [{"id": "new", "image": "scan4.nii.gz", "label": "label4.nii.gz"}])

    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        return ended.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"train labels.csv {TRAIN} -o out/m.asm", "m.asm"),
        (f"train labels.csv {TRAIN} -o out/m.asm", "m.asm.cases.csv"),
        ("update model.asm more.csv --workers 1 -o out/m.asm", "m.asm"),
        ("import labels/meshes.csv -o out/m.asm", "m.asm"),
        (f"evaluate labels.csv {TRAIN} --folds 2 -o out", "summary.csv"),
        ("stats model.asm -o out", "scores.csv"),
        ("report model.asm -o out/m.html", "m.html"),
        ("export model.asm -o out", "k1_world.particles"),
        ("export model.asm -o out/m.h5", "m.h5"),
        (f"{SEGMENT} -o out/m.nrrd", "m.nrrd"),
        (f"{SEGMENT} --mesh -o out/m.nii.gz", "m.ply"),
    ],
)
def test_the_rule(asmfw, study, line, name):  # noqa: F811
    out = study.folder / "out"
    asmfw("export model.asm -o labels")
    assert asmfw(line) == asmfw(line) == (0, "")
    (out / name).write_bytes((out / name).read_bytes() + b"\n# mine")
    for reason in ("has been changed", "nothing shows"):
        before = contents(out)
        code, error = asmfw(line)
        assert (code, contents(out)) == (1, before)
        assert name in error and reason in error and "--overwrite" in error
        shutil.rmtree(out)
        out.mkdir()
        (out / name).write_text("mine")
    assert asmfw(f"{line} --overwrite") == asmfw(line) == (0, "")
    assert (out / name).read_bytes() != b"mine"


def test_every_command_that_writes_has_the_option():
    for name, command in get_command(build_app()).commands.items():
        options = {parameter.name for parameter in command.params}
        replaces = "output" in options and name not in ("download", "review")
        assert ("overwrite" in options) == replaces, name


def test_one_command_leaves_anothers_files(asmfw, study):  # noqa: F811
    assert asmfw("segment model.asm cases.csv --workers 1 -o out")[0] == 0
    assert asmfw(f"train labels.csv {TRAIN} -o out/m.asm")[0] == 0
    assert asmfw("export model.asm -o m.h5")[0] == 0
    before = contents(study.folder)
    # No label has this value, so a refusal that came after the work would be another.
    assert "results.csv" in asmfw(f"evaluate cases.csv {TRAIN} --value 7 -o out")[1]
    assert "--overwrite" in asmfw(f"train cases.csv {TRAIN} --value 7 -o out/k0.nii.gz")[1]
    assert "--overwrite" in asmfw("import m.h5 -o out/m.asm")[1]
    assert contents(study.folder) == before


def test_one_scan_leaves_what_is_another_patients(asmfw, study):  # noqa: F811
    assert asmfw(f"{SEGMENT} -o m.nii.gz")[0] == 0
    assert asmfw(f"{SEGMENT.replace('0,0,0', '4,4,4')} -o m.nii.gz")[0] == 0
    shutil.copy("scan2.nii.gz", "scan0.nii.gz")
    before = contents(study.folder)
    assert "another scan" in asmfw(f"{SEGMENT} -o m.nii.gz")[1]
    assert "--overwrite" in asmfw(f"{SEGMENT} -o scan1.nii.gz")[1]
    assert contents(study.folder) == before


def test_a_cohort_keeps_a_case_that_was_corrected_alone(asmfw, study):  # noqa: F811
    cohort, mask = "segment model.asm cases.csv --workers 1 -o out", study.folder / "out/k0.nii.gz"
    asmfw(cohort)
    io.write_table("points.csv", [{"x": 45, "y": 0, "z": 0}])
    assert asmfw(f"{SEGMENT} --points points.csv -o out/k0.nii.gz") == (0, "")
    corrected = mask.read_bytes()
    assert asmfw(cohort) == (0, "")
    assert study.expected["k0.nii.gz"] != corrected == mask.read_bytes()


def test_no_option_is_dropped_by_being_repeated(capsys):
    for name, command in get_command(build_app()).commands.items():
        for option in command.params:
            if option.param_type_name != "option" or option.multiple:
                continue
            value = [] if option.is_flag else ["1"]
            again = [*option.opts, *option.secondary_opts][-1]
            with pytest.raises(SystemExit) as ended:
                main([name, option.opts[0], *value, again, *value])
            assert ended.value.code == 2
            assert "is given more than once" in capsys.readouterr().err


def test_a_setting_is_given_once(asmfw):
    code, error = asmfw("train cases.csv --set parts=1 --set parts=2 -o m.asm")
    assert code == 1 and "--set parts is given more than once" in error

"""The files decide what runs, and a failure says what to do next."""

import importlib
import os
import shlex
import shutil

import pytest

import asmfw
from asmfw.cli.app import main
from asmfw.conformance import as_test, check, spec
from asmfw_plugins.appearance.qda import QDA
from asmfw_plugins.correspondence.slice_landmarks import SliceLandmarks
from asmfw_plugins.shape.pca import PCA

REQUIREMENT = """
[[requirement]]
id = "mine-1"
statement = "Four shapes give few modes."
check = "shape.modes"
arguments = { cases = 4 }
at_most = 2
unit = "modes"
"""


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "my spec.toml").write_text(text)
        return tmp_path / "my spec.toml"

    return write


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code, *capsys.readouterr()


def test_an_interfaces_file_decides_what_runs(tmp_path, monkeypatch):
    shutil.copytree(spec.SPECS / "interfaces", tmp_path / "interfaces")
    monkeypatch.setattr(spec, "SPECS", tmp_path)
    assert all(outcome.passed for outcome in check("pca", only=["S13"]))
    path = tmp_path / "interfaces" / "shape.toml"
    path.write_text(path.read_text().replace("at_most = 3.01", "at_most = 2.9") + REQUIREMENT)
    outcomes = check("pca", only=["S13", "mine-1"])
    assert [(it.passed, round(it.measured, 3)) for it in outcomes] == [(False, 3)] * 4


def test_parameters_come_from_the_spec_and_the_requirement(write):
    quick = "[parameters]\nvariance = 0.01\n" + REQUIREMENT
    assert check("pca", write(quick), only=["mine-1"])[0].measured == 1
    overridden = quick + "parameters = { variance = 1.0 }"
    assert check("pca", write(overridden), only=["mine-1"])[0].measured == 3


def not_a_number(trial):
    return float("nan")


def test_anyones_function_is_a_check_and_nan_fails(write):
    own = REQUIREMENT.replace("shape.modes", f"{__name__}:not_a_number").replace("cases = 4", "")
    assert [it.passed for it in check("pca", write(own), only=["mine-1"])] == [False, False]


def test_a_failure_has_its_values_and_a_command_that_repeats_it(write, capsys):
    status, out, _ = run(capsys, "check", "tpdm", "--spec", write(REQUIREMENT))
    report = out[out.index("tpdm fails") :].splitlines()
    assert status == 1
    assert report[:3] == [
        "tpdm fails mine-1 (rings): Four shapes give few modes.",
        "  measured:  6 modes",
        "  allowed:   at most 2 modes",
    ]
    assert report[-1].startswith("tpdm: 31 of 33 checks passed")
    status, again, _ = run(capsys, *shlex.split(report[3])[2:])
    assert status == 1 and "\n".join(report[:4]) in again and "0 of 2 checks" in again


def test_a_passing_plugin_exits_with_zero(capsys):
    assert run(capsys, "check", "seed")[0] == 0


def test_the_pytest_function_fails_with_the_report(write):
    test = as_test("tpdm", write(REQUIREMENT))
    first, *_, last = test.pytestmark[0].args[1]
    test(*first)
    with pytest.raises(AssertionError, match="measured:  6 modes"):
        test(*last)


def test_an_error_points_into_the_plugin():
    class Crashes(PCA):
        def fit(self, aligned):
            return aligned[99]

    outcome = check(Crashes, only=["S2"])[0]
    assert not outcome.passed
    assert outcome.finding.startswith("IndexError: list index out of range (test_running.py, line")


LEARNED = {}


class Hoards(QDA):
    topologies = ("rings",)

    def fit(self, samples, rng):
        LEARNED.update(super().fit(samples, rng))
        return {}

    def score(self, state, scene, shape, reach):
        return super().score(LEARNED, scene, shape, reach)


def test_state_kept_outside_the_arrays_shows_in_another_process():
    here, there = check(Hoards, only=["A3", "A6"])
    assert here.passed and "KeyError" in there.finding


def test_a_list_is_not_a_correspondence():
    class Lists(SliceLandmarks):
        def fit(self, labels, map, rng):
            return self.extend({}, labels, map)

    assert "a list instead of a Correspondence" in check(Lists, only=["C2"])[0].finding


def test_the_other_process_follows_an_edit(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = "from asmfw_plugins.shape.tpdm import TPDM\n"
    source += "class Edited(TPDM):\n  def fit(self, a): return {}"
    (tmp_path / "edited.py").write_text(source.format("super().fit(a)"))
    module = importlib.import_module("edited")
    assert check(module.Edited, only=["S6"])[0].passed
    (tmp_path / "edited.py").write_text(source.format("super().fit(a).truncated(2)"))
    assert check(importlib.reload(module).Edited, only=["S6"])[0].passed


def test_a_crash_of_the_other_process_fails_only_that_plugin():
    here = os.getpid()

    class Dies(PCA):
        topologies = ("rings",)

        def fit(self, aligned):
            return PCA.fit(self, aligned) if os.getpid() == here else os._exit(1)

    assert "BrokenProcessPool" in check(Dies, only=["S6"])[0].finding
    assert check("tpdm", only=["S6"])[0].passed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[requirement", "not TOML"),
        ("[[requirements]]", "Did you mean 'requirement'"),
        (REQUIREMENT.replace("at_most = 2", ""), "requirement 1: nothing could fail"),
        (REQUIREMENT.replace("at_most = 2", "at_most = inf"), "finite"),
        (REQUIREMENT.replace("at_most", "atmost"), "Did you mean 'at_most'"),
        (REQUIREMENT.replace("statement =", "# "), "requirement 1: it has no statement"),
        (REQUIREMENT.replace("shape.modes", "shape.mode"), "'shape.mode' cannot be called"),
        (REQUIREMENT.replace("cases =", "count ="), "missing a required .*'cases'"),
        (REQUIREMENT.replace("mine-1", "S3"), "S3 is already in use"),
        (REQUIREMENT + 'capability = "incremental"', "mine-1 would never run"),
        ("[parameters]\nvarianse = 1", "Did you mean 'variance'"),
    ],
)
def test_a_bad_spec_is_named(write, text, message):
    with pytest.raises(asmfw.InputError, match=f"my spec.toml: .*{message}"):
        check("pca", write(text))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pcx"], "Did you mean 'pca'"),
        (["pca", "--only", "A1"], "no requirement A1 applies to pca"),
        (["pca", "--spec", "nowhere.toml"], "nowhere.toml: it cannot be read"),
        (["--only", "S1"], "Give its NAME"),
    ],
)
def test_a_mistake_gives_one_message(capsys, arguments, message):
    status, out, err = run(capsys, "check", *arguments)
    assert (status, out) == (1, "") and message in err

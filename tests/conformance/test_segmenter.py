"""Segmenters without PyTorch, and what comes of checking one that needs it."""

import subprocess
import sys

import pytest

from asmfw import InputError
from asmfw.conformance import as_test, check
from asmfw.conformance.running import Suite
from tests.conformance.broken.segmenter import Thresholds
from tests.conformance.test_pages import EXAMPLE
from tests.conformance.test_running import run

test_the_plugin_that_the_broken_ones_start_from = as_test(Thresholds)


def test_the_example_passes(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    from grey_levels import GreyLevels

    assert [str(it) for it in check(GreyLevels) if not it.passed] == []


def test_the_classes_of_unlabelled_scans_are_out_of_reach():
    class Peeks(Thresholds):
        def fit(self, training):
            return {"votes": sum(map(self.votes, [*training.scans, *training.unlabelled]))}

    assert "has no classes" in check(Peeks, only=["SG18"])[0].finding


def test_without_pytorch_its_plugin_is_named_and_passed_over(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(Suite, "outcomes", lambda suite, only: [suite.run(*suite.items()[0])])
    for arguments in (["aligned-unet"], []):
        status, out, err = run(capsys, "check", *arguments)
        assert (status, err) == (0, "")
        assert "aligned-unet was not checked: the recipe anatomy needs PyTorch" in out
    assert "seed: 1 of 1 checks passed" in out
    with pytest.raises(InputError, match="not checked"):
        check("aligned-unet")
    test = as_test("aligned-unet")
    with pytest.raises(pytest.skip.Exception, match="PyTorch"):
        test(*test.pytestmark[0].args[1][0])


def test_listing_the_plugins_does_not_import_pytorch():
    script = (
        "import contextlib, sys; from asmfw.cli.app import main\n"
        "for words in (['--help'], ['plugins'], ['plugins', 'aligned-unet']):\n"
        "    with contextlib.suppress(SystemExit): main(words)\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b"aligned-unet" in done.stdout and b"width" in done.stdout

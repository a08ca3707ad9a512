"""docs/api.md is true, and every public name has an example that runs."""

import doctest
import inspect
import re
from importlib import metadata

import pytest

import asmfw
from asmfw.plugin.registry import registry
from docs.reference import DOCS
from docs.reference import api as page

INTRODUCTION = (DOCS / "api.md").read_text(encoding="utf-8")


def test_it_lists_every_public_name_once():
    assert sorted(page.listed()) == sorted(page.expanded(" ".join(asmfw.__all__)))


def test_it_has_the_current_versions():
    assert f"| The package | {metadata.version('asmfw').rsplit('.', 1)[0]} |" in INTRODUCTION
    assert f"`asmfw.API_VERSION` | {asmfw.API_VERSION} |" in INTRODUCTION


@pytest.fixture(scope="module")
def names():
    exec(re.search(r"```python\n(.*?)```", INTRODUCTION, re.DOTALL)[1], defined := {})
    yield defined
    registry.cache_clear()


@pytest.mark.parametrize("name", [it for it in page.listed() if it not in page.VALUES])
def test_its_examples_run(name, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing, runner = page.named(name), doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(thing, name, globs=names):
        runner.run(test)
    assert not runner.failures
    # An error is explained by the call that raises it.
    assert runner.tries or (inspect.isclass(thing) and issubclass(thing, Exception))

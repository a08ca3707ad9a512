"""Every built-in plugin has a spec, and meets it and its interface's."""

import pytest

from asmfw.conformance import as_test
from asmfw.conformance.spec import SPECS, read_spec
from asmfw.plugin.registry import registry

BUILT_IN = sorted(name for name, entry in registry().plugins.items() if entry.package == "asmfw")

globals().update({f"test_{name.replace('-', '_')}": as_test(name) for name in BUILT_IN})


def test_all_of_them_load():
    assert not registry().problems
    assert {"pca", "knn"} <= set(BUILT_IN)


def test_plugins_and_specs_go_in_pairs():
    assert sorted(path.stem for path in (SPECS / "plugins").glob("*.toml")) == BUILT_IN


@pytest.mark.parametrize("name", BUILT_IN)
def test_its_spec_adds_requirements(name):
    assert read_spec(SPECS / "plugins" / f"{name}.toml").requirements

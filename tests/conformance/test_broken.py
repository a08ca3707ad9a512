"""Every requirement is failed by a plugin that is broken in that respect."""

import importlib

import pytest

from asmfw.conformance import check
from asmfw.conformance.spec import SPECS, interface_spec, read_spec
from asmfw.plugin.registry import INTERFACES
from tests.conformance.broken.common import BROKEN
from tests.conformance.broken.initializer import FindsAtSecondSight, NeverBelieves, NeverFinds

for interface in INTERFACES:
    importlib.import_module(f"tests.conformance.broken.{interface}")

PLUGIN_SPECS = sorted(SPECS.glob("plugins/*.toml"))
SOURCES = {
    **{it.id: None for name in INTERFACES for it in interface_spec(name).requirements},
    **{it.id: path for path in PLUGIN_SPECS for it in read_spec(path).requirements},
}


@pytest.mark.parametrize("requirement", SOURCES)
def test_a_broken_plugin_fails(requirement):
    assert requirement in BROKEN, "Add a plugin that fails it to tests/conformance/broken."
    plugin, error = BROKEN[requirement]
    outcomes = check(plugin, SOURCES[requirement], only=[requirement])
    assert outcomes
    for outcome in outcomes:
        assert not outcome.passed, str(outcome)
        # It must fail for the reason meant, and not because it crashes.
        assert error in outcome.finding if error else outcome.error is None, str(outcome)


@pytest.mark.parametrize("plugin", [NeverFinds, NeverBelieves, FindsAtSecondSight])
def test_absence_must_be_told_rightly_both_ways(plugin):
    assert [(it.passed, it.measured) for it in check(plugin, only=["I13"])] == [(False, 2)]


def test_no_broken_plugin_outlives_its_requirement():
    assert set(BROKEN) <= set(SOURCES)


@pytest.mark.parametrize("interface", INTERFACES)
def test_every_capability_has_a_requirement(interface):
    declarations, *others = interface_spec(interface).requirements
    checked = {requirement.capability for requirement in others} - {None}
    assert checked == set(declarations.arguments["capabilities"])
    assert all(f'"{word}"' in INTERFACES[interface].__doc__ for word in checked)

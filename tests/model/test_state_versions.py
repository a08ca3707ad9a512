"""Stored state is migrated or refused. It is never read with another meaning."""

import numpy as np
import pytest

from asmfw import Model, PluginError, Surface
from asmfw_plugins.appearance.mahalanobis import Mahalanobis
from asmfw_plugins.correspondence.registration_cssd import RegistrationCSSD
from asmfw_plugins.initializer.seed import Seed
from asmfw_plugins.quality.calibrated import Calibrated

OWNERS = [Surface, RegistrationCSSD, Seed, Mahalanobis, Calibrated]


@pytest.mark.parametrize("plugin", OWNERS)
def test_a_later_state_is_refused(plugin, classic_model, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(plugin, "state_version", plugin.state_version + 1)
        classic_model.save(tmp_path / "m.asm")
    with pytest.raises(PluginError, match=f"later version of the plugin '{plugin.name}'.*Upgrade"):
        Model.load(tmp_path / "m.asm")


@pytest.mark.parametrize("plugin", [Surface, Seed, Mahalanobis])
def test_an_earlier_state_without_a_migration_is_refused(
    plugin, classic_model, tmp_path, monkeypatch
):
    classic_model.save(tmp_path / "m.asm")
    monkeypatch.setattr(plugin, "state_version", 2)
    with pytest.raises(PluginError, match=f"version 1 of the state of the plugin '{plugin.name}'"):
        Model.load(tmp_path / "m.asm")


def test_an_earlier_state_is_migrated_once(classic_model, tmp_path, monkeypatch):
    def migrate(self, state, version):
        return {**state, "mean": state["mean"] + version}

    classic_model.save(tmp_path / "m.asm")
    monkeypatch.setattr(Mahalanobis, "state_version", 2)
    monkeypatch.setattr(Mahalanobis, "migrate", migrate)
    Model.load(tmp_path / "m.asm").save(tmp_path / "m.asm")
    for old, new in zip(classic_model.stages, Model.load(tmp_path / "m.asm").stages, strict=True):
        assert np.array_equal(new.state["mean"], old.state["mean"] + 1)

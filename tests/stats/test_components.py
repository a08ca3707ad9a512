"""Statistics describe the cohort, whatever model the search uses."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA

import asmfw
from asmfw import exchange, stats


@pytest.fixture(params=["organ", "tube", "debruijne", "labels"])
def model(request, kidneys):
    if request.param != "labels":
        return asmfw.Model.load(
            Path(__file__).parents[1] / f"released/format-1/{request.param}.asm"
        )
    cases = [asmfw.Case(it.id, label=it.label) for it in kidneys[:6]]
    return asmfw.train(cases, "organ", settings={"correspondence.landmarks": 200})


def test_modes_are_the_principal_components(model, tmp_path):
    expected = PCA(5).fit([shape.points.ravel() for shape in model.alignment[0]])
    shares = np.cumsum(expected.explained_variance_ratio_)
    assert stats.scores(model).std(axis=0, ddof=1) == pytest.approx(np.ones(5), abs=1e-3)
    exchange.write_particles(model, tmp_path / "meshes")
    exchange.write_statismo(model, tmp_path / "m.h5")
    meshes = exchange.read_corresponded(tmp_path / "meshes/meshes.csv")
    for same in (model, meshes, exchange.read_statismo(tmp_path / "m.h5")):
        assert stats.compactness(same).mean[:5] == pytest.approx(shares, abs=1e-4)
    assert stats.generalisation(model).mean == pytest.approx(
        stats.generalisation(meshes).mean, rel=0.02
    )

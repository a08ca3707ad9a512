import numpy as np
import pytest

import asmfw
from asmfw.model import cases


@pytest.mark.parametrize("budget", [0, 600_000])
def test_kept_crops_stay_within_their_budget_and_change_nothing(
    budget, monkeypatch, kidneys, classic_recipe, classic_model
):
    monkeypatch.setattr(cases, "KEPT_BYTES", budget)
    learn = asmfw.Learn(
        asmfw.Correspond(kidneys[:6], classic_recipe.correspondence), classic_recipe.stages
    )
    model = learn.update()
    references = [case.reference for case in learn.shapes.output.cases]
    kept = sum(volume.array.nbytes for it in references for volume, _ in it.kept.values())
    assert budget / 10 <= kept <= budget < sum(it.crop().array.nbytes for it in references)
    assert np.array_equal(model.stages[-1].state["mean"], classic_model.stages[-1].state["mean"])

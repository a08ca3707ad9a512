"""What a quality estimator says reaches the result, unless it is nonsense."""

from dataclasses import replace

import pytest

from asmfw import PluginError, Verdict
from asmfw_plugins.quality.calibrated import Calibrated


@pytest.fixture
def judged(classic_model, kidneys):
    def judged(verdict):
        class Fixed(Calibrated):
            def judge(self, state, fit):
                return verdict

        recipe = replace(classic_model.recipe, quality=Fixed())
        return replace(classic_model, recipe=recipe).segment_case(kidneys[7])

    return judged


def test_a_verdict_becomes_the_status_and_the_measures(judged):
    result = judged(Verdict(["it is odd", "it is small"], 0.7, (0.6, 0.9)))
    assert (result.status, result.message) == ("review", "it is odd; it is small.")
    assert [result.measures[f"quality{it}"] for it in ("_low", "", "_high")] == [0.6, 0.7, 0.9]


@pytest.mark.parametrize(
    ("verdict", "message"),
    [
        (Verdict(dice=95), "not 0 to 1"),
        (Verdict(dice=0.9, interval=(0.8, 1.1)), "not 0 to 1"),
        (Verdict("it is odd"), "one text instead of a list"),
    ],
)
def test_nonsense_names_the_plugin(judged, verdict, message):
    with pytest.raises(PluginError, match=f"quality plugin 'calibrated' returned .*{message}"):
        judged(verdict)

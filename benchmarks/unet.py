"""A plain U-Net, to compare with. It sees whole scans, and knows no pose.

So that only the method differs, it has the layers, the optimiser, the general augmentation and the
cleaning of the recipe anatomy. nnU-Net's own layers, trained with AdamW, learned far more slowly.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from asmfw import Prediction, Segmenter
from asmfw_plugins.segmenter._descent import Descent, steps_in
from asmfw_plugins.segmenter._learning import _sources
from asmfw_plugins.segmenter._looking import look
from asmfw_plugins.segmenter._network import Network
from asmfw_plugins.segmenter._plan import _COARSER, Level, Plan, make_plan
from asmfw_plugins.segmenter._survey import survey
from asmfw_plugins.segmenter._views import coarse_view


def network_for(plan):
    return Network(plan, Level.of(plan, is_fine=False), 32)


class PlainUNet(Segmenter):
    """One network, at the spacing and width of anatomy's fine one."""

    name: ClassVar[str] = "plain-unet"
    minutes: float = 1

    def fit(self, training):
        surveys = [survey(training.structures, it) for it in training.scans]
        plan = make_plan(surveys, self.minutes, 0)
        plan = replace(plan, cell=plan.cell / _COARSER, turns=False)
        sources = [_sources(plan, it)[0] for it in zip(training.scans, surveys, strict=True)]
        network, rng = network_for(plan), np.random.default_rng(0)
        steps = steps_in(self.minutes, plan, network)
        Descent(plan, network, steps, 1.0, "cpu").run(
            range(steps),
            lambda count: [sources[n] for n in rng.integers(len(sources), size=count)],
            rng,
            lambda step: None,
        )
        return {**plan.to_arrays(), **network.to_arrays("unet")}

    def apply(self, state, channels):
        plan, everywhere = Plan.from_arrays(state), np.outer([-1, 1], np.full(3, np.inf))
        network = network_for(plan).load(state, "unet")
        found = look(plan, network, coarse_view(plan, channels), everywhere, flips=True)
        return Prediction(found.on(channels[0].grid), [[]] * plan.structures)

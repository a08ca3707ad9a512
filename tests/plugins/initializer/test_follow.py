"""The made-up sacs that follow learns from."""

import numpy as np
import pytest

import asmfw
from asmfw_datasets.pipes import arch
from asmfw_plugins.initializer._following.lessons import Lesson
from asmfw_plugins.initializer.follow import Follow


def lesson_of(case):
    topology = asmfw.Centreline(60, 16)
    shape = asmfw.Shape(topology.landmarks(asmfw.trace_vessel(case.read_label())), topology)
    return Lesson.from_arrays(Follow().sample(case.image, shape, 7.0, np.random.default_rng(0)))


@pytest.mark.parametrize("thrombus", [False, True])
def test_sacs_are_filled_as_the_cohorts_own(thrombus):
    fillings = lesson_of(arch(1, sac=8, thrombus=thrombus)).fillings
    plain, rng = lesson_of(arch(2, sac=0)), np.random.default_rng(0)
    made = np.concatenate([plain.varied(fillings, rng).fillings for _ in range(5)])
    assert len(made) > 10
    # A sac's shoulders are lined too thinly to count.
    assert (np.isfinite(made).mean() > 0.25) == thrombus

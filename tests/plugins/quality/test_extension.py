import numpy as np
import pytest

from asmfw_plugins.quality._extension import usual_radii

# Good fits were commonly up to a tenth larger than the mean, and never smaller.
STATE = {"usual_features": np.outer([0.5, 0.5], np.eye(8)[6] * np.log(1.1))}


@pytest.mark.parametrize(
    ("radii", "expected"), [([21], [20, 20]), ([12, 15], [12, 20]), ([20, 33], [20, 30])]
)
def test_the_usual_sizes_reach_from_the_old_mean_to_the_new_cases(radii, expected):
    assert usual_radii(STATE, np.array(radii), 20) == pytest.approx(expected)


def test_a_second_update_keeps_the_sizes_of_the_first():
    state = STATE | {"radii": np.array([12, 20])}
    assert usual_radii(state, np.array([33]), 16) == pytest.approx([12, 30])

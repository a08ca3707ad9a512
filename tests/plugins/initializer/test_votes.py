import numpy as np
import pytest

from asmfw_plugins.initializer._votes import _Sightings, gradient


def test_each_output_rests_at_the_truth_and_is_pulled_towards_it():
    offsets = np.array([[0.2, -0.1, 0.3]])
    right = np.r_[20, offsets[0], offsets[0] / 3, 0, 0, 0][None]
    assert gradient(right, offsets)[0, :7] == pytest.approx(0, abs=1e-6)
    assert (gradient(right + 0.1, offsets)[0, 1:7] > 0).all()


def test_a_votes_error_rests_at_its_miss():
    offsets, misses = np.array([[4.0, 0, -2]]), np.array([0.5, 1, 2])
    outputs = np.r_[-20, 0, 0, 0, (offsets[0] + misses) / 3, np.log(misses)][None]
    assert gradient(outputs, offsets)[0, 7:] == pytest.approx(0, abs=1e-9)


def test_a_centre_has_its_share_of_the_votes_and_a_sure_vote_counts_more():
    centres = np.array([[0.0, 0, 0], [500, 0, 0], [0, 0, 500]])
    votes, errors = centres[[0, 0, 0, 1]], np.full((4, 3), 20.0)
    unused = np.empty(0)
    assert _Sightings(unused, unused, votes, errors).agreement(centres) == pytest.approx(
        [0.75, 0.25, 0]
    )
    errors[3] = 10
    assert _Sightings(unused, unused, votes, errors).agreement(centres) == pytest.approx(
        [3 / 7, 4 / 7, 0]
    )


@pytest.mark.parametrize("planes", [2, 10, 11, 20, 21])
def test_every_plane_of_a_large_scan_has_its_say(planes):
    votes, unused = np.zeros((40_000 // planes, planes, 3)), np.empty(0)
    votes[:, 0] = 500
    sightings = _Sightings(unused, unused, votes.reshape(-1, 3), np.ones((votes.size // 3, 3)))
    assert sightings.agreement(np.zeros((1, 3))) == pytest.approx(1 - 1 / planes, abs=0.03)

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asmfw import Constraints, FitState, Problem, align
from asmfw_plugins.optimizer._closed_paths import cheapest_closed_paths
from asmfw_plugins.optimizer.dp_weighted_lsq import DPWeightedLSQ
from asmfw_plugins.shape.tpdm_smooth import TPDMSmooth
from tests.geometry.tubes.known import ALONG, HUMP, circle, radii, random_tubes, rings_of, tube

MODEL = TPDMSmooth().fit(align(random_tubes(8))[0])
SAC = np.exp(-0.5 * ((ALONG - 0.5) / 0.18) ** 2)
START, TRUTH = tube(9 + 2 * SAC), tube(9 + 4 * SAC, x=2 * HUMP)


@given(st.integers(0, 9999), st.integers(3, 6), st.integers(1, 4), st.floats(0, 2), st.booleans())
def test_the_closed_path_agrees_with_brute_force(seed, points, candidates, penalty, ties):
    costs = np.random.default_rng(seed).uniform(0, 3, (2, points, candidates))
    costs = costs.round() if ties else costs
    every = np.array(list(itertools.product(range(candidates), repeat=points)))
    for ring, path in zip(costs, cheapest_closed_paths(costs, penalty), strict=True):
        paths = np.vstack([path, every])
        steps = np.abs(paths - np.roll(paths, 1, axis=1)).sum(axis=1)
        totals = ring[np.arange(points), paths].sum(axis=1) + penalty * steps
        assert totals[0] == pytest.approx(totals[1:].min())


def near_the_truth(shape, reach):
    """Log-posteriors that peak on TRUTH's wall."""
    offsets = 0.5 * np.arange(-reach, reach + 1)[:, None]
    candidates = shape.points[:, None] + offsets * shape.normals[:, None]
    centres = np.repeat(rings_of(TRUTH).mean(axis=1), 24, axis=0)[:, None]
    misses = np.linalg.norm(candidates - centres, axis=2) - radii(TRUTH).reshape(-1, 1)
    return np.maximum(-2 * misses**2, -7)


def fit(score, constraints=None, posterior=True, **options):
    problem = Problem(MODEL, score, 0.5, constraints or Constraints(), posterior)
    return list(DPWeightedLSQ(**options).iterate(problem, FitState(START)))


def error(state):
    return TRUTH.topology.contour_distances(state.shape.points, TRUTH.points).max()


def test_the_fit_finds_the_wall():
    states = fit(near_the_truth)
    assert len(states) == 5
    assert error(states[-1]) < 0.5
    assert states[-1].confidence.mean() > 0.8


def test_scores_without_a_posterior_count_only_up_to_a_constant():
    plain = fit(near_the_truth, posterior=False)[-1]
    raised = fit(lambda *arguments: near_the_truth(*arguments) - 4096, posterior=False)[-1]
    assert error(plain) < 0.5
    assert raised.shape.points == pytest.approx(plain.shape.points, abs=1e-3)


def test_a_doubtful_edge_weighs_little():
    def score(shape, reach):
        scores = near_the_truth(shape, reach)
        scores.reshape(15, 24, -1)[7] = np.linspace(-40, -6, 2 * reach + 1)
        return scores

    assert error(fit(score)[-1]) < 0.6
    assert error(fit(score, posterior=False)[-1]) > 1


def test_dynamic_programming_ignores_lone_false_edges():
    def score(shape, reach):
        scores = near_the_truth(shape, reach) - 0.5
        scores[::5, -1] = 0
        return scores

    assert error(fit(score)[-1]) < 0.5 < 1 < error(fit(score, smoothness=0)[-1])


def test_a_shape_stays_put_when_every_posterior_is_zero():
    (*_, state) = fit(lambda shape, reach: np.full((360, 2 * reach + 1), -800.0))
    assert state.shape.points == pytest.approx(START.points, abs=0.1)


def test_every_state_holds_the_drawn_slices_and_a_click_draws_its_neighbours():
    ends, click = (circle(8, (1, 0, 0), 24), circle(9, (0, 1, 56), 24)), np.array([[0, 15.5, 28]])
    states = fit(near_the_truth, Constraints(ends, click))
    for state in states:
        assert rings_of(state.shape)[[0, -1]] == pytest.approx(np.array(ends), abs=1e-6)
        assert state.shape.distance_to(click) < 1e-6
    unclicked = fit(near_the_truth, Constraints(ends))[-1].shape
    assert (rings_of(states[-1].shape) - rings_of(unclicked))[7, [1, -1], 1].min() > 0.3

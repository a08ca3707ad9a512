import numpy as np
import pytest

from asmfw_plugins import _network
from asmfw_plugins._network import packed, predict, sigmoid, train


def test_it_learns_a_known_probability():
    rng = np.random.default_rng(0)
    # Off centre and of unequal spread, so that a wrong standardisation shows.
    centre, spread = np.float32([1.5, -2, 1]), np.float32([1, 0.4, 1])
    plain = rng.uniform(-2, 2, (40_000, 3)).astype(np.float32)
    features, truth = centre + spread * plain, sigmoid(2 * plain[:, :1] * plain[:, 1:2] + 1)
    drawn = (rng.random(truth.shape) < truth).astype(np.float32)
    state = train(
        packed(features),
        drawn,
        lambda out, y: sigmoid(out) - y,
        widths=(32, 16, 1),
        epochs=12,
        rng=rng,
    )
    error = np.abs(sigmoid(predict(state, features)) - truth).mean()
    assert error < 0.025  # A constant misses by 0.3.


def test_its_slopes_are_those_of_the_loss(monkeypatch):
    seen, sizes = [], [2, 4, 3, 1]

    def record(parameters, slopes, *_):
        seen.append((parameters.astype(float), slopes.copy()))
        parameters += np.float32(0.01)

    def loss(parameters):
        values = np.zeros(2)  # Equal rows, standardised.
        for weights, bias in _network._layers(parameters, sizes):
            values = np.maximum(outputs := values @ weights + bias, 0)
        return _network.BATCH * (outputs[0] - 3) ** 2 / 2

    monkeypatch.setattr(_network, "_adam", record)
    rows, rng = np.ones((10, 2), np.int8), np.random.default_rng(0)
    train(rows, np.full((10, 1), 3.0), np.subtract, widths=sizes[1:], epochs=1, rng=rng)
    parameters, slopes = seen[5]
    steps = 1e-6 * np.eye(len(parameters))
    expected = [(loss(parameters + it) - loss(parameters - it)) / 2e-6 for it in steps]
    assert slopes == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_a_feature_out_of_range_saturates():
    assert packed(np.array([-100, -0.5, 4.5])).tolist() == [-127, -16, 127]


def test_prediction_is_the_plain_formula_in_any_number_of_blocks():
    rng = np.random.default_rng(0)
    shapes = {"w0": (5, 7), "b0": 7, "w1": (7, 2), "b1": 2}
    state = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    for rows in (0, 1, 2500):
        x = rng.normal(size=(rows, 5)).astype(np.float32)
        expected = np.maximum(x @ state["w0"] + state["b0"], 0) @ state["w1"] + state["b1"]
        assert predict(state, x) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("share", "expected"), [(0, 0), (0.25, 0.5), (1, 1)])
def test_tuning_moves_it_by_the_root_of_the_new_cases_share(share, expected):
    rng = np.random.default_rng(0)
    features = rng.normal((1.5, -1), (0.5, 1), (20_000, 2)).astype(np.float32)
    rows, line = packed(features), features @ np.float32([[1], [2]])
    known = {"w0": np.float32([[1], [2]]), "b0": np.float32([0])}
    state = train(
        rows, line + 0.25, np.subtract, widths=(1,), epochs=30, rng=rng, known=known, share=share
    )
    assert predict(state, features) == pytest.approx(line + 0.25 * expected, abs=0.02)

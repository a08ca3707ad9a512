import numpy as np
import pytest

from asmfw_plugins._network import packed, predict, sigmoid, train


def test_it_learns_a_known_probability():
    rng = np.random.default_rng(0)
    features = rng.uniform(-2, 2, (40_000, 3)).astype(np.float32) + np.float32([0, 0, 1])
    truth = sigmoid(2 * features[:, :1] * features[:, 1:2])
    drawn = (rng.random(truth.shape) < truth).astype(np.float32)
    state = train(
        packed(features),
        drawn,
        lambda out, y: sigmoid(out) - y,
        widths=(32, 16, 1),
        epochs=12,
        rng=rng,
    )
    assert (
        np.abs(sigmoid(predict(state, features)) - truth).mean() < 0.04
    )  # Guessing a half gives 0.3.


def test_prediction_is_the_plain_formula_in_any_number_of_blocks():
    rng = np.random.default_rng(0)
    shapes = {"w0": (5, 7), "b0": 7, "w1": (7, 2), "b1": 2}
    state = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    for rows in (0, 1, 2500):
        x = rng.normal(size=(rows, 5)).astype(np.float32)
        expected = np.maximum(x @ state["w0"] + state["b0"], 0) @ state["w1"] + state["b1"]
        assert predict(state, x) == pytest.approx(expected, abs=1e-5)

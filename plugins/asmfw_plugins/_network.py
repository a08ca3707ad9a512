"""The small multilayer perceptron that the learned plugins share: plain arrays and BLAS.

scikit-learn's takes neither soft targets nor a decaying rate under Adam, and needs its inputs
as floats, which would be four times the memory.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from asmfw import Array, Arrays, compiled

BATCH = 256
_RATE = 4e-3
_TUNING_PATH = 2.0  # The rate times the steps. Weights between two networks further apart are poor.
_DECAY = 0.3
_LEVELS = 32  # Of a stored feature, in one unit: features should lie within ±4.
_ROWS = 1024  # Evaluated at a time, so that the layers stay in the processor's cache.


def packed(features: Array) -> Array:
    """Training features as bytes."""
    return np.clip(np.rint(features * _LEVELS), -127, 127).astype(np.int8)


def predict(state: Arrays, features: Array) -> Array:
    """Outputs (n, outputs) for float32 features (n, inputs)."""
    layers = [
        (state[f"w{n}"], state[f"b{n}"])
        for n in itertools.takewhile(lambda n: f"w{n}" in state, itertools.count())
    ]
    blocks = (features[at : at + _ROWS] for at in range(0, max(len(features), 1), _ROWS))
    return np.concatenate([_forward(layers, block)[-1] for block in blocks])


def train(
    features: Array,
    targets: Array,
    gradient: Callable[[Array, Array], Array],
    *,
    widths: Sequence[int],
    epochs: float,
    rng: np.random.Generator,
    known: Arrays | None = None,
    share: float = 1.0,
) -> Arrays:
    """Fit to `packed` features by AdamW.

    `widths` are those of the hidden layers and the output. ``gradient(outputs, targets)`` is the
    derivative of each row's loss. A `known` network is tuned instead of a new one: the rows
    then come from further cases, which are `share` of all.
    """
    sizes = [features.shape[1], *widths]
    parameters, slopes, first, second = np.zeros(
        (4, sum((a + 1) * b for a, b in itertools.pairwise(sizes))), np.float32
    )
    layers, layer_slopes = _layers(parameters, sizes), _layers(slopes, sizes)
    some = features[:: max(len(features) // 20_000, 1)]
    mean, scale = (
        some.mean(axis=0).astype(np.float32),
        (1 / (some.std(axis=0) + 4)).astype(np.float32),
    )
    if known is None:
        for weights, _ in layers:
            weights[:] = rng.normal(0, np.sqrt(1 / len(weights)), weights.shape)
    else:
        # A feature that hardly varies in a few new cases may vary much in the old ones.
        scale = np.minimum(scale, np.float32(1 / _LEVELS))
        for n, (weights, bias) in enumerate(layers):
            weights[:], bias[:] = known[f"w{n}"], known[f"b{n}"]
        weights, bias = layers[0]
        weights /= _LEVELS * scale[:, None]
        bias += (mean * scale) @ weights
    origin = parameters.copy()

    steps, ones = max(int(epochs * len(features) / BATCH), 50), np.ones(BATCH, np.float32)
    inputs = np.empty((BATCH, sizes[0]), np.float32)
    peak = _RATE if known is None else min(_RATE, _TUNING_PATH / steps)
    for step in range(steps):
        rows = rng.integers(len(features), size=BATCH)
        _standardise(features, rows, mean, scale, inputs)
        *activations, outputs = _forward(layers, inputs)
        error = np.asarray(gradient(outputs, targets[rows]), dtype=np.float32)
        for n in reversed(range(len(layers))):
            np.matmul(activations[n].T, error, out=layer_slopes[n][0])
            np.matmul(ones, error, out=layer_slopes[n][1])
            if n:
                error = error @ layers[n][0].T
                _gate(error, activations[n])
        rate = peak * min((step + 1) / (0.03 * steps), 1 - step / steps)
        _adam(parameters, slopes, first, second, np.float32(rate), step + 1)
        if known is not None:  # Weights decay to what was known, and not to zero.
            parameters += np.float32(rate * _DECAY) * origin
    if known is not None:
        # Tuned on the new cases alone, it forgets the old. Weights between the two know both.
        parameters[:] = origin + np.float32(np.sqrt(share)) * (parameters - origin)

    # The standardisation is folded into the first layer.
    weights, bias = layers[0]
    bias -= (mean * scale) @ weights
    weights *= _LEVELS * scale[:, None]
    return {
        f"{kind}{n}": it
        for n, layer in enumerate(layers)
        for kind, it in zip("wb", layer, strict=True)
    }


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def _layers(flat: Array, sizes: Sequence[int]) -> list[tuple[Array, Array]]:
    layers, at = [], 0
    for a, b in itertools.pairwise(sizes):
        block = flat[at : at + (a + 1) * b].reshape(a + 1, b)
        layers.append((block[:-1], block[-1]))
        at += block.size
    return layers


def _forward(layers: Sequence[tuple[Array, Array]], inputs: Array) -> list[Array]:
    activations = [inputs]
    for weights, bias in layers[:-1]:
        activations.append(activations[-1] @ weights)
        _rectify(activations[-1], bias.copy())
    return [*activations, activations[-1] @ layers[-1][0] + layers[-1][1]]


@compiled
def _standardise(features: Array, rows: Array, mean: Array, scale: Array, out: Array) -> None:
    for n in range(len(rows)):
        row = features[rows[n]]
        for i in range(len(row)):
            out[n, i] = (np.float32(row[i]) - mean[i]) * scale[i]


@compiled
def _rectify(values: Array, bias: Array) -> None:
    for n in range(len(values)):
        for i in range(len(bias)):
            value = values[n, i] + bias[i]
            values[n, i] = value if value > 0 else np.float32(0)


@compiled
def _gate(error: Array, activations: Array) -> None:
    for n in range(len(error)):
        for i in range(error.shape[1]):
            error[n, i] = error[n, i] if activations[n, i] > 0 else np.float32(0)


@compiled
def _adam(
    parameters: Array, slopes: Array, first: Array, second: Array, rate: np.float32, step: int
) -> None:
    stride = np.float32(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    kept = np.float32(1 - rate * _DECAY)
    for i in range(len(parameters)):
        # The small terms keep a dead unit's moments from decaying into slow denormal numbers.
        first[i] += np.float32(0.1) * (slopes[i] + np.float32(1e-12) - first[i])
        second[i] += np.float32(0.01) * (slopes[i] * slopes[i] + np.float32(1e-10) - second[i])
        parameters[i] = kept * parameters[i] - stride * first[i] / np.sqrt(second[i])

"""What the second network says of a section: where the vessel is in it, how wide, and whether."""

from typing import NamedTuple

import numpy as np

from asmfw import Array, Arrays, plane_frame, unit
from asmfw_plugins._network import predict, sigmoid
from asmfw_plugins.initializer._following.view import View

OUTPUTS = 6  # Two of offset, the log radius, two of ellipticity, and the log-odds.
_GAIN = 4.0  # Of the first five, which makes their errors count as the last one's do.


class Reading(NamedTuple):
    centres: Array
    radii: Array
    ellipses: Array
    """(n, 3, 3): along a ray, the log radius is greater by ``ray @ ellipse @ ray``."""
    odds: Array


def frames_of(tangents: Array, main: Array) -> Array:
    """(n, 3, 3): the usual direction's frame, turned the shortest way onto each tangent."""
    tangents = tangents * np.where(tangents @ main < 0, -1, 1)[:, None]
    both, across = tangents + main, plane_frame(main)[:2]
    turned = across - (tangents @ across.T / (both @ main)[:, None])[..., None] * both[:, None]
    return np.hstack([turned, tangents[:, None]])


def read(
    network: Arrays, view: View, main: Array, centres: Array, radii: Array, lumen: float
) -> Reading:
    frames = frames_of(unit(np.gradient(centres, axis=0)), main)
    outputs = predict(network, view.sections(centres, frames, radii, lumen))
    x, y, size, a, b = np.clip(outputs[:, :5].T / _GAIN, -1, 1)
    moves = radii[:, None] * (x[:, None] * frames[:, 0] + y[:, None] * frames[:, 1])
    forms = np.moveaxis(np.array([[a, b], [b, -a]]), -1, 0)
    ellipses = frames[:, :2].swapaxes(1, 2) @ forms @ frames[:, :2]
    return Reading(centres + moves, radii * np.exp(size), ellipses, outputs[:, 5])


def targets(walls: Array, centres: Array, axes: Array, radii: Array) -> Array:
    """(n, 5): what it should say of true walls (n, rays, 3), seen from these sections."""
    seen = (walls - centres[:, None]) @ np.linalg.inv(axes * radii[:, None, None]) @ [1, 1j, 0]
    middles = seen.mean(axis=1)
    spokes = seen - middles[:, None]
    squares = np.mean(np.abs(spokes) ** 2, axis=1)
    forms = np.mean(spokes**2, axis=1) / squares
    return _GAIN * np.c_[middles.real, middles.imag, np.log(squares) / 2, forms.real, forms.imag]


def gradient(outputs: Array, wanted: Array) -> Array:
    """Huber's loss where there is a vessel, and the logistic loss of whether there is."""
    present = wanted[:, 5:]
    errors = present * np.clip(2 * (outputs[:, :5] - wanted[:, :5]), -1, 1)
    return np.hstack([errors, sigmoid(outputs[:, 5:]) - present])

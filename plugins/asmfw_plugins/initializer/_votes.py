"""What `auto`'s network says at each place, how it learns that, and what the places agree on.

Its outputs are the log-odds that the centre is near; the way to a near centre; the way to a
centre at any distance; and the log of that vote's likely error along each axis. All are in radii.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from asmfw import Array, Arrays
from asmfw_plugins._network import predict, sigmoid
from asmfw_plugins.initializer._coarse_view import View

OUTPUTS = 10
_NEAR = 0.55
_VOTE_UNIT = 3.0  # Keeps the votes of far places about as large as the other outputs.
_VOTE_WEIGHT = 0.15  # In the loss.
_LEAST_ERROR = 0.6  # The network is surer of its training cases than it can be of a new one.
_ENOUGH_SUPPORT = 5.0  # About as many places as lie near any point.
_ENOUGH_AGREEMENT = 0.5
_POLLED = 4000
_SHORTLIST = 60
_BLOCK = 4096


def gradient(outputs: Array, offsets: Array) -> Array:
    """Of a cross-entropy for nearness, a Huber loss for the aim, and a Laplace one for the vote."""
    odds, aim, vote, log_error = _parts(outputs)
    distance = np.linalg.norm(offsets, axis=1, keepdims=True)
    clear = (distance < _NEAR) | (distance > 1.5 * _NEAR)  # In between may go either way.
    miss = (vote - offsets) * np.exp(-log_error)
    return np.hstack(
        [
            (sigmoid(odds) - (distance < _NEAR)) * clear,
            np.clip(4 * (aim - offsets), -1, 1) * (distance < 2 * _NEAR),
            _VOTE_WEIGHT * np.clip(2 * miss, -1, 1),
            _VOTE_WEIGHT * np.maximum(1 - np.abs(miss), -2) / 2,
        ]
    )


def candidates(state: Arrays, view: View, drawn: Array) -> Iterator[tuple[Array, float]]:
    """Separate centres, best first, each with a belief from 0 to 1.

    Points that the user has `drawn` (n, 3) are on the structure, so only centres near them count.
    """
    places, near = view.places(), _NEAR * view.radius
    everywhere, allowed = _look(state, view, places), np.arange(len(places))
    if len(drawn):
        distance = cdist(places, drawn[:: len(drawn) // 50 + 1]).max(axis=1)
        allowed = allowed[distance <= max(1.7 * view.radius, distance.min() + 0.5 * view.radius)]
    best = allowed[np.argsort(-everywhere.nearness[allowed], kind="stable")[:_SHORTLIST]]
    aims = everywhere.aims[best]
    # A true centre is aimed at by the places round it, and is itself convincing.
    backers = (cdist(aims, aims) < near) * (everywhere.nearness[best] + 1e-9)
    support = backers.sum(axis=1)
    centres = backers @ aims / support[:, None]
    closer = _look(state, view, centres)
    beliefs = closer.nearness * view.grid.contains(centres)
    centres = (centres + closer.aims) / 2
    beliefs *= np.minimum(support / _ENOUGH_SUPPORT, 1)
    beliefs *= np.minimum(everywhere.agreement(centres) / _ENOUGH_AGREEMENT, 1)
    untried = np.ones(len(centres), bool)
    for n in np.argsort(-beliefs * support, kind="stable"):
        if untried[n]:
            untried &= np.linalg.norm(centres - centres[n], axis=1) > near
            yield centres[n], float(beliefs[n])


@dataclass(frozen=True, eq=False)
class _Sightings:
    """What was seen from some places. Lengths are in mm."""

    nearness: Array
    aims: Array
    votes: Array
    errors: Array

    def agreement(self, centres: Array) -> Array:
        """The share of the votes that each centre has. A sure vote counts for more."""
        # Not every nth, which can pick a single plane of the places' lattice.
        polled = np.random.default_rng(0).permutation(len(self.votes))[:_POLLED]
        votes, errors = self.votes[polled], self.errors[polled]
        weights = errors.prod(axis=1) ** (-2 / 3)
        misses = np.square((centres[:, None] - votes) / errors).mean(axis=2)
        return np.exp(-misses / 2) @ weights / weights.sum()


def _look(state: Arrays, view: View, points: Array) -> _Sightings:
    blocks = [points[at : at + _BLOCK] for at in range(0, len(points), _BLOCK)]
    outputs = np.concatenate([predict(state, view.features(block)) for block in blocks])
    odds, aim, vote, log_error = _parts(outputs)
    errors = view.radius * np.hypot(np.exp(log_error), _LEAST_ERROR)
    return _Sightings(
        sigmoid(odds[:, 0]), points + view.radius * aim, points + view.radius * vote, errors
    )


def _parts(outputs: Array) -> tuple[Array, Array, Array, Array]:
    log_error = np.clip(outputs[:, 7:], -2, 2)
    return outputs[:, :1], outputs[:, 1:4], _VOTE_UNIT * outputs[:, 4:7], log_error

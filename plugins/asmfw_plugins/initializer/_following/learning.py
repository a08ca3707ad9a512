"""Training the network that finds the vessel, and the one that reads its sections."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from asmfw import Array, Arrays
from asmfw_plugins._network import BATCH, predict, sigmoid, train
from asmfw_plugins.initializer._following import sections
from asmfw_plugins.initializer._following.course import Follower
from asmfw_plugins.initializer._following.lessons import Lesson

_COPIES = 80
_PLACES, _SECTIONS = 22, 14  # Examples that are made for each batch of training.


def network_of(state: Arrays, name: str) -> Arrays:
    return {key[len(name) + 1 :]: it for key, it in state.items() if key.startswith(f"{name}_")}


def learn(
    samples: Sequence[Arrays],
    batches: float,
    rng: np.random.Generator,
    known: Arrays | None = None,
    share: float = 1.0,
) -> Arrays:
    def fit(name: str, parts: list[Arrays], steps: float, **options: Any) -> Arrays:
        features, targets = (np.concatenate([it[key] for it in parts]) for key in parts[0])
        epochs, old = BATCH * steps / len(features), known and network_of(known, name)
        return train(features, targets, epochs=epochs, rng=rng, known=old, share=share, **options)

    main = _usual_direction(samples) if known is None else known["main"]
    copies = int(np.ceil(min(_COPIES, batches / 100) / len(samples)))
    each = batches / len(samples) / (1 + copies)
    far = int(7 * batches / len(samples)) + 1
    fillings = np.concatenate([Lesson.from_arrays(it).fillings for it in samples])
    places: list[Arrays] = []
    cuts: list[Arrays] = []
    for lesson in map(Lesson.from_arrays, samples):
        places.append(lesson.places(lesson.anywhere(far, rng), rng))
        for it in (lesson, *(lesson.varied(fillings, rng) for _ in range(copies))):
            places.append(it.places(it.near(int(_PLACES * each) + 8, rng), rng))
            cuts.append(it.sections(int(_SECTIONS * each) + 8, main, rng))

    finding = partial(fit, "places", places, gradient=_logistic, widths=(96, 48, 1))
    reading = partial(
        fit, "sections", cuts, gradient=sections.gradient, widths=(96, 48, sections.OUTPUTS)
    )
    # Hasty networks show what else looks like the vessel, and what would be followed past its ends.
    finder, reader = finding(batches / 8), reading(batches / 8)
    for lesson in map(Lesson.from_arrays, samples):
        places.append(lesson.places(_lookalikes(finder, lesson, far, rng), rng))
        follower = Follower(reader, main, lesson.view, lesson.greys.grid, None)
        for walls in follower.beyond(lesson.centres, lesson.radii):
            past = replace(lesson, walls=walls)
            places.append(lesson.places(past.near(far // 5 + 4, rng), rng))
            cuts.append(past.sections(far // 7 + 4, main, rng))
            cuts[-1]["targets"][:, -1] = 0
    networks = {"places": finding(batches), "sections": reading(batches)}
    state = {f"{name}_{key}": it for name, own in networks.items() for key, it in own.items()}
    return state | {"main": main, "radius": samples[0]["radius"]}


def _logistic(odds: Array, inside: Array) -> Array:
    return sigmoid(odds) - inside


def _lookalikes(finder: Arrays, lesson: Lesson, count: int, rng: np.random.Generator) -> Array:
    points = lesson.anywhere(10 * count, rng)
    points = points[lesson.inside.sample(points) == 0]
    odds = predict(finder, lesson.view.places(points))[:, 0]
    alike = points[np.argsort(-odds, kind="stable")[: count // 8 + 1]].repeat(8, axis=0)
    return alike + rng.normal(0, lesson.radius / 3, alike.shape)


def _usual_direction(samples: Sequence[Arrays]) -> Array:
    steps = np.concatenate([np.diff(it["walls"].mean(axis=1), axis=0) for it in samples])
    main = np.linalg.eigh(steps.T @ steps)[1][:, -1]
    return main * np.sign(main[np.abs(main).argmax()])

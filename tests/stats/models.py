"""Small models whose landmarks are in true correspondence."""

import numpy as np

from asmfw import LinearModel, Model, Rings, Shape, TrainingShape, align
from asmfw.cli.app import main
from asmfw_datasets.known_correspondence import phantom, sphere


def model_of(shapes, *, subjects=None, mirror=None, **columns):
    """`shapes` are as they are modelled."""
    cases = tuple(
        TrainingShape(
            f"c{n}",
            f"s{n if subjects is None else subjects[n]}",
            shape.mirrored() if mirror and mirror[n] else shape,
            bool(mirror and mirror[n]),
            {name: str(values[n]) for name, values in columns.items()},
        )
        for n, shape in enumerate(shapes)
    )
    return Model(LinearModel.from_shapes(align(shapes)[0]), training=cases)


def organs(count, landmarks=200, first=0):
    return [phantom(first + seed).shape(landmarks) for seed in range(count)]


def ellipsoid(*half_axes, landmarks=300):
    directions, surface = sphere(landmarks)
    return Shape(directions * half_axes, surface)


def tube(seed, sac=0.0):
    """Eight rings of sixteen, with a bend, a swelling and an oval section that vary."""
    rng = np.random.default_rng([seed, 9])
    t, angle = np.linspace(0, 1, 8)[:, None], np.linspace(0, 2 * np.pi, 16, endpoint=False)
    hump = np.sin(np.pi * t)
    radius = rng.normal(10, 1) * (1 + (sac + rng.normal(0.2, 0.06)) * hump)
    x = radius * rng.normal(1, 0.05) * np.cos(angle) + rng.normal(0, 3) * hump
    z = rng.normal(80, 8) * t + 0 * angle
    points = np.stack([x, radius * np.sin(angle), z], axis=-1).reshape(-1, 3)
    return Shape(points + rng.normal(0, 30, 3), Rings(8, 16))


def run(*arguments):
    """The command's exit status."""
    try:
        main(list(map(str, arguments)))
    except SystemExit as stop:
        return stop.code
    return 0

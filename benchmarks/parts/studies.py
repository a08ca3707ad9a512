"""Tests of shape on covariates: false findings, and a planted bump."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import asmfw
from asmfw import Case, LinearModel, Model, io, stats
from asmfw.stats.design import Design
from asmfw.stats.permutation import permutation_test
from asmfw.stats.relief import relief
from asmfw.stats.training import aligned_points, group_means, spanned, subjects_of
from asmfw_datasets.known_correspondence import BULGE_DIRECTION, phantom, sphere
from benchmarks.harness import Table
from benchmarks.parts.correspondence import femurs

TRIALS, BUMPS, BUMP_WIDTH = 1000, 20, 10.0


def run() -> Iterator[Table]:
    model = asmfw.train(femurs())
    yield from (false_findings(model), bump_on_femurs(model), bump_on_meshes())


def _confounded(
    model: Model, rng: np.random.Generator, *, real: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For each case: a group that tells nothing of shape but through a stature, and that."""
    subjects = subjects_of(model.training)
    sizes = group_means(np.log([[it.shape.radius] for it in model.training]), subjects)[:, 0]
    stature = (sizes - sizes.mean()) / sizes.std() + rng.normal(0, 0.3, len(sizes))
    stature = stature if real else rng.normal(size=len(sizes))
    leaning = stature + rng.normal(0, 0.7, len(sizes))
    return (leaning > np.median(leaning))[subjects], stature[subjects]


def false_findings(model: Model) -> Table:
    points, subjects = aligned_points(model, keep_size=True), subjects_of(model.training)
    mean, rng = model.shape_model.mean.with_points(points.mean(axis=0)), np.random.default_rng(0)
    # The last row is what one unit of a made-up stature adds.
    moves = np.r_[points - mean.points, [0.1 * (mean.points - mean.centroid)]]
    responses = [
        spanned(moves.reshape(len(moves), -1)),
        (moves * mean.normals).sum(axis=2)[:, ::4],
        relief(mean, mean.points + moves)[:, ::4],
        np.c_[[*(it.shape.volume for it in model.training), 0.3 * mean.volume]],
    ]
    sides = np.array([it.mirror for it in model.training])

    def coins() -> np.ndarray:
        return (rng.permutation(subjects.max() + 1) % 2 == 1)[subjects]

    def trial(x, z=None, *, added=0.0, who=subjects) -> list[float]:
        columns = {"x": x} if z is None else {"x": x, "z": z}
        cases = [
            replace(it, subject=str(who[n]), covariates={k: str(v[n]) for k, v in columns.items()})
            for n, it in enumerate(model.training)
        ]
        design = Design.of(cases, ["x"], list(columns)[1:])
        whole, *maps = (it[:-1] + np.outer(added, it[-1]) for it in responses)
        _, p, found = permutation_test(design, design.terms[0], np.eye(1), whole, maps, 99, rng)
        return [p, *(it.p.min() for it in found)]

    def grown(*, allowed_for: bool) -> list[float]:
        group, stature = _confounded(model, rng, real=False)
        return trial(group, stature if allowed_for else None, added=stature)

    designs = {
        "Two groups": lambda: trial(coins()),
        "Groups differ in a stature that enlarges the bones": lambda: grown(allowed_for=True),
        "Groups differ in these bones' own size": lambda: trial(*_confounded(model, rng)),
        "Paired sides, swapped in half of the subjects": lambda: trial(sides ^ coins()),
        "Wrongly: the stature is not allowed for": lambda: grown(allowed_for=False),
        "Wrongly: each bone is its own subject": lambda: trial(coins(), who=np.arange(len(sides))),
    }
    rows, tests = [], ("Whole shape", "Any landmark", "Any relief", "Volume")
    for name, draw in designs.items():
        count = TRIALS // 5 if name.startswith("Wrongly") else TRIALS
        rates = (np.array([draw() for _ in range(count)]) <= 0.05).mean(axis=0)
        shown = {test: f"{rate:.1%}" for test, rate in zip(tests, rates, strict=True)}
        rows.append({"Design": name, "Trials": count} | shown)
    return Table(
        "False findings",
        "The 33 real femurs of 18 people, with size kept, are given made-up covariates. The table "
        "says how often p ≤ 0.05, with 99 permutations and maps of every fourth landmark. The "
        "target is 5%; in 1,000 trials, chance alone gives 3.6% to 6.4% in 19 cells of 20.\n\n"
        "In the second and third rows the confounder is allowed for. The third misses the target: "
        "a term is allowed for as a straight line, and every trial there shares these 18 people's "
        "departures from that line. The last two rows state the design wrongly, on purpose.",
        rows,
    )


def bump_on_femurs(model: Model) -> Table:
    rng, mean = np.random.default_rng(0), model.shape_model.mean
    peaks: dict[str, list[float]] = {"outward": [], "relief": []}
    for trial in range(BUMPS):
        away = np.linalg.norm(mean.points - rng.choice(mean.points), axis=1)
        bump, cases = np.exp(-0.5 * (away / BUMP_WIDTH) ** 2), []
        for case, group, stature in zip(model.training, *_confounded(model, rng), strict=True):
            shape, columns = case.modelled.displaced(group * bump), {"x": group, "z": stature}
            covariates = {name: str(it) for name, it in columns.items()}
            cases.append(replace(case, shape=shape, mirror=False, covariates=covariates))
        modes = LinearModel.from_shapes(asmfw.align([it.shape for it in cases])[0])
        planted = Model(modes, training=tuple(cases))
        (effect,) = stats.regress(
            planted, "x", adjust="z", permutations=499, random_state=trial
        ).effects
        for name, found in peaks.items():
            estimate = getattr(effect, name)
            if estimate.p[peak := estimate.t.argmax()] <= 0.05:
                found.append(away[peak])
    return Table(
        "A bump of 1 mm on real femurs",
        f"A Gaussian bump (σ = {BUMP_WIDTH:.0f} mm) is added at a random place to the landmarks of "
        "half the subjects, who also differ in stature. It is found if the map's largest t is "
        "significant and lies within σ of its centre. With 18 subjects, this is a test of power.",
        [
            {
                "Map": name,
                "Found": f"{sum(it <= BUMP_WIDTH for it in found)} of {BUMPS}",
                "A significant peak elsewhere": sum(it > BUMP_WIDTH for it in found),
            }
            for name, found in peaks.items()
        ],
    )


def bump_on_meshes() -> Table:
    rng, directions = np.random.default_rng(0), sphere(2000)[0]
    centre, cases, tops = (directions @ BULGE_DIRECTION).argmax(), [], []
    with tempfile.TemporaryDirectory() as folder:
        for n in range(60):
            shape, group = phantom(n).shape(2000), n % 2
            stature = rng.normal(group, 1)
            shape = shape.with_points(shape.points * (1, 1, 1 + 0.05 * stature))
            away = np.linalg.norm(shape.points - shape.points[centre], axis=1)
            shape = shape.displaced(group * np.exp(-0.5 * (away / (BUMP_WIDTH / 2)) ** 2))
            io.write_mesh(path := Path(folder, f"{n}.ply"), *shape.mesh)
            covariates = {"x": str(group), "z": str(stature)}
            cases.append(Case(f"c{n}", label=path, covariates=covariates))
            tops.append(shape.points[centre])
        model = asmfw.train(cases, settings={"correspondence.landmarks": 600})
    (effect,) = stats.regress(model, "x", adjust="z", permutations=999).effects
    offsets = [it.shape.points - top for it, top in zip(model.training, tops, strict=True)]
    away = np.linalg.norm(offsets, axis=2).mean(axis=0)
    maps, at = {"outward": effect.outward, "relief": effect.relief}, away.argmin()
    return Table(
        "A bump of 1 mm, from meshes to the map",
        "One study of 60 kidney-sized phantoms, half of which have a bump "
        f"(σ = {BUMP_WIDTH / 2:.0f} mm) and are taller. Here `train` must find the 600 landmarks "
        "itself. Distances are means over the cases.",
        [
            {
                "Map": name,
                "Largest t to the bump's centre, mm": away[it.t.argmax()],
                "Its corrected p": it.p[it.t.argmax()],
                "Height at the centre, mm": it.value[at],
                "95% interval": f"{it.low_95[at]:.2f} to {it.high_95[at]:.2f}",
            }
            for name, it in maps.items()
        ],
    )

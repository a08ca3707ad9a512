"""Correspondence on real femurs, against anatomists' landmarks and beside a peer."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import asmfw
from asmfw import Cohort, LinearModel, Model, Shape, Surface, io, stats
from asmfw.io.marks import read_marks
from asmfw.model.named_landmarks import misses
from benchmarks.harness import Table, data

MODES = 5
CPD = {"alpha": 200, "beta": 0.5, "k": 40, "tolerance": 1e-9, "max_iterations": 40}


def run() -> Iterator[Table]:
    found = {recipe: trained(recipe) for recipe in ("shapes", "organ")}
    yield from tables(found | {"CPD": drifted(found["shapes"][0])})


def femurs() -> Cohort:
    return Cohort.open(data("femur-meshes/all.csv"), needs=("label",))


def trained(recipe: str) -> tuple[Model, float]:
    """The model, and its CPU seconds once the kernels are compiled."""
    asmfw.train(femurs()[:2], recipe, workers=1)
    start = time.process_time()
    return asmfw.train(femurs(), recipe, workers=1), time.process_time() - start


def surfaces() -> dict[str, Shape]:
    meshes = {case.id: (io.read_mesh(case.label), case.mirror) for case in femurs()}
    return {
        id: Shape(points, Surface(faces)).mirrored() if mirror else Shape(points, Surface(faces))
        for id, ((points, faces), mirror) in meshes.items()
    }


def drifted(ours: Model) -> tuple[Model, float]:
    """Coherent point drift of the most typical case. It is given each case's pose from `ours`."""
    from biocpd import DeformableRegistration

    seconds, given, cases = 0.0, surfaces(), []
    mean, aligned = ours.shape_model.mean, ours.alignment[0]
    typical = ours.training[np.argmin([np.linalg.norm(it.points - mean.points) for it in aligned])]
    reference = asmfw.decimated(given[typical.id], len(mean.points))
    for case in ours.training:
        pose = asmfw.similarity(typical.modelled.points, case.modelled.points)
        source, surface = asmfw.transform(pose, reference.points), given[case.id]
        target = asmfw.decimated(surface, 2 * len(source)).points
        centre, size = source.mean(axis=0), source.std(axis=0).max()
        x, y = (target - centre) / size, (source - centre) / size
        start = time.process_time()
        moved = DeformableRegistration(X=x, Y=y, sigma2=(5 / size) ** 2, **CPD).register()[0]
        seconds += time.process_time() - start
        shape = reference.with_points(asmfw.closest_points(*surface.mesh, moved * size + centre)[0])
        cases.append(replace(case, shape=shape.mirrored() if case.mirror else shape))
    modes = LinearModel.from_shapes(asmfw.align([it.modelled for it in cases])[0])
    return Model(modes, training=tuple(cases)), seconds


def errors(model: Model) -> dict[str, list[float]]:
    cases = {it.id: it for it in model.training}
    marks = read_marks(data("femur-meshes/landmarks.csv"))
    return misses([it for it in marks if it.case in cases], cases)


def tables(found: dict[str, tuple[Model, float]]) -> Iterator[Table]:
    given, accuracy, quality = surfaces(), [], []
    each = {name: errors(model) for name, (model, _) in found.items()}
    for name, (model, seconds) in found.items():
        missed = np.concatenate(list(each[name].values()))
        accuracy.append(
            {
                "Method": name,
                "Mean, mm": missed.mean(),
                "95th percentile": np.percentile(missed, 95),
                "Worst": missed.max(),
                "12 mm or more": f"{np.sum(missed >= 12)} of {len(missed)}",
                "CPU seconds": seconds,
            }
        )
        fits = [stats.surface_distance(it.modelled, given[it.id]) for it in model.training[::4]]
        quality.append(
            {
                "Method": name,
                "Compactness": f"{stats.compactness(model).mean[MODES - 1]:.1%}",
                "Generalisation, mm": stats.generalisation(model, modes=[MODES]).mean[0],
                "Specificity, mm": stats.specificity(model, modes=[MODES]).mean[0],
                "Landmarks' mesh to the bone, mm": np.mean(fits),
            }
        )
    yield Table(
        "Named landmarks",
        "All 33 femurs are given 1,200 landmarks. On 18 of them, 22 named points are each the "
        "median of five raters. Each point is carried from the other subjects, and the error is "
        "its distance from the raters'. `shapes` was developed on these femurs, so no bone here is "
        "unseen, and hip bones were not measured. The targets for `shapes` are a mean of 2.2 mm, "
        "60 seconds, and a worst error under 12 mm, which is missed. "
        "Seconds are on one thread, and include reading."
        "\n\n`shapes` and `organ` are recipes. The peer is coherent point drift (biocpd), from the "
        "most typical femur and then projected onto each surface. It is given our poses, and its "
        "settings are the best of nine on six of the marked femurs. Its seconds are for the "
        "registration alone. ShapeWorks and SlicerSALT were not run.",
        [*accuracy, {"Method": "Target", "Mean, mm": 2.2, "Worst": "under 12", "CPU seconds": 60}],
    )
    yield Table(
        "The shape models",
        f"With {MODES} modes, as [Statistics](../statistics.md) defines the measures. Each method "
        "placed its landmarks once, on the whole cohort. The last column, on every fourth femur, "
        "shows whether a method looks good by missing detail. Compactness is the share of "
        "variance, so higher is better; in the other columns, lower is.",
        quality,
    )
    worst = sorted(each["shapes"], key=lambda it: -max(each["shapes"][it]))[:3]
    yield Table(
        "The three hardest points",
        "Mean and worst error in mm. The first is marked at the highest point of a long crest, "
        "which on one femur is at the crest's other end.",
        [
            {"Point": point}
            | {k: f"{np.mean(it[point]):.1f}, {max(it[point]):.1f}" for k, it in each.items()}
            for point in worst
        ],
    )

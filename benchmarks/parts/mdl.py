"""Minimum description length, and the cleaning of labels."""

import time

import numpy as np

import asmfw
from asmfw import LinearModel, align, serial_map
from asmfw.geometry.meshing.cleaning import clean, select_parts
from asmfw.model.cases import TrainingCase
from asmfw.stats import surface_distance
from asmfw.stats.point_fit import reconstructions
from asmfw_datasets.boxes import boxes, bump_tip
from asmfw_plugins.correspondence._mdl_cost import description_length
from asmfw_plugins.correspondence._mdl_descent import mean_of
from asmfw_plugins.correspondence.mdl_thodberg import MDLThodberg
from benchmarks.harness import Table, data

KIDNEYS, HIPPOCAMPI = "abdomen-ct/kidneys.csv", "hippocampus-mr/all.csv"
RUNS = {"its start": {"iterations": 0}, "optimised": {}}


def cases_of(manifest):
    return list(asmfw.Cohort.open(data(manifest), needs=("label",)))


def labels_only(manifest):
    return [
        asmfw.Case(id=case.id, label=case.read_label(), mirror=case.mirror)
        for case in cases_of(manifest)
    ]


def on_processor(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def correspond(cases, **settings):
    labels, rng = [TrainingCase(case) for case in cases], np.random.default_rng(0)
    found, seconds = on_processor(MDLThodberg(**settings).fit, labels, serial_map, rng)
    return found.shapes, seconds


def surface_of(mask):
    return asmfw.isosurface(asmfw.smooth_field(mask))


def figures(shapes, surfaces):
    """Of the final landmarks, not of those that the optimiser worked on."""
    aligned, points = align(shapes)[0], np.array([shape.points for shape in shapes])
    variances = LinearModel.from_shapes(aligned).variances / points.shape[1]
    left_out = [
        LinearModel.from_shapes(aligned[:n] + aligned[n + 1 :]).fit(shape)
        for n, shape in enumerate(shapes)
    ]
    cut = MDLThodberg().noise ** 2
    return {
        "description length": description_length(points, mean_of(shapes).points, cut)[0],
        "variance, mm²": float(variances.sum()),
        "first mode, %": float(100 * variances[0] / variances.sum()),
        "leave one out, mm": float(np.mean(list(map(surface_distance, left_out, surfaces)))),
        "mesh to label, mm": float(np.mean(list(map(surface_distance, shapes, surfaces)))),
        "folded faces": sum(int(shape.topology.folded(shape.points).sum()) for shape in shapes),
    }


def sliding_bump():
    cases, rows = boxes(11), []
    surfaces = [surface_of(TrainingCase(case).mask()) for case in cases]
    tips = np.array([bump_tip(position) for position in np.linspace(-1, 1, len(cases))])
    for name, settings in RUNS.items():
        shapes, _ = correspond(cases, **settings)
        tip = shapes[len(cases) // 2].points[:, 2].argmax()
        error = np.linalg.norm([shape.points[tip] for shape in shapes] - tips, axis=1).mean()
        rows.append({"MDL": name, **figures(shapes, surfaces), "tip error, mm": float(error)})
    method = (
        "Eleven boxes whose bump slides 28 mm. The target is essentially one mode, without "
        "collapse. Variance is a landmark's mean, over all modes. Distances are means, from "
        "surface to surface. Leave one out rebuilds a case from the others' modes; the "
        "correspondence has seen it. Tip error is how far the landmark on the middle box's tip "
        "is from the other tips."
    )
    return Table("A sliding bump", method, rows)


def kidneys(cases):
    surfaces, rows = [surface_of(TrainingCase(case).mask()) for case in cases], []
    for name, settings in RUNS.items():
        overrides = {f"correspondence.{key}": value for key, value in settings.items()}
        model = asmfw.train(cases[:20], "spiegel-mdl", settings=overrides)
        counts = np.array([5, len(model.shape_model.variances)])
        errors = [
            [surface_distance(fit, surface) for fit in reconstructions(model, surface, counts)]
            for surface in surfaces[20:]
        ]
        shapes = [case.shape for case in model.training]
        unseen = zip(("unseen, 5 modes, mm", "unseen, mm"), np.mean(errors, axis=0), strict=True)
        rows.append({"MDL": name, **figures(shapes, surfaces[:20]), **dict(unseen)})
    method = (
        "The first 20 kidneys of abdomen-ct, measured as the boxes are. The target is a lower "
        "description length, variance and error than at the start. Unseen is the model fitted to "
        "the surfaces of the other ten patients' kidneys, which the correspondence never saw."
    )
    return Table("Twenty kidneys", method, rows)


def speed(cases):
    hippocampi = labels_only(HIPPOCAMPI)
    runs = [("kidneys", cases[:20], count) for count in (1281, 2562, 5124)]
    runs += [("hippocampi", hippocampi[:count], 2562) for count in (20, 160)]
    rows = []
    for name, some, landmarks in runs:
        _, seconds = correspond(some, landmarks=landmarks)
        row = {"labels": f"{len(some)} {name}", "landmarks": landmarks, "seconds": seconds}
        row["ms a case and landmark"] = 1000 * seconds / len(some) / landmarks
        if (name, landmarks) == ("kidneys", 2562):
            row |= {"target": "60 s", "paper": "16–20 h"}
        rows.append(row)
    method = (
        "Processor time on one thread, from labels in memory to landmarks, with the kernels "
        "compiled. Time is linear in landmarks if the time for each does not rise."
    )
    return Table("Time", method, rows)


def is_sphere(mask):
    pieces, euler = asmfw.pieces_of(surface_of(mask))
    return bool(euler == 1 and not pieces.any())


def cleaning():
    rows = []
    for manifest in (KIDNEYS, "kidney-labels/healthy.csv", "abdomen-ct/spleen.csv", HIPPOCAMPI):
        results = []
        for case in cases_of(manifest):
            label, _ = select_parts(case.read_label(), parts=1, seed=case.read_prompt().seed)
            (mask, _), seconds = on_processor(clean, label)
            changed = np.mean(mask.array != label.mask_on(mask.grid).array) / mask.array.mean()
            results.append((is_sphere(label), is_sphere(mask), 100 * changed, 1000 * seconds))
        before, after, changes, times = np.transpose(results)
        row = {"labels": manifest, "cases": len(results)}
        row |= {"spheres before": int(before.sum()), "spheres after": int(after.sum())}
        row |= {"median change, %": np.median(changes), "largest change, %": changes.max()}
        rows.append(row | {"median ms": np.median(times), "most ms": times.max()})
    method = (
        "A sphere is a smooth surface of one piece without a handle. The target is every case. "
        "Change counts the voxels of filled cavities and closed handles, against the volume."
    )
    return Table("Cleaning", method, rows)


def run():
    yield sliding_bump()
    cases = labels_only(KIDNEYS)
    yield kidneys(cases)
    yield speed(cases)
    yield cleaning()

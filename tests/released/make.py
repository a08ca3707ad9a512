"""Pins what a release writes: `python tests/released/make.py FOLDER`, run with that release.

Run it once for each new format version, into a new folder. Never make an old folder again.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import asmfw
from asmfw_datasets.organs import kidney
from asmfw_datasets.tubes import straight_tube

LEARNED = {
    "appearance.examples": 16,
    "appearance.samples": 40_000,
    "appearance.hidden": [24, 12],
    "rehearsals": 20,
}
SPIEGEL = {"correspondence.landmarks": 162, "appearance.length": 5, "rehearsals": 20}
RINGS = {"correspondence.rings": 8, "correspondence.points": 16}
DE_BRUIJNE = RINGS | {"correspondence.points": 12, "shape.z_modes": 4, "shape.harmonics": 3}
RECIPES = {
    "organ": LEARNED
    | {"correspondence.landmarks": 200, "shape.functions": 6, "initializers.1.batches": 3000},
    "spiegel-cssd": SPIEGEL,
    "spiegel-ssd": SPIEGEL,
    "spiegel-mdl": SPIEGEL | {"correspondence.iterations": 30},
    "tube": LEARNED | RINGS | {"shape.z_modes": 4},
    "debruijne": DE_BRUIJNE | {"appearance.k": 20, "appearance.length": 5},
    "debruijne-linear": DE_BRUIJNE,
    "debruijne+qda": DE_BRUIJNE | {"appearance": "qda"},  # No recipe has this plugin.
}


def organ(seed):
    """Odd ones are left kidneys."""
    case = kidney(seed, spacing=(3.0, 3.0, 4.0))
    case = replace(case, subject=f"subject_{seed // 2}", covariates={"age": 40 + 3 * seed})
    if seed % 2 == 0:
        return case
    x, y, z = case.seed
    image, label = case.image.mirrored(), case.label.mirrored()
    return replace(case, image=image, label=label, seed=(-x, y, z), mirror=True)


def tube(seed):
    sizes = {"radius": 7 + 0.5 * (seed * 3 % 7), "bulge": seed * 5 % 4, "tilt": 2.0 * seed}
    case = straight_tube(seed, azimuth=50.0 * seed, spacing=(1.5, 1.5, 2.5), **sizes)
    return replace(case, covariates={"age": 40 + 3 * seed})


def prompts(recipe, case):
    """Each way of asking, by name: as the row stands, with corrected points, and unprompted."""
    label = case.read_label()
    middle = np.argwhere(label.array[..., label.grid.shape[2] // 2])
    edge = label.grid.to_world([*middle[0], label.grid.shape[2] // 2]) + np.array([0, 3.0, 0])
    asked = {"plain": case, "corrected": replace(case, points=edge[None])}
    return asked | ({"unprompted": replace(case, seed=None)} if recipe == "organ" else {})


def main(folder):
    folder.mkdir(parents=True)
    expected = {}
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "study.zarr")
        asmfw.ingest([organ(6), organ(7), tube(6)], store)
        stored = asmfw.Cohort.open(store)
        for case in stored:
            expected[f"store/{case.id}/sum"] = np.asarray(case.read_image().array).sum(dtype=float)
            expected[f"store/{case.id}/label"] = case.read_label().array
        for recipe, settings in RECIPES.items():
            is_tube = "correspondence.rings" in settings
            cases = [(tube if is_tube else organ)(seed) for seed in range(6)]
            trained = asmfw.train(cases, recipe.partition("+")[0], settings=settings)
            trained.save(folder / f"{recipe}.asm")
            model = asmfw.Model.load(folder / f"{recipe}.asm")
            for case in stored[2:] if is_tube else stored[:2]:
                for way, asked in prompts(recipe, case).items():
                    result, name = model.segment_case(asked), f"{recipe}/{case.id}/{way}"
                    expected[f"{name}/mask"] = result.mask.array
                    expected[f"{name}/status"] = result.status
                    expected[f"{name}/quality"] = result.measures.get("quality", np.nan)
                    print(name, result.status, asmfw.dice(result.mask, case.read_label()))

        model = asmfw.Model.load(folder / "spiegel-cssd.asm")
        asmfw.segment_cohort(model, stored[:2], store)
        asmfw.segment_cohort(model, stored[:2], Path(scratch, "results"))
        asmfw.exchange.write_statismo(model, Path(scratch, "model.h5"))
        asmfw.exchange.read_statismo(Path(scratch, "model.h5")).save(folder / "statismo.asm")
        asmfw.exchange.write_particles(model, Path(scratch, "meshes"))
        meshes = asmfw.exchange.read_corresponded(Path(scratch, "meshes", "meshes.csv"))
        meshes.save(folder / "meshes.asm")
        expected["meshes/points"] = [case.shape.points for case in meshes.training]
        expected["statismo/variances"] = model.shape_model.variances
        for name in ("study.zarr", "results"):
            shutil.make_archive(folder / name, "zip", scratch, name)
    np.savez_compressed(folder / "expected.npz", **expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Training and segmenting, and the other commands, through the command line and the API."""

import os
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import asmfw
from asmfw_datasets.organs import kidney
from benchmarks.harness import Table, asmfw_command, command, timed, write_manifest
from benchmarks.parts.cohorts import write_large_scan
from benchmarks.parts.trust import thirds
from benchmarks.parts.vessels import AORTA

MANIFESTS = {"spiegel-cssd": "kidneys", "organ": "kidneys", "tube": "aorta", "vessel": "all"}
ITK_SCRIPT = "import itk, sys; itk.imwrite(itk.imread(sys.argv[1]), sys.argv[2])"


def split(recipe):
    """The training cases, and one row of each other patient, so that no read is shared."""
    train, test = thirds(f"abdomen-ct/{MANIFESTS[recipe]}.csv")
    if recipe == "vessel":
        train, test = ([replace(it, value=AORTA, seed=None) for it in own] for own in (train, test))
    return train, list({case.image: case for case in test}.values())


def prompt(case):
    seed = [] if case.seed is None else ["--seed", ",".join(map(str, case.seed))]
    return seed + (["--contours", case.contours] if case.contours else [])


def training(folder):
    rows = []
    for recipe, target in zip(MANIFESTS, ("60", "120", "", "120"), strict=True):
        cohort = write_manifest(folder / "train.csv", split(recipe)[0])
        seconds, peak = asmfw_command("train", cohort, "--recipe", recipe, "-o", folder / recipe)
        size = (folder / recipe).stat().st_size / 2**20
        rows.append(
            {
                "Recipe": recipe,
                "Seconds": seconds,
                "Target": target,
                "Largest process, MB": peak,
                "Model, MB": size,
            }
        )
    return Table(
        "Training",
        "`asmfw train` on the kidneys or aortas of 13 patients, start to exit, with two worker "
        "processes beside it.",
        rows,
    )


def ratio_to_reading(model, cases, folder):
    """Seconds a case, and their ratio to SimpleITK's. Each is the best of three, taken in turns."""
    ours, floor = [], []
    for _ in range(3):
        output = Path(tempfile.mkdtemp(dir=folder))
        for case in cases:
            os.utime(case.image)  # So that its hash is not remembered.
        ours.append(timed(asmfw.segment_cohort, model, cases, output, workers=1)[1])
        masks = [sitk.ReadImage(output / f"{case.id}.nii.gz") for case in cases]
        start = time.perf_counter()
        for case, mask in zip(cases, masks, strict=True):
            sitk.ReadImage(case.image)
            sitk.WriteImage(mask, output / "mask.nii.gz")
        floor.append(time.perf_counter() - start)
    return min(ours) / len(cases), min(ours) / min(floor)


def further_cases(folder):
    rows, large = [], {}
    for recipe in MANIFESTS:
        model, cases = asmfw.Model.load(folder / recipe), split(recipe)[1]
        small = [replace(it, image=shutil.copy(it.image, folder)) for it in cases]
        for case in cases[:3]:
            if case.image not in large:
                large[case.image] = folder / f"large-{case.image.name}"
                write_large_scan(case.read_image(), large[case.image], 150, 3.0)
        clinical = [replace(it, image=large[it.image]) for it in cases[:3]]
        figures = [it for own in (small, clinical) for it in ratio_to_reading(model, own, folder)]
        names = ("Small scan, s", "Its ratio", "Clinical size, s", "That ratio")
        rows.append({"Recipe": recipe, **dict(zip(names, figures, strict=True))})
    return Table(
        "Each further case of a cohort",
        "`segment_cohort` on one warm thread, with the quality estimate and the report, beside "
        "SimpleITK only reading each scan and writing its mask. The target is a ratio of 3. The "
        "small scans are the 8-bit copies of 7 patients that the model never saw. Three of them "
        "were also resampled to a clinical size: 512 x 512 x 150 in 16 bits, with noise.",
        rows,
    )


def one_scan(folder):
    rows = []
    for recipe in MANIFESTS:
        case = split(recipe)[1][0]
        ours, peak = min(
            asmfw_command(
                "segment",
                folder / recipe,
                case.image,
                *prompt(case),
                "-o",
                folder / f"{recipe}{n}.nii.gz",
            )
            for n in range(3)
        )
        floor, floor_peak = min(
            command(sys.executable, "-c", ITK_SCRIPT, case.image, folder / "copy.nii.gz")
            for _ in range(2)
        )
        rows.append(
            {
                "Recipe": recipe,
                "Seconds": ours,
                "itk script, s": floor,
                "Ratio": ours / floor,
                "MB": peak,
                "itk script, MB": floor_peak,
            }
        )
    return Table(
        "One scan, start to exit",
        "The best of a few runs, beside a script that only reads and writes the scan with itk. "
        "The target is 1.5.",
        rows,
    )


def first_run(folder):
    cold = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    runs = {
        "asmfw demo, with nothing compiled": (asmfw_command("demo", "-o", folder, env=cold), "60"),
        "asmfw demo, again": (asmfw_command("demo", "-o", folder, env=cold), ""),
        "asmfw check, on every plugin": (asmfw_command("check"), "120"),
        "asmfw --help": (min(asmfw_command("--help") for _ in range(3)), "0.3"),
    }
    rows = [
        {"Command": name, "Seconds": seconds, "Target": target, "MB": peak}
        for name, ((seconds, peak), target) in runs.items()
    ]
    return Table("Starting", "Start to exit.", rows)


def phantoms(folder, name, count, spacing):
    cases = []
    for case in (kidney(seed, spacing=spacing) for seed in range(count)):
        image, label = (folder / name / f"{case.id}{end}.nii.gz" for end in ("", "_label"))
        asmfw.write_volume(case.image, image)
        asmfw.write_mask(case.label, label)
        cases.append(replace(case, image=image, label=label))
    return write_manifest(folder / f"{name}.csv", cases), write_manifest(
        folder / f"{name}_new.csv", [replace(it, id=f"{it.id}_new") for it in cases]
    )


def sizes(folder):
    """For each size: a cohort, the same under other ids, and a factor on the landmarks."""
    usual = np.array([1.5, 1.5, 3])
    ten = phantoms(folder, "usual", 10, usual)
    return {
        "10 cases": (*ten, 1),
        "Cases x 10": (*phantoms(folder, "many", 100, usual), 1),
        "Voxels x 10": (*phantoms(folder, "fine", 10, usual / np.cbrt(10)), 1),
        "Landmarks x 10": (*ten, 10),
    }


def commands(cohort, new, factor, out):
    def recipe(name, landmarks):
        return "--recipe", name, "--set", f"correspondence.landmarks={factor * landmarks}"

    model, organ, alone = out / "model.asm", out / "organ.asm", ("--workers", 1)
    spiegel, two_folds = recipe("spiegel-cssd", 2000), ("--set", "calibration_fits=0", "--folds", 2)
    return {
        "train organ": ("train", cohort, *recipe("organ", 1200), "-o", organ),
        "segment organ": ("segment", organ, cohort, *alone, "-o", out / "organ"),
        "train": ("train", cohort, *spiegel, *alone, "-o", model),
        "update": ("update", model, new, *alone, "-o", out / "updated.asm"),
        "segment": ("segment", model, cohort, *alone, "-o", out / "masks"),
        "evaluate": ("evaluate", cohort, *spiegel, *two_folds, *alone, "-o", out / "scores"),
        "ingest": ("ingest", cohort, *alone, "-o", out / "store.zarr"),
        "stats": ("stats", model, "-o", out / "stats"),
        "report": ("report", model, "-o", out / "model.html"),
        "export": ("export", model, "-o", out / "model.h5"),
        "import": ("import", out / "model.h5", "-o", out / "imported.asm"),
    }


def calls(cohort, new, factor, out):
    """The same work as `commands`, whose model it reuses."""
    model, organ = (asmfw.Model.load(out / name) for name in ("model.asm", "organ.asm"))
    recipe = asmfw.load_recipe("spiegel-cssd", {"correspondence.landmarks": factor * 2000})
    out, alone = out / "api", {"workers": 1}
    return {
        "segment organ": lambda: asmfw.segment_cohort(organ, cohort, out / "organ", **alone),
        "train": lambda: asmfw.train(cohort, recipe, **alone),
        "update": lambda: asmfw.update(model, new, **alone),
        "segment": lambda: asmfw.segment_cohort(model, cohort, out / "masks", **alone),
        "evaluate": lambda: asmfw.evaluate(
            cohort, replace(recipe, calibration_fits=0), folds=2, **alone
        ),
        "ingest": lambda: asmfw.ingest(cohort, out / "store.zarr", **alone),
        "report": lambda: asmfw.write_model_report(out / "model.html", model),
        "export": lambda: asmfw.exchange.write_statismo(model, out / "model.h5"),
        "import": lambda: asmfw.exchange.read_statismo(out / "model.h5"),
    }


def scaling(folder):
    table = {}
    for number, (size, inputs) in enumerate(sizes(folder).items()):
        out = folder / f"scaling{number}"
        for name, arguments in commands(*inputs, out).items():
            seconds, peak = asmfw_command(*arguments)
            table.setdefault(name, {"Command": name})[size] = f"{seconds:.1f} s, {peak:.0f} MB"
        for name, call in calls(*inputs, out).items():
            table[name][size] += f" ({timed(call)[1]:.2f} s)"
    return Table(
        "At ten times the size",
        "Kidney phantoms, with spiegel-cssd unless organ is named: seconds from start to exit, and "
        "the largest process's peak memory. In brackets, the same call from a running Python. "
        "Training organ has two workers, and all else one.",
        list(table.values()),
    )


def run():
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with tempfile.TemporaryDirectory() as name:
        for part in (training, further_cases, one_scan, first_run, scaling):
            yield part(Path(name))

"""Segmenting large scans, and measuring and scoring large cohorts."""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import asmfw
from asmfw_datasets.organs import kidney
from benchmarks.harness import Table, asmfw_command, command
from benchmarks.parts.abdomen import STRUCTURES
from benchmarks.parts.cohorts import write_large_scan
from benchmarks.parts.shapes import model_of, phantom, with_column
from benchmarks.parts.speed import prompt, split
from benchmarks.parts.trust import first_fold

COPY = """import sys, SimpleITK as sitk
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
sitk.WriteImage(sitk.ReadImage(sys.argv[1]) > 1000, sys.argv[2])
"""
RECIPES = ("organ", "tube", "vessel", "anatomy")


def trained(recipe):
    if recipe == "anatomy":
        train, test = first_fold("abdomen-ct/all.csv")
        return asmfw.train(train, structures=STRUCTURES), test[0]
    train, test = split(recipe)
    return asmfw.train(train, recipe), test[0]


def one_scan(folder):
    rows = []
    for recipe in RECIPES:
        model, case = trained(recipe)
        model.save(folder / recipe)
        model.segment_case(case)  # Compiles the kernels.
        given = prompt(case) if recipe == "tube" else []
        for slices, thickness in ((150, 3.0), (2000, 0.8)):
            scan, mask = folder / f"{slices}{case.image.name}", folder / f"{recipe}{slices}.nii.gz"
            if not scan.exists():
                write_large_scan(case.read_image(), scan, slices, thickness)
            seconds, peak = asmfw_command("segment", folder / recipe, scan, *given, "-o", mask)
            floor = command(sys.executable, "-c", COPY, scan, folder / "copy.nii.gz")[0]
            rows.append(
                {
                    "Recipe": recipe,
                    "Slices": slices,
                    "Seconds": seconds,
                    "SimpleITK, s": floor,
                    "Ratio": seconds / floor,
                    "MB": peak,
                    "Over the scan's bytes": peak / (slices / 2),
                }
            )
    return Table(
        "One large CT",
        "A test scan, resampled to 512 x 512 pixels of 0.8 mm in 16 bits, with its edges repeated. "
        "`asmfw segment` from start to exit, beside a script that only reads it and writes a mask. "
        "For 2,000 slices the targets are a ratio of 2, and 3 times the bytes. For 150 slices "
        "and 13 organs they are 5 s and 3 GB.",
        rows,
    )


def study_seconds(count, folder):
    rng = np.random.default_rng(0)
    shapes = [phantom(n).shape(1200).displaced(rng.normal(0, 0.1, 1200)) for n in range(count)]
    model = with_column(model_of(shapes), np.arange(count) % 2)
    model.save(path := folder / f"{count}.asm")
    return asmfw_command("stats", path, "--by", "x", "-o", folder / str(count))[0]


def many_cases(folder):
    cases = [kidney(n, spacing=4.0) for n in range(10)]
    model = asmfw.train(cases, "spiegel-cssd", settings={"correspondence.landmarks": 200})
    jobs = {
        "measure": asmfw.measure_cohort,
        "score": lambda *it, **on: asmfw.score_cohort(model, *it, **on),
    }
    rows = []
    for name, job in jobs.items():
        row = {"Command": name}
        for count in (10, 200, 2000):
            cohort = [replace(cases[n % 10], id=f"c{n}", subject=f"c{n}") for n in range(count)]
            start = time.process_time()
            job(cohort, folder / f"{name}{count}", workers=1)
            seconds = time.process_time() - start
            row |= {f"{count} cases": 1000 * seconds / count} if count > 10 else {}
        rows.append(row)
    seconds = {f"{it} cases": 1000 * study_seconds(it, folder) / it for it in (200, 2000)}
    rows.append({"Command": "stats --by", **seconds})
    return Table(
        "Ten times the cases",
        "CPU milliseconds a case on one warm thread, for small phantoms, with the report. "
        "`stats` is the whole command, on shapes of 1,200 landmarks. The target is that it "
        "stays flat.",
        rows,
    )


def run():
    with tempfile.TemporaryDirectory() as name:
        yield one_scan(Path(name))
        yield many_cases(Path(name))

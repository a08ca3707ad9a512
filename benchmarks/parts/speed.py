"""Training and segmenting, and the other commands, through the command line and the API."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import asmfw
from asmfw_datasets.organs import kidney
from benchmarks.harness import Table, asmfw_command, command, data, timed

MANIFESTS = {"spiegel-cssd": "kidneys", "organ": "kidneys", "tube": "aorta"}
ITK_SCRIPT = "import itk, sys; itk.imwrite(itk.imread(sys.argv[1]), sys.argv[2])"


def manifest(recipe):
    return data(f"abdomen-ct/{MANIFESTS[recipe]}.csv")


def write_manifest(path, cases):
    names = ("id", "image", "label", "value", "mirror", "contours")
    rows = [
        {name: "" if getattr(case, name) is None else str(getattr(case, name)) for name in names}
        | dict(zip(("seed_x", "seed_y", "seed_z"), case.seed, strict=True))
        for case in cases
    ]
    asmfw.io.write_table(path, rows)
    return path


def training(folder):
    rows = []
    for recipe, target in zip(MANIFESTS, ("60", "120", ""), strict=True):
        seconds, peak = asmfw_command(
            "train", manifest(recipe), "--recipe", recipe, "-o", folder / recipe
        )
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
        "`asmfw train` on the 40 kidneys or 20 aortas, start to exit, with two worker processes "
        "beside it.",
        rows,
    )


def read_and_write(case, mask, path):
    sitk.ReadImage(case.image)
    sitk.WriteImage(mask, path)


def further_cases(folder):
    rows = []
    for recipe, target in zip(MANIFESTS, (3, 5, 5), strict=True):
        # One row a scan, so that no read is shared.
        cases = list({case.image: case for case in asmfw.Cohort.open(manifest(recipe))}.values())
        copies = [
            replace(
                case,
                id=f"{case.id}_{n}",
                image=shutil.copy(case.image, folder / f"{n}{case.image.name}"),
            )
            for n in range(3)
            for case in cases
        ]
        few, many = (
            asmfw_command(
                "segment",
                folder / recipe,
                write_manifest(folder / "cohort.csv", it),
                "--workers",
                1,
                "-o",
                folder / f"{recipe}{len(it)}",
            )[0]
            for it in (
                copies[: len(cases)],
                copies[len(cases) :] + [replace(case, id=f"{case.id}_3") for case in cases],
            )
        )
        ours = (many - few) / (2 * len(cases))
        masks = [
            sitk.ReadImage(folder / f"{recipe}{len(cases)}" / f"{case.id}_0.nii.gz")
            for case in cases
        ]
        floor = np.mean(
            [
                timed(read_and_write, *pair, folder / "mask.nii.gz")[1]
                for pair in zip(cases, masks, strict=True)
            ]
        )
        model = asmfw.Model.load(folder / recipe)
        model.segment_case(cases[0])
        warm = np.mean([timed(model.segment_case, case)[1] for case in cases])
        rows.append(
            {
                "Recipe": recipe,
                "A further case, s": ours,
                "SimpleITK, s": floor,
                "Ratio": ours / floor,
                "Target": target,
                "Warm API call, s": warm,
            }
        )
    return Table(
        "Each further case of a cohort",
        "`asmfw segment --workers 1` on 60 abdominal scans less the same on 20, report included, "
        "beside SimpleITK only reading each scan and writing its mask. The API call includes the "
        "read.",
        rows,
    )


def one_scan(folder):
    rows = []
    for recipe in MANIFESTS:
        case = asmfw.Cohort.open(manifest(recipe))[0]
        prompt = [
            "--seed",
            ",".join(map(str, case.seed)),
            *(["--contours", case.contours] if case.contours else []),
        ]
        ours, peak = min(
            asmfw_command(
                "segment",
                folder / recipe,
                case.image,
                *prompt,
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

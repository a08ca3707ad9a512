"""Cohorts, stores and workers."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat
from unittest.mock import patch

import numpy as np
import zarr

import asmfw
from asmfw import Cohort, Grid, Model, Volume, io
from asmfw.batch import segment_cohort
from asmfw.io.chunks import ChunkedArray, encode_array
from asmfw.parallel.local import LocalProcesses
from asmfw.parallel.spawning import OneProcess
from asmfw.store import ingest, open_mask
from asmfw_datasets.organs import kidney
from benchmarks.harness import Table, command, data, timed

RECIPES = ("organ", "spiegel-cssd")
# A child's own peak. The figure from wait4 starts at the size of the process that forked it.
_PEAK = """import sys
from pathlib import Path
from asmfw.batch import segment_cohort
from asmfw.cli.workers import command_workers
model, cohort, output, workers = sys.argv[1:]
with command_workers(int(workers), None) as pool:
    segment_cohort(model, cohort, output, workers=pool if workers != "1" else 1)
Path(output, "peak").write_text(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def run() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for recipe in RECIPES:
            asmfw.train(data("abdomen-ct/kidneys.csv"), recipe).save(scratch / f"{recipe}.asm")
        yield two_workers(scratch)
        yield large_scan(scratch)
        yield beside_zarr(scratch / "large.zarr")
        yield from many_cases(scratch)


def manifest(cases: Cohort, count: int, folder: Path) -> Path:
    """`count` rows, each with its scan under a name of its own, so no hash is remembered."""
    folder.mkdir(exist_ok=True)
    rows = []
    for n in range(count):
        case, image = cases[n % len(cases)], folder / f"{count}-{n}.nii.gz"
        image.symlink_to(case.image)
        seed = dict(zip(("seed_x", "seed_y", "seed_z"), case.seed, strict=True))
        row = {"id": n, "image": image, "mirror": case.mirror, "contours": case.contours}
        rows.append(row | seed)
    io.write_table(folder / f"{count}.csv", rows)
    return folder / f"{count}.csv"


def fresh(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))


def peak(model: Path, cohort: Path, output: Path, workers: int) -> tuple[float, float]:
    """The seconds of a whole run, and its first process's peak MB."""
    seconds, _ = command(sys.executable, "-c", _PEAK, model, cohort, output, workers)
    return seconds, int((output / "peak").read_text()) / 1024


def two_workers(scratch: Path) -> Table:
    table = manifest(Cohort.open(data("abdomen-ct/kidneys.csv")), 220, fresh(scratch))
    cases, rows = Cohort.open(table, needs=("image",)), []
    with ExitStack() as stack:
        pools = OneProcess(stack), LocalProcesses(2, stack)
        for recipe in RECIPES:
            job, rates = partial(segment_cohort, scratch / f"{recipe}.asm"), []
            for workers in pools:
                job(cases[:20], fresh(scratch), workers=workers)
                rates.append(200 / timed(job, cases[20:], fresh(scratch), workers=workers)[1])
            row = {"recipe": recipe, "one worker, cases/s": rates[0], "two": rates[1]}
            rows.append(row | {"ratio": rates[1] / rates[0], "target": 1.8})
    return Table(
        "Two workers", "200 kidneys, with the report, after 20 have warmed the workers.", rows
    )


def write_large_scan(source: Volume, path: Path, slices=1000, thickness=0.8) -> None:
    """The scan in the middle of 512 x 512 x `slices` voxels, as 16-bit values with noise."""
    affine = source.grid.affine.copy()
    affine[:3, :3] = source.direction * (0.8, 0.8, thickness)
    affine[:3, 3] = source.grid.centre - affine[:3, :3] @ (255.5, 255.5, (slices - 1) / 2)
    grid, rng = Grid((512, 512, slices), affine), np.random.default_rng(0)
    voxels = np.empty(grid.shape, np.int16, order="F")
    for first in range(0, slices, 50):
        slab = np.s_[:, :, first : first + 50]
        values = source.resampled(grid.crop(slab)).array
        voxels[slab] = np.rint(values + 6 * rng.standard_normal(values.shape, np.float32))
    io.write_volume(Volume(voxels, grid), path)


def large_scan(scratch: Path) -> Table:
    case, store = Cohort.open(data("abdomen-ct/kidneys.csv"))[0], scratch / "large.zarr"
    write_large_scan(case.read_image(), scratch / "large.nii.gz")
    case = replace(case, image=scratch / "large.nii.gz", label=None)
    model, seconds = Model.load(scratch / "spiegel-cssd.asm"), {"files": [], "store": []}
    ingesting = timed(ingest, [case], store, workers=1)[1]
    for n in range(4):
        os.utime(case.image)  # So that its hash is not remembered.
        for kind, cohort, suffix in (("files", [case], ""), ("store", store, ".zarr")):
            output = scratch / f"large-{n}{suffix}"
            seconds[kind].append(timed(segment_cohort, model, cohort, output, workers=1)[1])
    on_files = io.read_volume(scratch / "large-0" / f"{case.id}.nii.gz").array
    same = np.array_equal(open_mask(scratch / "large-0.zarr", case.id).array, on_files)
    with patch.object(
        ChunkedArray, "_decode", autospec=True, side_effect=ChunkedArray._decode
    ) as spy:
        segment_cohort(model, store, fresh(scratch), workers=1)
    chunks = len(list(store.glob("volumes/*/0/c/*/*/*")))
    files, stored = (median(times[1:]) for times in seconds.values())
    _, megabytes = peak(scratch / "spiegel-cssd.asm", store, scratch / "peak.zarr", 1)
    figures = [
        (".nii.gz to .nii.gz, s", files, ""),
        ("store to store, s", stored, ""),
        ("ratio", files / stored, "at least 10"),
        (f"share of the {chunks} chunks read", spy.call_count / chunks, "under 0.1"),
        ("peak memory from the store, MB", megabytes, "under 1000"),
        ("the masks are identical", "yes" if same else "no", "yes"),
        ("ingest, s", ingesting, ""),
    ]
    return Table(
        "A scan of 512 x 512 x 1000",
        "One CT resampled to 0.8 mm, with noise. `segment_cohort` with spiegel-cssd on one warm "
        "thread, with the report; medians of 3.",
        [dict(zip(("", "measured", "target"), row, strict=True)) for row in figures],
    )


def beside_zarr(store: Path) -> Table:
    ours = Cohort.open(store, needs=("image",))[0].read_image().array
    theirs = zarr.open_array(ours.place.url, mode="r")
    crop, coarse = np.s_[150:350, 150:350, 400:650], np.s_[::6, ::6, ::6]
    block = ours[crop]

    def pack_with_zarr() -> None:
        layout = {"chunks": theirs.chunks, "compressors": theirs.compressors}
        zarr.create_array({}, data=block.T, **layout, config={"write_empty_chunks": True})

    jobs = {
        "Read a crop": (lambda: ours[crop], lambda: theirs[crop[::-1]]),
        "Read every sixth voxel": (lambda: ours[coarse], lambda: theirs[coarse]),
        "Pack a crop": (lambda: encode_array(block, np.zeros(3, int), block.shape), pack_with_zarr),
    }
    rows = []
    for job, pair in jobs.items():
        own, other = (min(repeat(it, timer=time.process_time, number=1, repeat=3)) for it in pair)
        rows.append(
            {"job": job, "asmfw, ms": 1e3 * own, "zarr, ms": 1e3 * other, "ratio": other / own}
        )
    return Table(
        "Chunks, beside zarr's own indexing",
        "CPU time on that scan, the best of 3; the crop is 200 x 200 x 250. Chunks are much of the "
        "cost of a case from a store, so this ratio is why asmfw fetches and packs them itself. "
        "Zarr is timed without the checks for lost chunks and foreign codecs that it would need.",
        rows,
    )


def many_cases(scratch: Path) -> Iterator[Table]:
    folder, model = fresh(scratch), scratch / "small.asm"
    phantoms = [kidney(n, spacing=4.0) for n in range(10)]
    asmfw.train(phantoms, "spiegel-cssd", settings={"correspondence.landmarks": 300}).save(model)
    for case in phantoms:
        io.write_volume(case.read_image(), folder / f"{case.id}.nii.gz")
    cases = Cohort(replace(case, image=folder / f"{case.id}.nii.gz") for case in phantoms)
    tables = {count: manifest(cases, count, folder) for count in (200, 2000)}
    rows = []
    with ExitStack() as stack:
        pool = LocalProcesses(2, stack)
        segment_cohort(model, manifest(cases, 600, folder), fresh(scratch), workers=pool)
        for count, table in tables.items():
            seconds = timed(segment_cohort, model, table, fresh(scratch), workers=pool)[1]
            rows.append({"cases": count, "ms a case": 1000 * seconds / count})
        waiting, start = Cohort.open(tables[2000], needs=())[:400], time.process_time()
        with patch("asmfw.parallel.attempts._BATCH_SECONDS", 0):  # Singly, as slow cases travel.
            pool.run(lambda _: time.sleep(0.06), waiting, lambda *_: None)
        cost = (time.process_time() - start) / 400
    for row, table in zip(rows, tables.values(), strict=True):
        row["client's peak, MB"] = peak(model, table, fresh(scratch), 2)[1]
    yield Table(
        "From 200 to 2,000 cases",
        "Phantoms of 32 x 28 x 42 voxels on two warm workers, with the report. The client's "
        "process also holds the scheduler. The target is that both figures stay flat.",
        rows,
    )
    yield Table(
        "How many workers a scheduler can feed",
        "The CPU time of the client and the scheduler together, over 400 cases that only wait. "
        "The worker counts are a case's time divided by that cost: a bound, not a measurement.",
        [
            {"cost a case, ms": 1000 * cost, "a case takes, s": each, "workers": int(each / cost)}
            for each in (0.1, 1.0, 5.0)
        ],
    )

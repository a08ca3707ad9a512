"""What pictures and pages cost to make and to open."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import asmfw
from asmfw.report.cohort import write_cohort_report
from asmfw.report.model import write_model_report
from asmfw.report.pictures import Picture, case_picture
from benchmarks.harness import Table, data

_STRUCTURES = {
    "kidney": ("abdomen-ct/kidneys.csv", "spiegel-ssd"),
    "aorta": ("abdomen-ct/aorta.csv", "debruijne"),
}
_TRAINED, _TESTED = 6, 4
_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
_SHOWN = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
)
_SORT = """() => {
    const start = performance.now();
    document.querySelector("#cases th button").click();
    document.body.offsetHeight;
    return performance.now() - start;
}"""
_TURN = """async () => {
    const start = performance.now();
    for (let n = 0; n < 60; n++) {
        byId("shape").dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
        await new Promise(requestAnimationFrame);
    }
    return 60000 / (performance.now() - start);
}"""


def run() -> Iterator[Table]:
    models, pictures, rows = {}, {}, []
    for name, (manifest, recipe) in _STRUCTURES.items():
        cases = list(asmfw.Cohort.open(data(manifest)))
        models[name] = model = asmfw.train(asmfw.Cohort(cases[:_TRAINED]), recipe)
        tested = cases[_TRAINED : _TRAINED + _TESTED]
        results = [model.segment_case(case) for case in tested]
        pictures[name] = [it for it in map(case_picture, results) if it is not None]
        drawing = np.mean([_cpu_seconds(partial(case_picture, it), 9) for it in results])
        segmenting = np.mean([_cpu_seconds(partial(model.segment_case, it), 1) for it in tested])
        rows.append(
            {
                "Structure": f"{name} ({recipe})",
                "Picture (ms)": float(1000 * drawing),
                "Target (ms)": "about 5",
                "Share of reading and segmenting (%)": float(100 * drawing / segmenting),
                "Stored (kB)": float(np.mean([len(it.to_bytes()) for it in pictures[name]]) / 1000),
            }
        )
    yield Table(
        "A case's picture",
        f"CPU time, warm, as the mean of {_TESTED} abdominal CT cases segmented by a model of "
        f"{_TRAINED} others. Each picture's time is the median of nine.",
        rows,
    )
    with tempfile.TemporaryDirectory() as folder:
        yield from _pages(Path(folder, "page.html"), models, pictures["kidney"])


def _pages(path: Path, models: dict[str, asmfw.Model], pictures: list[Picture]) -> Iterator[Table]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or "chromium",
            args=_FLAGS.split(),
            chromium_sandbox=os.geteuid() != 0,
        )
        page = browser.new_page(viewport={"width": 1360, "height": 900})

        def measure(write: Callable[[], None], action: str) -> tuple[dict[str, float], float]:
            writing, visits = _cpu_seconds(write, 3), []
            for _ in range(3):
                page.goto(path.as_uri())
                visits.append((page.evaluate(_SHOWN) / 1000, page.evaluate(action)))
            opening, acting = np.median(visits, axis=0).tolist()
            size = path.stat().st_size / 1e6
            return {"Write (s)": writing, "File (MB)": size, "Open (s)": opening}, acting

        rows: list[dict[str, object]] = []
        for count in (200, 2000):
            volumes = np.random.default_rng(0).normal(150, 30, count)
            results = [
                {"id": f"case_{n}", "status": "ok", "volume_ml": volume, "seconds": 0.3}
                for n, volume in enumerate(volumes)
            ]
            write = partial(write_cohort_report, path, results, [*islice(cycle(pictures), count)])
            figures, sorting = measure(write, _SORT)
            rows.append({"Cases": count, **figures, "Sort (ms)": sorting})
        yield Table(
            "A cohort's page",
            "The kidney pictures above, repeated. Writing is CPU time. Opening runs from the "
            "request to the first frame after loading, in headless Chromium without a GPU. Each "
            "is the median of three. Ten times the cases should cost at most ten times as much.",
            rows,
        )
        rows = []
        for name, model in models.items():
            figures, rate = measure(partial(write_model_report, path, model), _TURN)
            landmarks = len(model.shape_model.mean.points)
            rows.append({"Model": name, "Landmarks": landmarks, **figures, "Frames a second": rate})
        yield Table(
            "A model's page",
            "The models above, timed in the same way. Writing includes the statistics. The frame "
            "rate is that of turning the shape; the browser allows at most 60.",
            rows,
        )


def _cpu_seconds(function: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return float(np.median(times))

"""`asmfw review`: how long the page keeps a person waiting."""

import os
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import asmfw
from asmfw import io
from asmfw.review.server import Server
from asmfw_datasets.organs import kidney
from benchmarks import simulated_user
from benchmarks.harness import Table

_SHAPE, _SPACING, _CASES = (512, 512, 300), (0.8, 0.8, 1.5), 2000
_TIMED = """async (values) => {
    const start = performance.now();
    await %s;
    return (performance.now() - start) / 1000;
}"""


def _write_cohort(folder):
    """A phantom in a noisy scan of full size, with a bite out of its label."""
    case = kidney(0, spacing=_SPACING)
    voxels = np.random.default_rng(0).integers(-130, -70, _SHAPE[::-1], np.int16).T
    labels, box = (
        np.zeros(_SHAPE, bool, "F"),
        tuple(slice(90, 90 + n) for n in case.image.grid.shape),
    )
    voxels[box], labels[box] = case.image.array, case.label.array
    scan = asmfw.Volume.from_array(voxels, spacing=_SPACING)
    truth = asmfw.Volume(labels, scan.grid).trimmed()
    io.write_volume(scan, folder / "scan.nii.gz")
    centre = np.rint(scan.grid.to_index(truth.grid.centre)).astype(int)
    labels[:, centre[1] + 12 :] = labels[:, :, centre[2] + 22 :] = False
    io.write_mask(asmfw.Volume(labels, scan.grid), folder / "label.nii.gz")
    return truth


@contextmanager
def _page(browser, review):
    with review:
        server = Server(review)
        server.answers.prepare = lambda: None  # Reading every scan would compete for the CPU.
        thread = threading.Thread(target=server.serve)
        thread.start()
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        try:
            page.goto(server.address)
            page.wait_for_selector("main[aria-busy=false]")
            yield page
        finally:
            page.close()
            server.stop()
            thread.join()


def _row(page, action, target, script, values):
    seconds = []
    for value in values:
        time.sleep(4 * target)  # A person looks before the next step.
        start = time.process_time()
        seconds.append((page.evaluate(_TIMED % script, value), time.process_time() - start))
    waited, worked = 1000 * np.array(seconds).T
    verdict = "met" if np.median(waited) <= 1000 * target else "missed"
    return {
        "Action": action,
        "Median wait, ms": np.median(waited),
        "Longest": waited.max(),
        "Server's CPU, ms": np.median(worked),
        "Target": f"{1000 * target:.0f}, {verdict}",
    }


def _drags(editor, truth):
    for _ in range(5):
        point, start, removes = simulated_user.next_click(editor.mask(), truth)
        points = [it.tolist() for it in ([point] if removes else [start, point])]
        yield {"tool": "remove" if removes else "click", "points": points, "axis": 2}


def run():
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        truth = _write_cohort(folder)
        cases = [
            asmfw.Case(f"c{n}", folder / "scan.nii.gz", folder / "label.nii.gz") for n in range(4)
        ]
        cases += [
            asmfw.Case(f"more{n}", folder / "scan.nii.gz") for n in range(_CASES - len(cases))
        ]
        io.write_table(
            folder / "cases.csv",
            [{"id": it.id, "image": it.image, "label": it.label} for it in cases],
        )
        with asmfw.Review(folder / "cases.csv", folder / "out") as review:
            for case in cases[:4]:
                editor = review.case(case.id)
            asmfw.Editor(editor.scan, editor.labels).click(truth.grid.centre)  # Compiles.
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu", "--disable-background-networking"],
            chromium_sandbox=os.geteuid() != 0,
        )
        review = asmfw.Review(folder / "out")
        with _page(browser, review) as page:
            # With an empty worklist, no case is opened ahead of time.
            page.fill("#search", "none")
            rows = [
                _row(page, "Open a case", 1.5, "openCase({ id: values })", ["c0", "c1", "c2", "c3"])
            ]
            rows += [
                _row(page, "The next slice", 0.05, "viewer.step(viewer.planes[0], 1)", range(12)),
                _row(
                    page,
                    "A coronal slice far off",
                    0.05,
                    "viewer.step(viewer.planes[1], -10)",
                    range(6),
                ),
                _row(page, "A correction", 0.3, "edit(values)", _drags(review.case("c3"), truth)),
            ]
            page.fill("#search", "")
            rows += [
                _row(page, f"List {_CASES} cases", 0.1, "worklist.refresh()", range(5))
                | {"Target": ""}
            ]
    yield Table(
        "A large CT",
        "A kidney phantom in a noisy scan of 512 x 512 x 300 voxels, as .nii.gz, in Chromium "
        "without a GPU. Each wait lasts until all three planes are drawn. The corrections are a "
        "simulated user's. In use, the next case of the worklist is read while the person looks "
        f"at this one; here it is not. The machine's load was {os.getloadavg()[0]:.1f}. A load "
        "above its number of cores lengthens the waits.",
        rows,
    )

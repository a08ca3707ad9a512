"""A small cohort and a model of it, made once for the tests of batches, stores and clusters."""

import csv
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pytest

import asmfw
from asmfw import Cohort, io
from asmfw.batch import segment_cohort
from asmfw_datasets.organs import kidney
from tests.parallel.trap import Trap, mark

ROOT = Path(__file__).parents[2]
CASES = 5
QUICK = {"correspondence.landmarks": 200, "correspondence.iterations": 4, "calibration_fits": 0}


@cache
def environment_with(*folders):
    """Ours, with more on the import path. What is there may be what selects this checkout."""
    path = [*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}


def _original(base):
    folder, rows = base / "study", []
    for n in range(CASES):
        case = kidney(n, spacing=4.0)
        io.write_volume(case.read_image(), folder / f"scan{n}.nii.gz")
        io.write_mask(case.label, folder / f"label{n}.nii.gz")
        seed = dict(zip(("seed_x", "seed_y", "seed_z"), case.seed, strict=True))
        files = {"image": f"scan{n}.nii.gz", "label": f"label{n}.nii.gz"}
        rows.append({"id": f"k{n}", **files, **seed, "age": 40 + n})
    io.write_table(folder / "cases.csv", rows)
    model = asmfw.train(folder / "cases.csv", "spiegel-cssd", settings=QUICK, workers=1)
    segment_cohort(model, folder / "cases.csv", base / "expected", workers=1)
    return folder, model, masks(base / "expected")


@dataclass
class Study:
    folder: Path
    model: asmfw.Model
    """Its initializer is a `Trap`."""
    expected: dict[str, bytes]

    @property
    def manifest(self):
        return self.folder / "cases.csv"

    @property
    def cases(self):
        return Cohort.open(self.manifest, check_files=False)

    def trap(self, kind, number):
        path = self.folder / f"{kind} {mark(self.cases[number].seed)}"
        path.touch()
        return path

    def started(self):
        """The number of each case that has been started since the last call, with its process."""
        log = self.folder / "started"
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        log.unlink(missing_ok=True)
        numbers = {mark(case.seed): n for n, case in enumerate(self.cases)}
        return [(numbers.get(name), int(pid)) for name, pid in lines]

    def process_at(self, number):
        """Wait until a case has started."""
        log, name = self.folder / "started", mark(self.cases[number].seed)
        until(lambda: log.exists() and f"{name} " in log.read_text())
        return int(dict(line.split() for line in log.read_text().splitlines())[name])

    def command(self, *arguments):
        """Start `asmfw segment` on the cohort, with the trap installed."""
        self.model.save(self.folder / "model.asm")
        package = self.folder / "site" / "trap-1.0.dist-info"
        package.mkdir(parents=True, exist_ok=True)
        (package / "METADATA").write_text("Name: trap\nVersion: 1.0\n")
        (package / "entry_points.txt").write_text("[asmfw]\ntrap = tests.parallel.trap\n")
        return subprocess.Popen(
            [sys.executable, "-m", "asmfw", "segment", "model.asm", "cases.csv", *arguments],
            cwd=self.folder,
            env=environment_with(ROOT, package.parent),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A test run started in the background ignores Ctrl-C, and its children would too.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )


@pytest.fixture
def study(tmp_path, tmp_path_factory):
    original, model, expected = _original(tmp_path_factory.getbasetemp())
    folder = shutil.copytree(original, tmp_path / "study")
    return Study(folder, with_trap(model, folder=str(folder)), expected)


@pytest.fixture
def plain_model(tmp_path_factory):
    return _original(tmp_path_factory.getbasetemp())[1]


def with_trap(model, **parameters):
    return replace(model, recipe=replace(model.recipe, initializers=(Trap(**parameters),)))


def masks(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.nii.gz"))}


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [it.getsockname()[1] for it in sockets]
    for it in sockets:
        it.close()
    return ports

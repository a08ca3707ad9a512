"""Segmenting several structures, scoring and measuring: from a store, on workers, under faults."""

import os
import signal
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pytest

import asmfw
from asmfw_datasets.hearts import heart
from tests.parallel.test_local import pool  # noqa: F401

STRUCTURES = "rv=1,wall=2,lv=3"


@dataclass(frozen=True)
class Deadly:
    """A volume that kills the first few workers that open it."""

    source: asmfw.io.VolumeSource
    folder: Path
    deaths: int
    client: int

    def open(self):
        if os.getpid() != self.client and len(list(self.folder.iterdir())) < self.deaths:
            (self.folder / str(os.getpid())).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.source.open()

    def digest(self):
        return self.source.digest()


@pytest.fixture(scope="module")
def cases():
    return [heart(n, pixel=3.0) for n in range(3)]


@pytest.fixture(scope="module")
def stored(cases, tmp_path_factory):
    store = tmp_path_factory.mktemp("store") / "hearts.zarr"
    asmfw.ingest(cases, store, workers=1)
    return list(asmfw.Cohort.open(store))


@pytest.fixture(scope="module")
def jobs(cases):
    small = {"segmenter.width": 8, "correspondence.landmarks": 200, "calibration_fits": 0}
    model = asmfw.train(cases, structures=STRUCTURES, minutes=0.04, settings=small, workers=1)
    return {
        "segment": partial(asmfw.segment_cohort, model),
        "score": partial(asmfw.score_cohort, model),
        "measure": lambda *it, **on: (
            asmfw.measure_cohort(*it, structures=STRUCTURES, **on).measures
        ),
    }


def outcomes(rows):
    return [(it["id"], it["structure"], it["status"], it["volume_ml"]) for it in rows]


def trapped(case, folder, deaths):
    folder.mkdir()
    return replace(case, image=Deadly(case.image, folder, deaths, os.getpid()))


@pytest.mark.parametrize("job", ["segment", "score", "measure"])
def test_a_store_and_a_killed_worker_change_no_result(job, jobs, cases, stored, pool, tmp_path):  # noqa: F811
    expected = outcomes(jobs[job](cases, tmp_path / "alone", workers=1))
    assert any(volume for *_, volume in expected)
    cohort = [trapped(stored[0], tmp_path / "deaths", 1), *stored[1:]]
    assert outcomes(jobs[job](cohort, tmp_path / "out", workers=pool)) == expected
    assert len(list((tmp_path / "deaths").iterdir())) == 1


@pytest.mark.parametrize("job", ["score", "measure"])
def test_a_case_that_always_kills_its_worker_fails_alone(job, jobs, stored, pool, tmp_path):  # noqa: F811
    cohort = [trapped(stored[0], tmp_path / "deaths", 99), stored[1]]
    rows = jobs[job](cohort, tmp_path / "out", workers=pool)
    failed = [it for it in rows if it["status"] == "failed"]
    assert {it["id"] for it in failed} == {stored[0].id}
    assert "ended its worker" in failed[0]["message"]

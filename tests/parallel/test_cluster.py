"""Against real `dask scheduler` and `dask worker` processes, on loopback."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client, LocalCluster, Status, get_worker

from asmfw.batch import segment_cohort
from asmfw.parallel.executor import WorkerError, open_executor
from asmfw.parallel.spawning import worker_environment
from asmfw.store import ingest
from tests.parallel.study import ROOT, environment_with, free_ports, masks, until
from tests.parallel.test_local import mapped

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Servers:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        (port,) = free_ports(1)
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", str(port), path="")

    def worker(self, path=ROOT):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder]
        return self._start("worker", self.address, *options, path=path)

    def _start(self, *arguments, path):
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
            cwd=self.folder,
            env=environment_with(path),
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    started = Servers(tmp_path_factory.mktemp("cluster"))
    started.worker(), started.worker()
    yield started
    for process in started.processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def client(servers):
    with Client(servers.address, timeout=120, set_as_default=False) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected


def test_a_cluster_and_a_store_give_the_same_masks(client, study, tmp_path):
    ingest(study.manifest, tmp_path / "s.zarr", workers=client)
    segment_cohort(study.model, tmp_path / "s.zarr", tmp_path / "out", workers=client)
    assert masks(tmp_path / "out") == study.expected
    assert len({pid for _, pid in study.started()} - {os.getpid()}) == 2


def test_a_function_is_opened_once_a_worker_and_then_let_go(client):
    seen = []

    def count(_):
        seen.append(0)
        time.sleep(0.1)
        return os.getpid(), len(seen)

    with open_executor(client) as executor:
        assert len(set(mapped(executor, count, range(6)))) == 6
    until(lambda: not any(client.has_what().values()))


def test_a_killer_costs_three_workers_whatever_the_scheduler_allows(tmp_path):
    def work(number):
        if number == 2:
            (tmp_path / str(os.getpid())).touch()
            os._exit(1)
        return number

    results, lost = {}, []
    with (
        worker_environment(),
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as local,
        Client(local, set_as_default=False) as client,
        open_executor(client) as executor,
    ):
        executor.run(work, range(40), results.__setitem__, lost.append)
    assert lost == [2]
    assert results == {n: n for n in range(40) if n != 2}
    assert len(list(tmp_path.iterdir())) == 3


def test_a_worker_that_stays_paused_gives_up_its_cases(client, monkeypatch):
    monkeypatch.setattr("asmfw.parallel.cluster._PATIENCE_SECONDS", 1)

    def work(number):
        if number == 0:
            worker = get_worker()
            worker.memory_manager.memory_pause_fraction = False  # So that it never resumes.
            worker.loop.add_callback(setattr, worker, "status", Status.paused)
            time.sleep(0.5)
        return number

    try:
        with open_executor(client) as executor:
            assert mapped(executor, work, range(20)) == list(range(20))
        assert "paused" in client.run(lambda dask_worker: dask_worker.status.name).values()
    finally:
        client.run(lambda dask_worker: setattr(dask_worker, "status", Status.running))


def test_workers_that_cannot_see_the_data_say_so(client, study, tmp_path, monkeypatch):
    store = f"memory://{tmp_path.name}.zarr"
    ingest(study.cases[:1], store, workers=1)
    with pytest.raises(WorkerError, match=f"worker tcp://.*cannot see {store}"):
        segment_cohort(study.model, store, tmp_path / "out", workers=client)
    monkeypatch.chdir(study.folder)
    with pytest.raises(WorkerError, match=r"cannot see cases\.csv"), open_executor(client) as pool:
        mapped(pool, Path.read_text, [Path("cases.csv")])


def test_late_workers_with_other_plugins_are_left_out(servers, client, study, tmp_path, caplog):
    other = tmp_path / "tests" / "parallel" / "trap.py"
    other.parent.mkdir(parents=True)
    other.write_text((ROOT / "tests" / "parallel" / "trap.py").read_text() + "# Edited.\n")
    bare = tmp_path / "bare"
    bare.mkdir()
    (bare / "tests.py").touch()  # It hides the checkout's tests, and so the plugin.
    hangs = [study.trap("hang", number) for number in range(2)]
    with ThreadPoolExecutor(1) as background:
        running = background.submit(
            segment_cohort, study.model, study.manifest, tmp_path / "out", workers=client
        )
        try:
            study.process_at(0), study.process_at(1)
            late = [servers.worker(path=bare), servers.worker(path=tmp_path)]
            until(lambda: "lacks the plugin 'trap'" in caplog.text)
            until(lambda: "another version of the plugin 'trap'" in caplog.text)
        finally:
            for hang in hangs:
                hang.unlink()
        running.result()
    assert masks(tmp_path / "out") == study.expected
    for process in late:
        process.kill()
    until(lambda: len(client.nthreads()) == 2)


def test_a_killed_worker_costs_no_case(client, study, tmp_path):
    hang = study.trap("hang", 0)
    with ThreadPoolExecutor(1) as background:
        running = background.submit(
            segment_cohort, study.model, study.manifest, tmp_path / "out", workers=client
        )
        try:
            os.kill(study.process_at(0), signal.SIGKILL)
        finally:
            hang.unlink()
        running.result()
    assert masks(tmp_path / "out") == study.expected


def test_the_command_reports_a_scheduler_that_dies(servers, client, study, plain_model):
    study.model = plain_model
    for process in servers.processes[1:]:
        process.kill()
    command = study.command("-o", "out", "--scheduler", servers.address)
    try:
        until(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        until((study.folder / "out").exists)
        client.close()
        servers.scheduler.kill()
        _, errors = command.communicate(timeout=60)
    finally:
        command.kill()
    assert command.returncode == 1
    assert errors.count("\n") == 1
    assert "connection to the scheduler was lost" in errors

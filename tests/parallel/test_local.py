"""The processes that a command starts, under faults."""

import os
import signal
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

import asmfw
from asmfw import InputError
from asmfw.batch import segment_cohort
from asmfw.fingerprint import fingerprint
from asmfw.parallel.executor import WorkerError, open_executor
from asmfw.parallel.local import LocalProcesses, connect
from asmfw.parallel.spawning import OneProcess
from tests.parallel.study import QUICK, masks, table, until


@pytest.fixture(scope="module")
def pool():
    with ExitStack() as stack:
        yield LocalProcesses(2, stack)


def mapped(executor, function, items):
    results = {}
    executor.run(function, items, results.__setitem__)
    return [results[index] for index in range(len(items))]


def ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_two_processes_train_the_same_model(pool, study, plain_model):
    model = asmfw.train(study.manifest, "spiegel-cssd", settings=QUICK, workers=pool)
    assert fingerprint(model) == fingerprint(plain_model)


def test_many_quick_items_each_run_once(pool):
    assert mapped(pool, lambda n: n * n, range(3000)) == [n * n for n in range(3000)]


def test_workers_use_one_thread(pool):
    def threads(_):
        import threadpoolctl

        return {library["num_threads"] for library in threadpoolctl.threadpool_info()}

    assert mapped(pool, threads, range(2)) == [{1}, {1}]


def test_the_users_own_allocator_settings_come_last(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=0")
    found, before = {}, os.environ.copy()
    with ExitStack() as stack:
        OneProcess(stack).run(lambda it: os.getenv(it), ["GLIBC_TUNABLES"], found.__setitem__, id)
    assert os.environ == before
    settings = dict(setting.split("=") for setting in found[0].split(":"))
    assert settings["glibc.malloc.hugetlb"] == "0"
    assert "glibc.malloc.trim_threshold" in settings


def test_dask_leaves_the_allocator_to_us(pool):
    names = ["GLIBC_TUNABLES", "MALLOC_TRIM_THRESHOLD_"]
    ours, dasks = mapped(pool, lambda name: os.getenv(name), names)
    assert "glibc.malloc.trim_threshold" in ours
    assert dasks is None


@pytest.mark.parametrize("protocol", ["tcp", "tls"])
def test_only_holders_of_the_key_are_admitted(pool, protocol):
    address = pool.client.scheduler.address.replace("tls", protocol)
    stranger = Security.temporary() if protocol == "tls" else None
    with pytest.raises(OSError):
        Client(address, security=stranger, timeout=1, set_as_default=False)


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("start", ["console script", "unguarded script"])
def test_workers_start_however_the_command_did(study, tmp_path, start, workers):
    script = tmp_path / "script.py"
    script.write_text("from asmfw.cli.app import main\nmain()\n")
    (study.folder / "signal.py").write_text("raise SystemExit('from the working folder')")
    console = Path(sysconfig.get_path("scripts"), "asmfw")
    program = [console] if start == "console script" else [sys.executable, script]
    arguments = ["ingest", "cases.csv", "-o", "s.zarr", "--workers", workers]
    done = subprocess.run(
        [*program, *arguments], cwd=study.folder, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert len(asmfw.Cohort.open(study.folder / "s.zarr")) == 5


@pytest.mark.parametrize("workers", ["1", "2"])
def test_workers_that_cannot_start_are_reported(study, workers):
    (study.folder / "site").mkdir()
    (study.folder / "site" / "sitecustomize.py").write_text(
        "import os, sys\nif '--multiprocessing-fork' in sys.argv: os._exit(1)"
    )
    _, errors = study.command("-o", "out", "--workers", workers).communicate(timeout=120)
    assert errors.startswith("asmfw: error: a worker process could not start.")


def test_errors_arrive_as_they_were_raised(pool, capfd):
    def refuse(_):
        raise InputError("case 7: it is empty.")

    with pytest.raises(InputError) as raised:
        mapped(pool, refuse, range(4))
    assert str(raised.value) == "case 7: it is empty."
    with pytest.raises(ZeroDivisionError) as bug:
        mapped(pool, lambda n: 1 / n, [0])
    assert "In the worker" in bug.value.__notes__[0]
    assert capfd.readouterr().err == ""


def test_a_case_that_kills_its_worker_fails_alone(pool, study, tmp_path, capfd):
    study.trap("kill", 0)
    rows = segment_cohort(study.model, study.manifest, tmp_path / "out", workers=pool)
    assert [row["status"] for row in rows] == ["failed", "ok", "ok", "ok", "ok"]
    assert "ended its worker" in rows[0]["message"]
    assert masks(tmp_path / "out") == dict(list(study.expected.items())[1:])
    assert capfd.readouterr().err == ""


def test_it_fails_alone_with_one_worker_too(study):
    study.trap("kill", 1)
    command = study.command("-o", "out", "--workers", "1")
    _, errors = command.communicate()
    assert command.returncode == 1
    assert errors.startswith("asmfw: error: 1 of 5 cases failed:\n  case k1: it ended its worker")
    statuses = [row["status"] for row in table(study.folder / "out" / "results.csv")]
    assert statuses == ["ok", "failed", "ok", "ok", "ok"]


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("how", ["Ctrl-C", "killed"])
def test_a_stopped_client_leaves_no_worker_and_the_run_goes_on(study, workers, how):
    out, hang = study.folder / "out", study.trap("hang", 4)
    command = study.command("-o", "out", "--workers", workers)
    try:
        study.process_at(4)
        until(lambda: len(masks(out)) == 4)
        client = psutil.Process(command.pid)
        family = [client, *client.children(recursive=True)]
        sockets = [it for process in family for it in process.net_connections()]
        hosts = {it.laddr.ip for it in sockets if it.status == psutil.CONN_LISTEN}
        assert hosts == ({"127.0.0.1"} if workers == "2" else set())
        if how == "killed":
            command.kill()
        else:
            for process in reversed(family):  # A terminal tells them all.
                process.send_signal(signal.SIGINT)
        _, errors = command.communicate(timeout=60)
    finally:
        command.kill()
    assert command.returncode != 0
    assert errors.strip() in ("", "Aborted!", "Aborted.")
    until(lambda: all(map(ended, family)))

    hang.unlink()
    study.started()
    segment_cohort(study.model, study.manifest, out, workers=1)
    assert [number for number, _ in study.started()] == [4]
    assert masks(out) == study.expected


def test_ctrl_c_while_workers_start_ends_them_all(study):
    study.trap("hang", 0)
    command = study.command("-o", "out", "--workers", "2")
    try:
        client = psutil.Process(command.pid)
        until(lambda: len(client.children()) >= 3)  # With Python's resource tracker.
        family = [*client.children(), client]
        for process in family:
            process.send_signal(signal.SIGINT)
        command.communicate(timeout=60)
    finally:
        command.kill()
    assert command.returncode != 0
    until(lambda: all(map(ended, family)))


@pytest.mark.parametrize("workers", [0, "two"])
def test_senseless_workers_are_refused(workers):
    with pytest.raises(InputError), open_executor(workers):
        pass


def test_an_address_that_is_none_is_reported():
    with pytest.raises(WorkerError, match="no Dask scheduler"), connect("nonsense://127.0.0.1:1"):
        pass

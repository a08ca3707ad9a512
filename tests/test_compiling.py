"""Kernels in a folder that is full or read-only. A file blocks a cache, as root ignores modes."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
from asmfw.compiling import compiled

@compiled
def double(number):
    return 2 * number

@compiled
def quadruple(number):
    return double(double(number))

print(quadruple(3), "loaded" if quadruple.stats.cache_hits else "compiled")
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()
    chosen = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in chosen}
    return lambda: subprocess.Popen(
        [sys.executable, tmp_path / "program.py"],
        env=environment | {"HOME": str(tmp_path / "home")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_after_two_cold_starts_at_once_the_users_cache_serves(start, tmp_path):
    for process in [start(), start()]:
        assert process.communicate() in [("12 compiled\n", ""), ("12 loaded\n", "")]
    assert start().communicate() == ("12 loaded\n", "")
    assert any((tmp_path / "home").rglob("*.nbc"))


def test_with_no_cache_at_all_kernels_run_and_the_remedy_is_named_once(start, tmp_path):
    (tmp_path / "home").touch()
    printed, errors = start().communicate()
    assert printed == "12 compiled\n"
    assert errors.count("NUMBA_CACHE_DIR") == 1


def test_with_a_full_cache_kernels_run_and_older_code_is_never_loaded(start, tmp_path):
    assert start().communicate() == ("12 compiled\n", "")
    # There is room for Numba's index, but not for the code that it names.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    (tmp_path / "program.py").write_text(limit + PROGRAM.replace("2 *", "3 *"))
    for _ in range(2):
        printed, errors = start().communicate()
        assert printed == "27 compiled\n"
        assert errors.count("NUMBA_CACHE_DIR") == 1

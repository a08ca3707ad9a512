"""Kernels in a folder that cannot be written. A file blocks each cache, as root ignores modes."""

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

"""Running a command in this process, and looking at what it leaves."""

import csv
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import NamedTuple

import pytest

from asmfw.cli.app import main

SMALL = ["--recipe", "spiegel-cssd", "--set", "correspondence.landmarks=200"]
SMALL += ["--set", "calibration_fits=0"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments):
    out, err = StringIO(), StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as exit_:
        main([*map(str, arguments), "--workers", "1"])
    return Outcome(exit_.value.code, out.getvalue(), err.getvalue())


def succeed(*arguments):
    outcome = run(*arguments)
    assert (outcome.code, outcome.err) == (0, "")
    return outcome.out


def refusal(*arguments):
    """The one line that a refused command prints."""
    outcome = run(*arguments)
    assert outcome.code == 1, outcome
    (line,) = outcome.err.splitlines()
    return line


def manifest(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def results(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def seed_columns(seed):
    return dict(zip(("seed_x", "seed_y", "seed_z"), map(float, seed), strict=True))


def seed_option(row):
    return ["--seed", ",".join(str(row[f"seed_{axis}"]) for axis in "xyz")]

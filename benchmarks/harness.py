"""What the parts share: tables, clocks and the real scans."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import asmfw

Result = TypeVar("Result")

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
SEED = ("seed_x", "seed_y", "seed_z")
JITTER = (3.6, 2.0, 4.1)  # Spiegel's scatter of seeds, in mm.
ATROPHIC = "btcv_0008"  # Kidneys of 10 ml: trained on, as a user would, but scored apart.

# Run by a small process of its own: a child's peak starts at the size of whatever forked it.
_MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Table:
    title: str
    method: str
    """How the figures were taken, in a few sentences."""
    rows: Sequence[Mapping[str, object]]

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [columns, ["---"] * len(columns)]
        lines += [[_cell(row.get(column, "")) for column in columns] for row in self.rows]
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"## {self.title}\n\n{self.method}\n\n{body}\n"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return str(value)


def data(relative: str) -> Path:
    """A path in the folder of real scans."""
    if "ASMFW_DATA" not in os.environ:
        sys.exit("Set ASMFW_DATA to the folder of real scans; see docs/benchmarks.md.")
    return Path(os.environ["ASMFW_DATA"]).resolve() / relative


def write_manifest(path, cases):
    names = ("id", "image", "label", "value", "mirror", "contours", "subject")
    rows = [
        {name: "" if getattr(case, name) is None else str(getattr(case, name)) for name in names}
        | dict(zip(SEED, [""] * 3 if case.seed is None else case.seed, strict=True))
        for case in cases
    ]
    asmfw.io.write_table(path, rows)
    return path


def timed(
    function: Callable[..., Result], *args: object, **options: object
) -> tuple[Result, float]:
    """The function's result, and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def command(*arguments: object, env: Mapping[str, str] | None = None) -> tuple[float, float]:
    """Run a program: its seconds from start to exit, and its largest process's peak MB."""
    launcher = [sys.executable, "-S", "-c", _MEASURE, *map(str, arguments)]
    seconds, kilobytes = subprocess.check_output(
        launcher, env={**os.environ, **(env or {})}
    ).split()
    return float(seconds), int(kilobytes) / 1024


def asmfw_command(*arguments: object, env: Mapping[str, str] | None = None) -> tuple[float, float]:
    return command(Path(sys.executable).with_name("asmfw"), *arguments, env=env)

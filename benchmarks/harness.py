"""What the parts share: tables, clocks and the real scans."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")

JITTER = (3.6, 2.0, 4.1)  # Spiegel's scatter of seeds, in mm.
ATROPHIC = "btcv_0008"  # Kidneys of 10 ml: trained on, as a user would, but scored apart.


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


def timed(
    function: Callable[..., Result], *args: object, **options: object
) -> tuple[Result, float]:
    """The function's result, and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def command(*arguments: object, env: Mapping[str, str] | None = None) -> tuple[float, float]:
    """Run a program: its seconds from start to exit, and its largest process's peak MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, arguments)), stdout=subprocess.DEVNULL, env={**os.environ, **(env or {})}
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def asmfw_command(*arguments: object, env: Mapping[str, str] | None = None) -> tuple[float, float]:
    return command(Path(sys.executable).with_name("asmfw"), *arguments, env=env)

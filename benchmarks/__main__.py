"""Run parts, each in a process of its own, and write their tables to docs/figures/."""

import importlib
import os
import pkgutil
import platform
import subprocess
import sys
import time

from threadpoolctl import threadpool_limits

from benchmarks import parts
from benchmarks.harness import FIGURES


def run_part(name: str) -> None:
    module = importlib.import_module(f"benchmarks.parts.{name}")
    start, tables = time.perf_counter(), []
    with threadpool_limits(1):
        for table in module.run():
            tables.append(table.markdown())
            print(tables[-1], flush=True)
    origin = (
        f"Written by `make bench PARTS={name}` in {time.perf_counter() - start:.0f} s, on "
        f"{os.cpu_count()} {platform.machine()} cores with Python {platform.python_version()}. "
        "[Benchmarks](../benchmarks.md) describes the machine and the data.\n"
    )
    FIGURES.mkdir(exist_ok=True)
    title = f"# {str(module.__doc__).splitlines()[0].rstrip('.')}\n"
    (FIGURES / f"{name}.md").write_text("\n".join([title, origin, *tables]))


def main() -> int:
    known = [found.name for found in pkgutil.iter_modules(parts.__path__)]
    names = sys.argv[1:] or known
    if unknown := set(names) - set(known):
        sys.exit(f"No part is called {', '.join(unknown)}. Choose from: {', '.join(known)}.")
    if len(names) == 1:
        run_part(names[0])
        return 0
    return max(subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names)


if __name__ == "__main__":
    sys.exit(main())

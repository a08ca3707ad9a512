"""A Python process that runs the calls sent down its standard input, and ends when that closes."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_REUSE_MEMORY = (
    f"glibc.malloc.mmap_threshold={32 * 2**20}",
    f"glibc.malloc.trim_threshold={128 * 2**20}",
    "glibc.malloc.hugetlb=1",
)
"""By default glibc hands back each case's arrays, and the next case faults them in page by page."""
BROKEN = 70
"""The exit status of a child in which a call raised."""


class Child:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_environment(),
            start_new_session=True,  # Ctrl-C reaches only the parent, which then stops it.
        )

    def send(self, function: Callable[..., Any], *arguments: Any) -> None:
        assert self.process.stdin is not None
        with suppress(OSError):  # It has died, which `receive` will tell.
            pickle.dump(pickle.dumps((function, arguments)), self.process.stdin)
            self.process.stdin.flush()

    def receive(self) -> Any:
        """The next result that is not None; or None, if the process has died."""
        assert self.process.stdout is not None
        with suppress(EOFError, pickle.UnpicklingError):
            return pickle.load(self.process.stdout)
        return None

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:
            pass


def _environment() -> dict[str, str]:
    # The last setting of a name wins, so the user's own follow ours.
    tunables = ":".join(filter(None, [*_REUSE_MEMORY, os.environ.get("GLIBC_TUNABLES")]))
    ours = {"PYTHONPATH": os.pathsep.join(sys.path), "GLIBC_TUNABLES": tunables}
    return os.environ | _ONE_THREAD | ours


def _serve() -> None:
    # What a plugin prints must not get among the results.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            function, arguments = pickle.loads(calls.get())
            if (result := function(*arguments)) is not None:
                pickle.dump(result, replies)
                replies.flush()
    except BrokenPipeError:
        os._exit(0)
    except Exception as error:
        print(f"asmfw: a worker failed: {type(error).__name__}: {error}", file=sys.stderr)
        os._exit(BROKEN)


if __name__ == "__main__":
    _serve()

"""One run at a time for each output. A run that was killed holds up no other.

On a disk, the operating system holds the lock, and releases it when the run ends or is killed. On
an object store, a run renews a lease every second, and a second run is refused as soon as it sees a
renewal. If it sees none for 15 seconds, it takes the first run for dead and goes on. Should that
one wake up, it stops.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from asmfw.errors import InputError
from asmfw.io.folder import RECORDS, Folder, is_url

_RENEWAL_SECONDS = 1.0
_LEASE_RENEWALS = 15
"""A lease that stays the same for this many renewals belongs to a dead run."""


def locked(folder: Folder, name: str = "folder") -> AbstractContextManager[Callable[[], None]]:
    """Hold the lock `name`, or refuse. Gives a function that raises if the lock has been lost."""
    busy = InputError(
        f"{folder}: another run is writing this output. Wait for it to end, or choose another."
    )
    place = folder / RECORDS / f"{name}.lock"
    return _lease(place, busy) if is_url(folder.url) else _file_lock(Path(place.url), busy)


@contextmanager
def _file_lock(path: Path, busy: InputError) -> Iterator[Callable[[], None]]:
    """The operating system releases it when the process ends, however that is."""
    from filelock import FileLock, Timeout

    new = [parent for parent in path.parents if not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise busy from None
    try:
        with lock:
            try:
                yield lambda: None
            finally:
                with suppress(OSError):  # While held: filelock turns down a file that is unlinked.
                    path.unlink()
    finally:
        with suppress(OSError):  # A run that wrote nothing leaves nothing.
            for parent in new:
                parent.rmdir()


@contextmanager
def _lease(leases: Folder, busy: InputError) -> Iterator[Callable[[], None]]:
    """For object stores, which have no locks. No two clocks are compared.

    Each run writes its own lease before it lists the others, so of two runs at least one sees the
    other. It renews the lease until it ends, or finds that another run has taken it for dead.
    """
    ours, ended, lost = secrets.token_hex(8), threading.Event(), threading.Event()

    def renew() -> None:
        while not (lost.is_set() or ended.wait(_RENEWAL_SECONDS)):
            with suppress(InputError):  # The next renewal may get through.
                if leases.read(ours) is None:
                    lost.set()
                else:
                    leases.write(ours, secrets.token_hex(8).encode())

    def require_held() -> None:
        if lost.is_set():
            raise busy

    leases.write(ours, ours.encode())
    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        while others := [name for name in leases.sizes() if ours != name and name[0] != "."]:
            before = leases.read_all(others)
            for _ in range(_LEASE_RENEWALS):
                time.sleep(_RENEWAL_SECONDS)
                if any(it not in (*before, None) for it in leases.read_all(others)):
                    raise busy
            for name in others:
                leases.remove(name)
            time.sleep(_RENEWAL_SECONDS)  # One that was being renewed just then comes back.
        yield require_held
    finally:
        ended.set()
        renewing.join()
        with suppress(InputError):
            leases.remove(ours)

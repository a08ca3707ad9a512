"""The finished steps of a long run, kept beside its output until it ends.

`train` keeps the landmarks, each stage, each initializer and the calibration as it finishes them,
and a network's weights six times in its training. `evaluate` does so for the fold in hand, and
keeps the scores of each finished fold. `update` keeps the new landmarks, stages and initializers.
A step is used again only if its cases, its settings and the code are unchanged, so the result is
that of an unbroken run. The steps are removed when the command ends well, and when a changed
command saves its first.
"""

import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

import numpy as np

from asmfw.arrays import Arrays
from asmfw.fingerprint import fingerprint
from asmfw.io.folder import RECORDS
from asmfw.io.outputs import atomic_path, check_output
from asmfw.io.ownership import place_of
from asmfw.io.sources import PathLike


class Checkpoints:
    """Plain arrays, each set under a digest of all that it depends on.

    They come from patients' data, so none is kept for longer than it can be of use.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._used = folder, list[Path]()
        source = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
        self._code = fingerprint([metadata.version("asmfw"), np.frombuffer(b"".join(source), "B")])

    def resumed(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        path, depth = self._folder / f"{fingerprint([self._code, key])}.npz", len(self._used)
        if (arrays := _read(path)) is None:
            arrays = compute()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_path(path) as temporary:
                np.savez(temporary, *arrays.values(), names=list(arrays), allow_pickle=False)
            # Gone are the steps within this one, and those of a run that took another course.
            del self._used[depth:]
            for other in set(self._folder.iterdir()) - {*self._used, path}:
                other.unlink(missing_ok=True)
        self._used.append(path)
        return arrays


def _read(path: Path) -> Arrays | None:
    """None if it is missing or damaged: a zip file checks its own content."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return {str(name): stored[f"arr_{n}"] for n, name in enumerate(stored["names"])}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None


@contextmanager
def checkpointing(
    output: PathLike | Checkpoints | None, *, is_file: bool = False
) -> Iterator[Checkpoints | None]:
    """Checkpoints that are kept with `output`'s records, and removed unless the work is stopped."""
    if output is None or isinstance(output, Checkpoints):
        yield output
        return
    check_output(output, [], folder=not is_file)
    root, name = place_of(Path(output), is_file)
    folder = root / RECORDS / f"{name}.checkpoints"
    yield Checkpoints(folder)
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.parent.rmdir()

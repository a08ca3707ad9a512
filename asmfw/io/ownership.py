"""A command replaces only files that it wrote itself, and that nobody has changed since.

The folder `.asmfw/` beside an output holds digests of the files written there. Without it, a file
counts as asmfw's only if the command gives the very same bytes again. Any other file in the way is
refused before the long work starts, and nothing is written. Without ``--overwrite``:

- `segment` of one scan replaces its unchanged result for the same scan, which it knows by its
  content. It refuses a corrected mask, and never replaces a training label.
- `train` and `update` replace an unchanged model that either wrote, and the table beside it.
- `manifest` replaces its unchanged manifest of the same tree.
- The other commands replace the unchanged files that the same command wrote. `evaluate` also
  removes those of its tables that the new run does not have.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asmfw.errors import InputError
from asmfw.io.digests import digest_of
from asmfw.io.folder import RECORDS, Folder
from asmfw.io.locks import locked
from asmfw.io.outputs import atomic_path, check_output, check_outputs
from asmfw.io.sources import PathLike, Source, is_path
from asmfw.io.stored_volumes import StoredVolume

CHANGED = "it has been changed since asmfw wrote it"
FOREIGN = "it is there already, and nothing shows that this command wrote it"


def refusal(place: object, reason: str) -> InputError:
    return InputError(f"{place}: {reason}. Move it away, name another output, or give --overwrite.")


def read_record(folder: Folder, name: str) -> dict[str, Any]:
    """Empty if it is missing or damaged, so that nothing is taken for ours."""
    try:
        return dict(json.loads(folder.read(f"{RECORDS}/{name}.json") or b""))
    except (ValueError, TypeError):
        return {}


def write_record(folder: Folder, name: str, record: Mapping[str, Any]) -> None:
    folder.write(f"{RECORDS}/{name}.json", json.dumps(record).encode())


def origin_of(source: Source, series: str | None = None) -> str:
    """Tells a scan that changed in place from another study's. Empty for one in memory.

    A path may name the patient. So the digest is short, and depends on a number that is known
    only to the disk: it confirms no guess at the path.
    """
    if isinstance(source, StoredVolume):
        source = source.store.url
    if not is_path(source):
        return ""
    path = Path(source)
    try:
        path, salt = path.resolve(strict=True), path.parent.stat().st_ino
    except OSError:  # A URL, or a file that is gone.
        salt = 0
    return digest_of(str(path), series, salt)[:8]


class Ownership:
    """The digests of the files that one command wrote in a folder.

    `recognise` is asked about a file that has no record, as release 0.1 kept none.
    """

    def __init__(
        self,
        folder: Folder,
        command: str,
        *,
        overwrite: bool = False,
        recognise: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self.folder, self._command = folder, command
        self._overwrite, self._recognise = overwrite, recognise

    def check(self, names: Iterable[str], new: Mapping[str, str] = {}) -> None:
        """Refuse unless each file is ours, is not there, or has the digest in `new` already."""
        for name, digest, known in [] if self._overwrite else self._present(names):
            if digest not in (*known, new.get(name)) and (known or not self._recognise(name)):
                raise refusal(self.folder / name, CHANGED if known else FOREIGN)

    @contextmanager
    def replacing(self, new: Mapping[str, str]) -> Iterator[None]:
        """Round the writing of files with these digests. A crash leaves each, old or new, ours."""
        self.check(new, new)
        record = read_record(self.folder, self._command)
        final = {_key(name): [digest] for name, digest in new.items()}
        either = {_key(name): [new[name], old] for name, old, _ in self._present(new)}
        write_record(self.folder, self._command, record | final | either)
        yield
        write_record(self.folder, self._command, record | final)

    def write(self, name: str, content: bytes) -> None:
        with self.replacing({name: hashlib.sha256(content).hexdigest()}):
            self.folder.write(name, content)

    def remove(self, names: Iterable[str]) -> None:
        """Remove those that are ours."""
        for name, digest, known in self._present(names):
            if digest in known or (not known and self._recognise(name)):
                self.folder.remove(name)

    def _present(self, names: Iterable[str]) -> Iterator[tuple[str, str, list[str]]]:
        record = read_record(self.folder, self._command)
        for name in names:
            if (content := self.folder.read(name)) is not None:
                yield name, hashlib.sha256(content).hexdigest(), record.get(_key(name), [])


def _key(name: str) -> str:
    return digest_of(name)[:16]


def place_of(output: Path, is_file: bool) -> tuple[Path, str]:
    """The folder that keeps an output's records, and what their names begin with."""
    return (output.parent, _key(output.name)) if is_file else (output, "folder")


@contextmanager
def writing(
    output: PathLike,
    command: str,
    names: Sequence[str] = (),
    *,
    is_file: bool = False,
    obsolete: Sequence[str] = (),
    inputs: Sequence[Source] = (),
    overwrite: bool = False,
    recognise: Callable[[str], bool] = lambda name: False,
) -> Iterator[Path]:
    """Lock a local output, and give a stand-in for it. What is written there then takes its place.

    The files `names` are checked before the work, and all files again before any is replaced.
    Earlier files among `names` and `obsolete` that are not written again are removed, if ours.
    An `output` that `is_file` may get other files beside it, and locks only itself.
    """
    output = Path(output)
    root, lock = place_of(output, is_file)
    check_output(output, inputs if is_file else [], folder=not is_file)
    check_outputs([root / name for name in names], inputs, folder=False)
    folder = Folder.at(root)
    owned = Ownership(folder, f"{lock}.{command}", overwrite=overwrite, recognise=recognise)
    scratch = root / RECORDS / f"{lock}.partial"
    with locked(folder, lock):
        owned.check(names)
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch / output.name if is_file else scratch
            made = (path for path in scratch.rglob("*") if path.is_file())
            new = {path.relative_to(scratch).as_posix(): _digest(path) for path in made}
            check_outputs([root / name for name in new], inputs, folder=False)
            with owned.replacing(new):
                for name in new:
                    with atomic_path(root / name) as temporary:
                        shutil.move(scratch / name, temporary)
            owned.remove({*names, *obsolete} - new.keys())
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""Outputs that never replace an input, and appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asmfw.errors import InputError
from asmfw.io.digests import parts_of
from asmfw.io.sources import PathLike, Source, as_path, is_path, suffix_of


def check_output(path: PathLike, inputs: Iterable[Source], *, folder: bool | None = None) -> None:
    """Refuse an output that is an input, lies in an input folder, or cannot be written.

    Inputs that are not paths are passed over. `folder` says whether the output must be a folder
    or a file; by default it may be either.

    Examples
    --------
    >>> asmfw.io.check_output("mask.nii.gz", ["scan.nii.gz"], folder=False)
    """
    check_outputs([path], inputs, folder=folder)


def check_outputs(
    paths: Iterable[PathLike], inputs: Iterable[Source], *, folder: bool | None = None
) -> None:
    """`check_output` for many outputs, looking at each input once.

    Examples
    --------
    >>> asmfw.io.check_outputs(["left.nii.gz", "right.nii.gz"], case.files())
    """
    protected = {}
    for source in {Path(source) for source in _several(inputs) if is_path(source)}:
        parts = [source]
        with suppress(InputError, OSError):  # A bad input is reported when it is read.
            parts = parts if source.is_dir() else parts_of(source)
        protected.update({_identity(part): part for part in parts})
    protected.pop(None, None)
    for path in _several(paths):
        target = Path(os.path.realpath(as_path(path)))
        for place in (target, *target.parents):
            if (clash := protected.get(_identity(place))) is not None:
                relation = "is" if place == target else "lies inside"
                raise InputError(
                    f"{path}: this output {relation} the input {clash}. Choose another path."
                )
        _check_writable(path, target, folder)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A temporary sibling with the same suffix, which takes the place of `path` on success.

    Examples
    --------
    >>> with asmfw.io.atomic_path("notes.txt") as temporary:
    ...     temporary.write_text("whole")
    5
    """
    target = Path(os.path.realpath(as_path(path)))
    _check_writable(path, target, folder=False)
    temporary = target.with_name(f".partial-{secrets.token_hex(8)}{suffix_of(path)}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"{path}: it cannot be written ({error.strerror or error}).") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _several(given: Source) -> Iterable[Source]:
    """One path would otherwise be taken letter by letter, and so go unprotected."""
    return given if isinstance(given, Iterable) and not is_path(given) else [given]


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file: links, and letter case where that is ignored."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _check_writable(path: PathLike, target: Path, folder: bool | None) -> None:
    nearest = next(place for place in (target, *target.parents) if _identity(place))
    if nearest != target and not nearest.is_dir():
        problem = f"{nearest} is a file, not a folder"
    elif nearest == target and folder is not None and target.is_dir() != folder:
        problem = "it is a file, not a folder" if folder else "it is a folder, not a file"
    elif not (nearest.is_dir() or nearest.is_file()):
        problem = "it is not an ordinary file"
    elif not os.access(nearest, os.W_OK) or (
        nearest.is_file() and not os.access(nearest.parent, os.W_OK)
    ):
        problem = "there is no permission to write there"
    else:
        return
    raise InputError(f"{path}: {problem}. Choose another path.")

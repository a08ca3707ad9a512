"""The errors that a user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class AsmfwError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(AsmfwError, ValueError):
    """A file, option or recipe cannot be used. The message names it and the remedy."""


class PluginError(AsmfwError):
    """A plugin is missing, or broke its interface's contract."""


class Aborted(AsmfwError):
    """An observer stopped the work."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Prefix any user error raised inside with what it concerns, such as ``case 007``.

    Examples
    --------
    >>> with asmfw.about("case 007"):
    ...     raise asmfw.InputError("its label is empty.")
    Traceback (most recent call last):
    asmfw.errors.InputError: case 007: its label is empty.
    """
    try:
        yield
    except (InputError, PluginError) as error:
        if not str(error).startswith(f"{subject}: "):
            error.args = (f"{subject}: {error}",)
        raise


def expect(value: object, kind: type, remedy: str = "") -> None:
    """Refuse an argument that would fail further in, with a message about something else."""
    if not isinstance(value, kind):
        found = type(value).__name__
        raise InputError(f"a {kind.__name__} is needed, not {found}. {remedy}".strip())


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence offering the known name nearest to a misspelt one, or else all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."

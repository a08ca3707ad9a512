"""What is wrong with a list of cases, gathered so that it can be put right in one go."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from asmfw.cohort.case import Case
from asmfw.errors import InputError

_FORBIDDEN = '/\\:*?"<>|' if os.name == "nt" else "/\\"
_DEVICES = r"|^(con|prn|aux|nul|com\d|lpt\d)$" if os.name == "nt" else ""
_UNSAFE = re.compile(rf"[{re.escape(_FORBIDDEN)}\x00-\x1f\x7f]|^\.|^\s*$" + _DEVICES, re.I)
_MAX_ID_BYTES = 200
_PROBLEMS_LISTED = 50


def report(problems: Sequence[str]) -> None:
    """Raise one error for all the problems, if there are any."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        lines = [f"{len(problems)} problems:", *problems[:_PROBLEMS_LISTED]]
        if rest := problems[_PROBLEMS_LISTED:]:
            lines.append(f"and {len(rest)} more.")
        raise InputError("\n  ".join(lines))


def id_problems(cases: Sequence[Case]) -> Iterator[str]:
    """Ids name output files, which must stay in their folder, and be distinct on any system."""
    seen = set()
    for case in cases:
        folded = unicodedata.normalize("NFC", case.id).casefold()
        if _UNSAFE.search(case.id) or len(case.id.encode(errors="replace")) > _MAX_ID_BYTES:
            yield (
                f"the id {case.id!r} cannot name a file. Use a short one, on one line, with no "
                f"leading dot and none of {' '.join(_FORBIDDEN)}"
            )
        elif folded in seen:
            yield f"the id '{case.id}' is used twice, letter case aside. Give each case its own."
        seen.add(folded)


def file_problems(cases: Sequence[Case], needs: Sequence[str], check_files: bool) -> Iterator[str]:
    """Sources that the work needs and that are not given, or not there."""
    wanted = list(needs)
    if "label" in needs and "image" not in needs and any(c.image is not None for c in cases):
        wanted.append("image")
    for name in wanted:
        lacking = [case for case in cases if getattr(case, name) is None]
        if lacking and len(lacking) == len(cases):
            yield f"no case has its {name}, which this command needs. Add a column `{name}`."
        elif check_files:
            remedy = "Fill it in" if name in needs else "Give every case one, or none"
            yield from (f"case {case.id}: it has no {name}. {remedy}." for case in lacking)
    if check_files:
        prompts = ["contours", "points"] if "image" in needs else []
        for case in cases:
            sources = {name: getattr(case, name) for name in wanted + prompts}
            if "image" in wanted:
                sources |= {f"image_{n}": it for n, it in enumerate(case.channels, 2)}
            for name, source in sources.items():
                if isinstance(source, Path) and not os.path.exists(source):  # noqa: PTH110
                    yield f"case {case.id}: its {name} {source} does not exist. Check the path."

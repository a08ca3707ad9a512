"""How a command ends when its cases succeed or fail one by one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from asmfw.errors import InputError

_LISTED = 10


def summarise(rows: Sequence[Mapping[str, Any]], written: str) -> None:
    """Print the count of each status, then raise if any case failed."""
    counts = Counter(row["status"] for row in rows)
    print(f"{', '.join(f'{count} {status}' for status, count in counts.items())}. {written}")
    reasons = {row["id"]: row["message"] for row in rows if row["status"] == "failed"}
    failed = [f"case {id}: {reason}" for id, reason in reasons.items()]
    if failed:
        rest = [f"and {len(failed) - _LISTED} more."] if failed[_LISTED:] else []
        lines = [
            f"{len(failed)} of {len({it['id'] for it in rows})} cases failed:",
            *failed[:_LISTED],
            *rest,
        ]
        raise InputError("\n  ".join(lines))

"""What training found out about its own cohort, for the person who ran it."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from asmfw.arrays import Arrays
from asmfw.cohort.case import Case
from asmfw.training.calibration import SUSPECTS
from asmfw.training.folds import scan_keys

_MOST_NAMED = 20


def without_suspects(calibration: Arrays, ids: Sequence[str], structure: str = "") -> Arrays:
    """Names the labels that look wrong. A model keeps nothing of that."""
    state, by_reason = dict(calibration), defaultdict(list)
    for id, reason in zip(ids, state.pop(SUSPECTS).tobytes().decode().split("\n"), strict=False):
        by_reason[reason].append(id)
    for reason, named in by_reason.items():
        if reason:
            more = f" and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
            logging.getLogger("asmfw").warning(
                "Check the label of %s%s: %s.",
                f"{structure} in " if structure else "",
                ", ".join(named[:_MOST_NAMED]) + more,
                reason,
            )
    return state


def name_repeated_scans(cases: Sequence[Case]) -> None:
    """Rows for a scan's two sides, or for two of its structures, are no repeat."""
    rows = defaultdict(list)
    for case, key in zip(cases, scan_keys(cases), strict=True):
        rows[key, case.value, case.mirror, case.labelled, case.seed].append(case.id)
    for ids in (it for it in rows.values() if len(it) > 1):
        logging.getLogger("asmfw").warning(
            "Check the rows %s: they are the same scan. They count as one subject.", ", ".join(ids)
        )

"""What an evaluation finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from asmfw.evaluation.summary import Row


@dataclass(frozen=True)
class Tables:
    cases: Sequence[Row]
    """A row for each recipe, training size and test case."""
    summary: Sequence[Row]
    comparisons: Sequence[Row]
    """Paired tests between the recipes."""
    pictures: Sequence[Any] = field(default=(), repr=False)
    """One for each row of `cases`, if they were asked for."""
    curves: Sequence[Row] = field(default=(), repr=False)
    """On labels alone: a row for each recipe, training size and number of modes."""

"""Round numbers for axes and scale bars."""

import math


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on that is not under `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * (1 - 1e-9))


def ticks(low: float, high: float, most: int = 7, *, whole: bool = False) -> list[float]:
    """Round values between `low` and `high`, at most `most` steps across."""
    step = max(round_step((high - low) / most), whole)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [n * step for n in range(first, last + 1)]

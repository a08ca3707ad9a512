"""The register of deliberately broken plugins, and the faults that any interface can have."""

import os
import sys

import numpy as np
from pydantic import field_serializer

BROKEN = {}
"""For each requirement's id: a plugin that fails it, and the error by which, if not by measure."""


def breaks(*ids, error=None):
    def register(plugin):
        plugin.__doc__ = plugin.__doc__ or "Broken."
        for requirement in ids:
            assert requirement not in BROKEN, requirement
            BROKEN[requirement] = plugin, error
        return plugin

    return register


class NotTuned:
    def tune(self, state, *_):
        return state


class ForgetsOnTuning:
    def tune(self, state, samples, share, rng):
        return self.fit(samples, rng)


class Misdeclared:
    capabilities = frozenset({"incremenal"})


class NotFinite:
    def nudge(self):
        return np.nan


class Unseeded:
    def nudge(self):
        return np.random.default_rng().uniform(0, 0.01)


class LosesAParameter:
    amount: float = 0.004

    @field_serializer("amount")
    def _rounded(self, amount):
        return round(amount, 2)

    def nudge(self):
        return self.amount


class KnowsItsProcess:
    def nudge(self):
        return 1e-8 * os.getpid()


def common_faults(letter, nudged):
    """Break requirements 1, 2, 3, 5 and 6, given a plugin that adds `nudge()` to its result."""
    faults = {1: Misdeclared, 2: NotFinite, 3: Unseeded, 5: LosesAParameter, 6: KnowsItsProcess}
    if nudged.interface == "topology":  # It has no parameters.
        del faults[5]
    for number, fault in faults.items():
        plugin = type(fault.__name__, (fault, nudged), {"__module__": nudged.__module__})
        setattr(sys.modules[nudged.__module__], fault.__name__, plugin)  # So that it pickles.
        breaks(f"{letter}{number}", error="NaN" if fault is NotFinite else None)(plugin)

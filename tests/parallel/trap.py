"""An installable plugin that records each case it starts, and dies or hangs where it is told to."""

import os
import signal
import time
from pathlib import Path

from asmfw import FitState, Initializer, hookimpl

ASMFW_API = 1


def mark(seed):
    return f"{seed[0]:.3f}"


class Trap(Initializer):
    """Starts at the seed; without one, at `guess`, if the scan is bright there."""

    name = "trap"
    needs = "nothing"

    folder: str = ""
    guess: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def accepts(self, prompt):
        return True

    def start(self, state, scan, model, prompt):
        centre = self.guess if prompt.seed is None else prompt.seed
        if self.folder:
            self._spring(Path(self.folder), mark(centre))
        if scan.crop(scan.grid.box([centre], margin=20)).array.max() <= 0:
            return None
        return FitState(model.mean.with_points(model.mean.points - model.mean.centroid + centre))

    def _spring(self, folder, name):
        with (folder / "started").open("a") as log:
            print(name, os.getpid(), file=log)
        if (folder / f"kill {name}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        while (folder / f"hang {name}").exists():
            time.sleep(0.02)


@hookimpl
def asmfw_plugins():
    return [Trap]

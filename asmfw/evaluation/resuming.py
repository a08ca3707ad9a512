"""Keeping a finished fold, so that a stopped evaluation goes on after it."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from asmfw.arrays import Arrays
from asmfw.fingerprint import fingerprint
from asmfw.parallel.run import Run


def resumed_fold(run: Run, identity: Any, compute: Callable[[], Any]) -> Any:
    """What `compute` gives, as JSON values, whether it is resumed or not. Arrays become lists."""

    def encoded() -> Arrays:
        text = json.dumps(compute(), default=lambda array: array.tolist())
        return {"json": np.frombuffer(text.encode(), np.uint8)}

    return json.loads(run.resumed(fingerprint(["fold", identity]), encoded)["json"].tobytes())

"""Which of several fits is kept, and whether it counts as beyond doubt."""

import numpy as np
import pytest

from asmfw import Verdict, Volume
from asmfw.model.attempts import Attempt, choose


def attempt(score, *, poor=True, x=0):
    patch = Volume.from_array(np.ones((4, 4, 4), bool), spacing=1, origin=(x, 0, 0))
    return Attempt(None, patch, Verdict([], improvable=poor), score)


@pytest.mark.parametrize(
    ("attempts", "kept", "sure"),
    [
        ([attempt(0.95), attempt(0.9, poor=False, x=9), attempt(1.0, poor=False)], 1, True),
        ([attempt(0.9), attempt(0.91, x=9)], 0, True),
        ([attempt(0.6), attempt(0.9)], 1, True),
        ([attempt(0.6), attempt(0.9, x=9)], 1, False),
        ([attempt(0.7, poor=False)], 0, False),
    ],
    ids=["convincing", "near tie", "refined", "lucky", "low score"],
)
def test_the_choice(attempts, kept, sure):
    assert choose(attempts) == (attempts[kept], sure)


def test_no_start_gives_no_fit():
    assert choose([]) == (None, False)

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asmfw import Case
from asmfw.parallel.attempts import persevere
from asmfw.parallel.batches import Outcome
from asmfw.parallel.executor import WorkerError


def worker(killers, seconds=0.0, deaths=None):
    def work_off(attempt):
        while attempt.waiting:
            batch = attempt.take(2)
            if killers & set(batch):
                attempt.killed += batch
                (deaths if deaths is not None else Counter()).update(killers & set(batch))
            else:
                attempt.finish(batch, Outcome(batch, seconds))

    return work_off


@given(st.integers(1, 200), st.sets(st.integers(0, 199), max_size=5), st.floats(0, 1))
def test_exactly_the_killers_are_lost_after_three_deaths(count, killers, seconds):
    lost, finished, deaths = [], [], Counter()
    work_off = worker(killers, seconds, deaths)
    persevere(work_off, range(count), lambda _, result: finished.append(result), lost.append)
    assert lost == sorted(killers & set(range(count)))
    assert deaths == dict.fromkeys(lost, 3)
    assert sorted(finished + lost) == list(range(count))


def test_in_training_a_killer_is_named():
    with pytest.raises(WorkerError, match="case k7: it ended its worker"):
        persevere(worker({0}), [(Case("k7"), "its shape")], print, None)

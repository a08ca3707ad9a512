import pytest
from hypothesis import given
from hypothesis import strategies as st

from asmfw import Case
from asmfw.parallel.backlog import ATTEMPTS, Backlog
from asmfw.parallel.executor import WorkerError


@given(st.integers(1, 200), st.sets(st.integers(0, 199), max_size=5), st.floats(0, 1), st.randoms())
def test_exactly_the_killers_are_lost(count, killers, seconds, random):
    cases, lost, finished = [Case(f"c{n}") for n in range(count)], [], []
    homes = {case.id: random.choice("abz") for case in cases[::2]}
    backlog = Backlog(cases, homes, lost.append)
    while backlog.unfinished:
        worker = random.choice("ab")
        batch = [backlog.suspects.popleft()] if backlog.suspects else backlog.take(worker, 2)
        if killers & set(batch):
            backlog.died(batch)
        elif len(batch) > 1 and random.random() < 0.2:
            backlog.put_back(batch)
        else:
            backlog.finish(batch, worker, seconds)
            finished += batch
    assert sorted(lost) == sorted(killers & set(range(count)))
    assert sorted(finished + lost) == list(range(count))


def test_in_training_a_killer_is_named():
    backlog = Backlog([(Case("k7"), "its shape")], {}, None)
    with pytest.raises(WorkerError, match="case k7: it ended its worker"):
        for _ in range(ATTEMPTS):
            backlog.died([0])

from dataclasses import replace

import numpy as np

from asmfw import Constraints, FitState
from asmfw_plugins.optimizer.asm_search import ASMSearch
from tests.conformance.broken.common import breaks, common_faults


class Nudged(ASMSearch):
    def iterate(self, problem, start):
        for state in super().iterate(problem, start):
            yield FitState(state.shape.with_points(state.shape.points + self.nudge()))

    def nudge(self):
        return 0


common_faults("O", Nudged)


@breaks("O4")
class EditsItsStart(ASMSearch):
    def iterate(self, problem, start):
        for state in super().iterate(problem, start):
            object.__setattr__(start, "shape", state.shape)
            yield start


@breaks("O7")
class LeansLeft(Nudged):
    def nudge(self):
        return np.array([0.5, 0, 0])


@breaks("O8", "asm-search-2", "asm-search-3", "dp-weighted-lsq-4")
@breaks("probabilistic-fit-1", "probabilistic-fit-4", "smooth-wall-1")
class NeverMoves(ASMSearch):
    def iterate(self, problem, start):
        yield start


@breaks("O9")
class TakesPosteriorsForCosts(ASMSearch):
    def iterate(self, problem, start):
        sign = -1 if problem.posterior else 1
        return super().iterate(replace(problem, score=lambda *at: sign * problem.score(*at)), start)


@breaks("O10")
class Underflows(ASMSearch):
    def iterate(self, problem, start):
        def score(shape, reach):
            return np.exp(problem.score(shape, reach).clip(max=0))

        return super().iterate(replace(problem, score=score), start)


@breaks("O11")
class TakesTheFirstOfEquals(ASMSearch):
    def iterate(self, problem, start):
        def score(shape, reach):
            return problem.score(shape, reach) - 1e-9 * np.arange(2 * reach + 1)

        return super().iterate(replace(problem, score=score), start)


@breaks("O12")
class HoldsOnlyAtTheEnd(ASMSearch):
    def iterate(self, problem, start):
        *_, last = super().iterate(problem, start)
        yield from (start, last)


@breaks("O13")
class IgnoresContours(ASMSearch):
    def iterate(self, problem, start):
        points = Constraints(points=problem.constraints.points)
        return super().iterate(replace(problem, constraints=points), start)


@breaks("asm-search-1", "dp-weighted-lsq-1")
class IgnoresItsLimit(ASMSearch):
    def iterate(self, problem, start):
        return ASMSearch(limit=100).iterate(problem, start)


@breaks("dp-weighted-lsq-2", "dp-weighted-lsq-3", "probabilistic-fit-2", "probabilistic-fit-3")
class GreedyAndUnweighted(ASMSearch):
    reach: int = 5

"""Training both networks: from the labels, and then also from their own labels of other scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch

from asmfw import IGNORED, Array, Arrays, TrainingScan, TrainingSet, Volume, about
from asmfw_plugins.segmenter._descent import Descent, steps_in
from asmfw_plugins.segmenter._found import Found
from asmfw_plugins.segmenter._looking import look
from asmfw_plugins.segmenter._network import Network
from asmfw_plugins.segmenter._patches import Source
from asmfw_plugins.segmenter._plan import Level, Plan
from asmfw_plugins.segmenter._prediction import predict
from asmfw_plugins.segmenter._survey import Survey, interpolated
from asmfw_plugins.segmenter._views import coarse_view, fine_view, in_memory_order

_COARSE_EFFORT = 0.12
_SURE = 0.85  # The chance below which a voxel of an unlabelled scan teaches nothing.
_ROUNDS = 6
_SUPERVISED_ROUNDS, _FEWEST_STEPS = 2, 25  # Until then, its own labels would only mislead it.
_UNLABELLED_VOXELS = 6e8  # Held at a time. A larger cohort takes turns.


def make_networks(plan: Plan, width: int, random_state: int = 0) -> tuple[Network, Network]:
    """The coarse and the fine."""
    with torch.random.fork_rng([]):
        torch.manual_seed(random_state)
        coarse = Network(plan, Level.of(plan, is_fine=False), 16)
        return coarse, Network(plan, Level.of(plan, is_fine=True), width)


def stored_networks(plan: Plan, width: int, state: Arrays) -> tuple[Network, Network]:
    coarse, fine = make_networks(plan, width)
    return coarse.load(state, "coarse"), fine.load(state, "fine")


@dataclass(frozen=True, eq=False)
class Learner:
    plan: Plan
    coarse: Network
    fine: Network
    training: TrainingSet
    device: str
    rate: float = 1.0

    def learn(
        self, surveys: Sequence[Survey], minutes: float, held_out: Sequence[int] = ()
    ) -> tuple[Arrays, Arrays]:
        """Change both networks, and return their weights: halfway, and at the end.

        The fine network does not see the scans `held_out` until halfway.
        """
        items = list(zip(self.training.scans, surveys, strict=True))
        coarse, fine = zip(*self.training.map(partial(_sources, self.plan), items), strict=True)
        threads = torch.get_num_threads()
        torch.set_num_threads(self.training.threads)
        try:
            self._train("coarse", self.coarse, coarse, _COARSE_EFFORT * minutes, rounds=1)
            minutes *= 1 - _COARSE_EFFORT
            halfway = self._train("fine", self.fine, fine, minutes, _ROUNDS, held_out)
            certainty = self._certainty(self.fine, fine)
        finally:
            torch.set_num_threads(threads)
        common = {**self.coarse.to_arrays("coarse"), "plan_certainty": certainty}
        return {**common, **halfway}, {**common, **self.fine.to_arrays("fine")}

    def _certainty(self, network: Network, sources: Sequence[Source]) -> Array:
        """The fine network's usual certainty of each structure, from a few training scans."""
        box = self.plan.extent + np.outer([-0.1, 0.1], np.ptp(self.plan.extent, axis=0))
        few = sources[:: -(-len(sources) // 5)]
        each = np.array([look(self.plan, network, it.view, box).certainty for it in few])
        return np.array([np.median(it[it > 0]) if it.any() else 0.0 for it in each.T])

    def _train(
        self,
        name: str,
        network: Network,
        every: Sequence[Source],
        minutes: float,
        rounds: int,
        held_out: Sequence[int] = (),
    ) -> Arrays:
        """Returns the weights after half of the rounds."""
        steps, task = steps_in(minutes, self.plan, network), f"training the {name} network"
        descent = Descent(self.plan, network, steps, self.rate, self.device)

        def one_round(number: int, span: range) -> Arrays:
            rng = np.random.default_rng([self.training.random_state % 2**32, rounds, number])
            sources = [it for row, it in enumerate(every) if row not in held_out]
            if 2 * number >= rounds:  # Those that were held out catch up.
                sources += [every[row] for row in held_out] * 2
            guessed = []
            if (
                number >= _SUPERVISED_ROUNDS
                and span.start >= _FEWEST_STEPS
                and self.training.unlabelled
            ):
                guessed = self._pseudo_labelled(descent.averaged, sources, len(span), rng)

            def choose(count: int) -> list[Source]:
                own = rng.binomial(count, 0.5) if guessed else count
                pools = [sources] * own + [guessed] * (count - own)
                return [pool[int(rng.integers(len(pool)))] for pool in pools]

            descent.run(span, choose, rng, lambda step: self.training.report(task, step, steps))
            return {**network.to_arrays(name), **descent.to_arrays()}

        ends = np.linspace(0, steps, rounds + 1).astype(int).tolist()
        halfway: Arrays = {}
        for number, span in enumerate(pairwise(ends)):
            state = self.training.resumed(
                f"{name} {number}", partial(one_round, number, range(*span))
            )
            network.load(state, name)
            descent.load(state)
            if 2 * (number + 1) == rounds:
                halfway = descent.averaged.to_arrays(name)
        self.training.report(task, steps, steps)
        return halfway

    def _pseudo_labelled(
        self, teacher: Network, labelled: Sequence[Source], steps: int, rng: np.random.Generator
    ) -> list[Source]:
        """Unlabelled scans with the networks' own labels, repaired. The least sure are left out."""
        plan = replace(self.plan, certainty=self._certainty(teacher, labelled))
        scans = self.training.unlabelled
        voxels = 3 * np.prod(np.ptp(plan.extent, axis=0) / self.fine.level.spacing)
        # Labelling a scan costs as much as a few steps, or for a large one a few dozen.
        most = min(_UNLABELLED_VOXELS / voxels, 4 + steps / (4 + voxels / 400_000) / 2)
        scored = []
        for done, row in enumerate(chosen := rng.permutation(len(scans))[: int(most)]):
            self.training.report("labelling the unlabelled scans", done, len(chosen))
            with about(f"case {scans[row].id}"):
                channels = scans[row].channels()
            found = predict(plan, self.coarse, teacher, channels)
            if (found.volumes > 0)[plan.is_always_there].all() and found.volumes.any():
                sure = found.certainty[found.volumes > 0].mean()
                scored.append((sure, _guessed_source(plan, channels, found, rng)))
        scored.sort(key=lambda pair: -pair[0])
        return [source for _, source in scored[: round(0.75 * len(scored))]]


def _sources(plan: Plan, item: tuple[TrainingScan, Survey]) -> tuple[Source, Source]:
    scan, survey = item
    with about(f"case {scan.id}"):
        channels, classes = scan.channels(), scan.classes()
    pose = plan.pose(survey.grid, survey.centroids, survey.volumes)
    views = coarse_view(plan, channels), fine_view(plan, channels, pose, plan.extent)
    # Coarse voxels span the slices that a sparse label skips.
    is_sparse = not plan.is_planar and any(
        (classes.array == IGNORED).all(axis=it).any() for it in ((0, 1), (0, 2), (1, 2))
    )
    labels = (interpolated(classes) if is_sparse else classes, classes)
    coarse, fine = (
        Source(
            view,
            in_memory_order(own.padded(1)),
            np.array([1, *survey.labelled], np.float32),
            [view.pose.to_model(it) for it in survey.points if len(it)],
        )
        for view, own in zip(views, labels, strict=True)
    )
    return coarse, fine


def _guessed_source(
    plan: Plan, channels: Sequence[Volume], found: Found, rng: np.random.Generator
) -> Source:
    pose = found.pose(plan, channels[0].grid)
    points: list[Array] = [rng.choice(it, 300) for it in found.voxels if len(it)]
    classes = np.where(found.chances.max(axis=-1) < _SURE, np.uint8(IGNORED), found.classes)
    return Source(
        fine_view(plan, channels, pose, plan.extent),
        Volume(classes, found.grid).padded(1),
        np.ones(1 + plan.structures, np.float32),
        [pose.to_model(found.grid.to_world(it)) for it in points],
    )

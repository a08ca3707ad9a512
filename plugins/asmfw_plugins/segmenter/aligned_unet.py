"""A U-Net that sees the anatomy in its own frame.

Both networks are residual U-Nets of four depths. Neighbouring voxels are folded into channels,
which suits a CPU. This plan is derived from the labels, and is stored in the model:

- It is 2D, with the two neighbouring slices as channels, if slices are at least 2.5 pixels thick
  and fewer than 20 cross the anatomy.
- The effort follows the number of voxels and structures.
- In 2D there are about 90 pixels across the anatomy, never much finer than the scans. In 3D the
  spacing is as fine as the effort can learn.
- Hounsfield units are windowed round the structures. Any other scan is standardised within the
  anatomy.
- Patches are turned by any angle in 2D, or if the training cases lie at scattered angles, and
  otherwise only a little.
- They are mirrored only if the structures touch, their centroids lie in a line, and the scans'
  orientation is lost or scattered.

Each patch is a new anatomy: a real one that is posed, smoothly warped and shaded, with one
structure swollen or shrunk. Where a patch holds the whole anatomy, a block of it is exchanged with
another patient's. The loss is cross-entropy plus soft Dice, and the optimiser is Muon (Jordan et
al. 2024).

If the network is unsure of a small anatomy, it tries three other angles. A 3D result that is unsure
is tried again as if the patient lay prone. A small anatomy is then posed a second time, and its
answers in four reflections, or else at four tilts, are averaged. A structure's large pieces are
joined if a path of voxels that may belong to it runs between them. It then keeps the piece that is
largest and best placed among the others, if any is near its place. One that was split in over a
tenth of the training labels keeps its nearby pieces instead. Holes are filled if nine labels in ten
had none.

The networks label the unlabelled scans after a third of the training, and three more times, and the
results are cleaned in that way. Unsure voxels, and the least sure quarter of the scans, are left
out. A large cohort takes turns.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from asmfw import Arrays, InputError, Prediction, Segmenter, TrainingSet, Volume

if TYPE_CHECKING:
    from asmfw_plugins.segmenter._survey import Survey

_UPDATE_EFFORT, _UPDATE_RATE = 0.2, 0.15


class AlignedUNet(Segmenter):
    """A coarse network finds the structures, their centroids give the pose, and a fine network
    labels them with that pose undone. Spacing, patch and 2D or 3D are planned from the data."""

    name = "aligned-unet"
    capabilities = frozenset({"incremental", "semi-supervised"})

    minutes: float | None = Field(None, gt=0, le=10_000)
    """The training effort, as minutes on two recent cores. By default, from the cohort's size."""
    width: int = Field(32, ge=8, le=128, multiple_of=8)
    """The channels of the fine network's first layers."""
    device: Literal["cpu", "cuda", "mps"] = "cpu"
    """Where it trains. Updating and segmenting are always on the CPU."""

    def check_installed(self) -> None:
        if find_spec("torch") is None:
            raise InputError(
                "the recipe anatomy needs PyTorch. Install it with `pip install 'asmfw[torch]'` "
                "(in a clone, `pip install '.[torch]'`), or train with `--recipe organ`."
            )

    def fit(self, training: TrainingSet) -> Arrays:
        return self.fit_holding_out(training, ())[1]

    def fit_holding_out(
        self, training: TrainingSet, held_out: Sequence[int]
    ) -> tuple[Arrays, Arrays]:
        """At no further cost: the fine network meets those scans only halfway through."""
        surveys = self._surveys(training)
        import torch

        from asmfw_plugins.segmenter._learning import Learner, make_networks
        from asmfw_plugins.segmenter._plan import make_plan

        if not torch.get_device_module(self.device).is_available():
            raise InputError(f"PyTorch finds no {self.device} device here. Train on the CPU.")
        plan = make_plan(surveys, self.minutes, len(training.unlabelled))
        networks = make_networks(plan, self.width, training.random_state % 2**32)
        learner = Learner(plan, *networks, training, self.device)
        halfway, final = learner.learn(surveys, plan.minutes, held_out)
        return {**plan.to_arrays(), **halfway}, {**plan.to_arrays(), **final}

    def update(self, state: Arrays, training: TrainingSet) -> Arrays:
        surveys = self._surveys(training)
        from asmfw_plugins.segmenter._learning import Learner, stored_networks
        from asmfw_plugins.segmenter._plan import Plan, widened

        plan = Plan.from_arrays(state)
        networks = stored_networks(plan, self.width, state)
        learner = Learner(plan, *networks, training, "cpu", _UPDATE_RATE)
        tuned = learner.learn(surveys, _UPDATE_EFFORT * plan.minutes)[1]
        # Tuned on the new scans alone, it forgets the old. Weights between the two know both.
        share = (len(surveys) / (len(surveys) + plan.cases)) ** 0.5
        weights = {
            name: (state[name] + share * (new - state[name])).astype(new.dtype)
            for name, new in tuned.items()
        }
        return {**replace(plan, **widened(plan, surveys)).to_arrays(), **weights}

    def apply(self, state: Arrays, channels: Sequence[Volume]) -> Prediction:
        return self._apply(state, channels, None)

    def apply_from(self, state: Arrays, channels: Sequence[Volume], classes: Volume) -> Prediction:
        """The given classes set the pose and the crop."""
        return self._apply(state, channels, classes)

    def _apply(self, state: Arrays, channels: Sequence[Volume], start: Volume | None) -> Prediction:
        self.check_installed()
        from asmfw_plugins.segmenter._doubts import doubts, reasons
        from asmfw_plugins.segmenter._learning import stored_networks
        from asmfw_plugins.segmenter._plan import Plan
        from asmfw_plugins.segmenter._prediction import predict, predict_from

        plan = Plan.from_arrays(state)
        coarse, fine = stored_networks(plan, self.width, state)
        if start is None:
            found = predict(plan, coarse, fine, channels)
        else:
            found = predict_from(plan, fine, channels, start)
        return Prediction(found.on(channels[0].grid), reasons(plan, found, channels), doubts(found))

    def _surveys(self, training: TrainingSet) -> list["Survey"]:
        self.check_installed()
        from asmfw_plugins.segmenter._survey import survey

        return training.map(partial(survey, training.structures), training.scans)

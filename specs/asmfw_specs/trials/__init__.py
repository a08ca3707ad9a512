"""A plugin at work on phantoms, called as the core calls it. There is one kind an interface.

Checks that hold for every interface vary a trial, and compare the results.
"""

from asmfw_specs.trials import fitting, segmenting, shapes, training
from asmfw_specs.trials.base import Trial

TRIALS: dict[str, type[Trial]] = {
    "correspondence": shapes.CorrespondenceTrial,
    "shape": shapes.ShapeTrial,
    "appearance": fitting.AppearanceTrial,
    "optimizer": fitting.OptimizerTrial,
    "initializer": fitting.InitializerTrial,
    "stage": fitting.StageTrial,
    "topology": shapes.TopologyTrial,
    "transform": training.TransformTrial,
    "quality": training.QualityTrial,
    "segmenter": segmenting.SegmenterTrial,
}

"""What the parts on the recipe anatomy share: a timed training, its scores, and a plot."""

import os
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import torch

import asmfw
from asmfw.cohort.structures import find_structures
from asmfw.evaluation.scoring import Scorer
from asmfw.evaluation.summary import column, grouped
from asmfw.model.contents import CompositeContents
from asmfw.model.model import CompositeModel
from asmfw.report.charts import Chart, colour
from asmfw.report.page import _environment
from asmfw.training.scans import WholeScan
from asmfw_plugins.segmenter.aligned_unet import AlignedUNet
from benchmarks.harness import FIGURES, Table, asmfw_command, write_manifest
from benchmarks.held_out import each
from benchmarks.unet import PlainUNet


@dataclass
class Outcome:
    rows: list
    minutes: float
    costs: dict = field(default_factory=dict)

    def dice(self, structure=None):
        own = [it for it in self.rows if structure in (None, it["structure"])]
        return float(column(own, "dice").mean())

    def line(self, name, target=""):
        return {
            "Training": name,
            "Mean Dice": self.dice(),
            "Target": target,
            **{it: self.dice(it) for (it,) in grouped(self.rows, "structure")},
            "Minutes": self.minutes,
            **self.costs,
        }


def anatomy(train, test, structures, *options, further=()):
    """Trained by the command, and then updated with any `further` cases.

    The model is kept if ASMFW_MODELS names a folder.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(tempfile.mkdtemp(dir=os.environ.get("ASMFW_MODELS", scratch)))
        cohort, model = write_manifest(folder / "train.csv", train), folder / "model.asm"
        seconds, megabytes = asmfw_command(
            "train", cohort, "--structures", structures, *options, "-o", model
        )
        costs = {"Peak MB": megabytes}
        if further:
            cohort = write_manifest(folder / "further.csv", further)
            updating = asmfw_command("update", model, cohort, "-o", folder / "updated.asm")[0]
            costs["Updating, over training"] = updating / seconds
        return Outcome(_scores(asmfw.Model.load(model), test), seconds / 60, costs)


def trained(segmenter, train, structures):
    """A model of the segmenter alone, on one thread: no shape models and no quality estimate."""
    structures = find_structures(train, structures, asmfw.serial_map)
    scans = [WholeScan(it, structures) for it in train]
    torch.set_num_threads(1)
    state = segmenter.fit(asmfw.TrainingSet(scans, len(structures)))
    recipe = asmfw.Recipe(asmfw.load_recipe("anatomy").correspondence, (), (), segmenter=segmenter)
    return CompositeModel(CompositeContents(structures, {}, recipe, state))


def networks(segmenter, train, test, structures):
    start = time.process_time()
    model = trained(segmenter, train, structures)
    minutes = (time.process_time() - start) / 60
    rows, start = _scores(model, test), time.process_time()
    timed = [model.segment_case(it) for it in test[:4]]
    return Outcome(rows, minutes, {"Seconds a scan": (time.process_time() - start) / len(timed)})


def beside_unet(name, task, efforts):
    curves = {
        method: [networks(kind(minutes=it), *task) for it in efforts]
        for method, kind in (("anatomy", AlignedUNet), ("plain U-Net", PlainUNet))
    }
    return Table(
        "Beside a plain U-Net",
        "CPU minutes on one thread, of the networks alone. The target is the U-Net's best Dice in "
        f"a quarter of its time.\n\n{plot(name, curves)}",
        [it.line(method) for method, own in curves.items() for it in own],
    )


def _scores(model, test):
    def score(case):
        torch.set_num_threads(1)
        return [
            row | {"subject": case.subject, **case.covariates} for row, _ in Scorer(model)(case)
        ]

    return [row for rows in each(score, test) for row in rows]


def plot(name, curves):
    """Write Dice against CPU time, and return the Markdown that shows it."""
    chart = Chart(name, "Training the networks, CPU minutes", "Mean Dice")
    for n, (method, outcomes) in enumerate(curves.items()):
        points = [it.minutes for it in outcomes], [it.dice() for it in outcomes]
        chart.line(*points, colour(n))
        chart.dots(*points, colour(n))
        chart.legend[method] = colour(n)
    svg = str(_environment().get_template("parts.html").module.svg(chart.placed())).strip()
    root = '<svg xmlns="http://www.w3.org/2000/svg" width="480" style="background:#fff"'
    (FIGURES / f"{name}.svg").write_text(svg.replace("<svg", root, 1) + "\n")
    return f"![Dice against training time]({name}.svg)"

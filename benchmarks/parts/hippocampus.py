"""The recipe anatomy on the two parts of the hippocampus, beside a plain U-Net."""

import asmfw
from benchmarks.anatomies import anatomy, beside_unet
from benchmarks.harness import Table, data


def run():
    train, test = (asmfw.Cohort.open(data(f"hippocampus-mr/{it}.csv")) for it in ("train", "test"))
    task = train, test, "anterior=1,posterior=2"
    yield Table(
        "Accuracy",
        "`asmfw train` with its default effort on 40 scans, scored on 120 others. The first 40 of "
        "those were used in developing the method.",
        [anatomy(*task).line("anatomy", "0.88 in 3 min")],
    )
    yield beside_unet("hippocampus", task, (0.6, 2.5))

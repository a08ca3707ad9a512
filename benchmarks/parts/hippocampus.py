"""The recipe anatomy on the two parts of the hippocampus, beside a plain U-Net."""

import asmfw
from benchmarks.anatomies import anatomy, plot, unet
from benchmarks.harness import Table, data


def run():
    train, test = (asmfw.Cohort.open(data(f"hippocampus-mr/{it}.csv")) for it in ("train", "test"))
    task = train, test, "anterior=1,posterior=2"
    curves = {
        "anatomy": [anatomy(*task, "--minutes", 0.2), anatomy(*task)],
        "plain U-Net": [unet(*task, 3)],
    }
    yield Table(
        "Accuracy",
        "Trained on 40 scans, and scored on 120 others that were not used in developing the "
        "method. The second row is the default effort, whose target is 0.88 in 3 minutes. "
        "anatomy's minutes are the whole command's, with its shape models.\n\n"
        f"{plot('hippocampus', curves)}",
        [it.line(name) for name, own in curves.items() for it in own],
    )

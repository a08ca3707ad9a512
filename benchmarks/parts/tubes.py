"""The recipe tube: aortas, and the growth of an aneurysm."""

import numpy as np

import asmfw
from asmfw_datasets.tubes import aneurysm
from benchmarks.harness import Table
from benchmarks.held_out import held_out, line, scored


def aortas():
    return Table(
        "Accuracy",
        "Five folds, from each aorta's end contours and centre point. The volume targets are a "
        "bias within 2% and an absolute error within 5%. The recipe was developed on these scans: "
        "its bent starts were added after one tortuous aorta had failed.",
        [line("tube, aortas", scored(held_out("abdomen-ct/aorta.csv", "tube")), "0.93")],
    )


def growth():
    model = asmfw.train([aneurysm(seed) for seed in range(16)], "tube")
    largest = max(
        it.shape.topology.measures(it.shape.points)["max_diameter_mm"] for it in model.training
    )
    rows = []
    for base in (0.0, 0.4):
        # The second scan's sac is a tenth wider than the first's.
        sizes = (base, 1.1 * (1 + base) - 1)
        before, after = (
            scored([(model, aneurysm(seed, growth=size)) for seed in range(100, 108)])
            for size in sizes
        )
        grown = np.array(
            [
                100 * (b["max_diameter_mm"] / a["max_diameter_mm"] - 1)
                for a, b in zip(before, after, strict=True)
            ]
        )
        diameters = np.array(
            [row["max_diameter_mm"] - row["max_diameter_error_mm"] for row in after]
        )
        rows.append(
            {
                "Sacs": f"{diameters.min():.0f} to {diameters.max():.0f} mm",
                "Beyond training": int((diameters > largest).sum()),
                "Mean Dice": np.mean([row["dice"] for row in before + after]),
                "Diameter error, mm": np.mean(
                    [abs(row["max_diameter_error_mm"]) for row in before + after]
                ),
                "Measured growth, %": grown.mean(),
                "Least": grown.min(),
                "Most": grown.max(),
            }
        )
    return Table(
        "Growth of an aneurysm, on phantoms",
        f"tube is trained on 16 phantoms, whose largest sac is {largest:.0f} mm. Eight others are "
        "segmented before and after their sacs grow 10% wider. The target is 8 to 12%.",
        rows,
    )


def run():
    yield aortas()
    yield growth()

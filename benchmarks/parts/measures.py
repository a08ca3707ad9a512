"""Measuring vessels: known tubes, real aortas beside VMTK, and their shape model."""

import csv
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import asmfw
from asmfw_datasets.pipes import course, pipe
from benchmarks.harness import Table, asmfw_command, data

PEER = Path(__file__).parents[1] / "vmtk_sections.py"
AORTAS = "thoracic-aortas/all.csv"
# What pictures of both widest sections showed, where the two differ by over 3 mm.
SEEN = {
    "KK2_1": "VMTK's section is tilted by 25° to ours, as its centreline wavers in the sac.",
    "KK2_5": "VMTK's section lies along the vessel, and cuts two stretches that touch.",
    "KK4_4": "A sac on a sharp bend, where the sections differ by 28°. Both follow the wall.",
    "KK5_1": "The same plane. VMTK's chord ends in a corner of the mask, which ours rounds off.",
    "KK12_6": "VMTK's centreline fails, and its section lies along the vessel.",
    "KY3_1": "At the slanted cut through the root. VMTK's chord ends in a ragged corner.",
    "KY15_1": "The same plane. VMTK's chord ends in a corner of the mask, which ours rounds off.",
}


def by_vmtk(mask, vessel):
    """Kept between runs, as VMTK takes minutes. Empty if it crashes."""
    if "VMTK_PYTHON" not in os.environ:
        sys.exit("Set VMTK_PYTHON to the Python of an environment that has VMTK.")
    name = f"{asmfw.io.digest(PEER)[:8]}-{asmfw.io.digest(mask)[:16]}.npz"
    kept, block = Path(tempfile.gettempdir(), "asmfw-vmtk", name), mask.padded(2)
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(suffix=".npz") as given:
            ends = vessel.centres[[0, -1]]
            np.savez(given.name, mask=block.array, affine=block.grid.affine, ends=ends)
            peer = [os.environ["VMTK_PYTHON"], PEER, given.name, kept]
            if subprocess.run(peer, capture_output=True).returncode == -signal.SIGSEGV:
                np.savez(kept)
    return np.load(kept)


def known_tubes():
    rng, rows = np.random.default_rng(0), []
    for thickness in (0.7, 1.5, 3.0, 5.0):
        for form in ("tilted", "helical", "U-shaped"):
            errors = []
            for diameter in (12, 20, 30):
                axis = course(form, 200, rng.normal(0, 0.15, 3))
                mask = pipe(axis, diameter / 2, (0.7, 0.7, thickness), rng.random(3))
                found = asmfw.trace_vessel(mask).measures
                widest = [found[f"max_{it}_mm"] - diameter for it in ("diameter", "area_diameter")]
                errors.append([*widest, found["length_mm"] / 2 - 100])
            worst = [max(it, key=abs) for it in zip(*errors, strict=True)]
            names = "Widest chord, mm", "Widest circle of equal area, mm", "Length, %"
            met = (np.abs(errors) <= (0.5, 0.5, 1)).all(axis=1).sum()
            rows.append(
                {"Slices, mm": f"{thickness:g}", "Tube": form}
                | {name: f"{it:+.2f}" for name, it in zip(names, worst, strict=True)}
                | {"Within the targets": f"{met} of 3"}
            )
    return Table(
        "Phantom tubes of known size",
        "Tubes 200 mm long and 12, 20 and 30 mm wide, each turned at random, on pixels of 0.7 mm. "
        "Each figure is the worst error of the three. The targets are 0.5 mm and 1%.",
        rows,
    )


def compared(case):
    mask = case.read_label()
    start = time.process_time()
    vessel = asmfw.trace_vessel(mask)
    measures, seconds = vessel.measures, time.process_time() - start
    row = {"id": case.id, "ours": measures["max_diameter_mm"], "seconds": seconds}
    peer = by_vmtk(mask, vessel)
    if not len(peer.get("chords", ())):
        return row
    gaps, nearest = cKDTree(vessel.centres).query(peer["centres"])
    return row | {
        "theirs": peer["chords"].max(),
        "by area": 2 * np.sqrt(peer["areas"].max() / np.pi) - measures["max_area_diameter_mm"],
        "sections": np.median(np.abs(peer["chords"] - vessel.diameters.diameters[nearest])),
        "axis": np.median(gaps),
        "their seconds": peer["seconds"],
    }


def beside_vmtk(rows):
    both = [it for it in rows if "theirs" in it]
    ours, theirs, by_area, sections, axis, seconds, own = (
        np.array([it[key] for it in both])
        for key in ("ours", "theirs", "by area", "sections", "axis", "their seconds", "seconds")
    )
    yield Table(
        "Real aortas, beside VMTK",
        f"VMTK 1.5 is given the ends that asmfw finds. It crashed on {len(rows) - len(both)} of "
        f"the {len(rows)} masks, so these figures cover {len(both)}. The target for the widest "
        "section is 1 mm at the median. Its area meets that and its chord does not: VMTK's "
        "outlines keep the masks' ragged edges, which lengthen a chord, and ours are smooth. "
        f"Times are processor time, with a median of {np.median(own):.2f} s for asmfw. The "
        "target is 5 times as fast.",
        [
            {"Measure": name, "Median": np.median(it), "Least": it.min(), "Most": it.max()}
            for name, it in {
                "Widest section by its area: difference in diameter, mm": np.abs(by_area),
                "Widest section by its chord: difference, mm": np.abs(theirs - ours),
                "A mask's median difference in chord, over all sections, mm": sections,
                "A mask's median distance between the centrelines, mm": axis,
                "Times as fast, from the mask": seconds.sum(axis=1) / own,
                "The same, without the time that VMTK takes to make a mesh": seconds[:, 1] / own,
            }.items()
        ],
    )
    yield Table(
        "Every difference over 3 mm",
        "The longest chords, in mm. The causes are model-labelled, from pictures of both sections.",
        [
            {"Mask": it["id"], "asmfw": it["ours"], "VMTK": it["theirs"]}
            | {"Cause": SEEN.get(it["id"], "Not looked at.")}
            for it in both
            if max(abs(it["theirs"] - it["ours"]), abs(it["by area"])) > 3
        ],
    )


def study(cases, folder):
    statuses = [it["status"] for it in asmfw.measure_cohort(cases, folder, vessel=True).measures]
    model = asmfw.train(cases, "vessel")
    gaps = [
        asmfw.isosurface(asmfw.smooth_field(case.read_label())).distance_to(it.shape.points)
        for case, it in zip(cases, model.training, strict=True)
    ]
    model.save(folder / "aortas.asm")
    asmfw_command("stats", folder / "aortas.asm", "--by", "group", "-o", folder / "stats")
    with (folder / "stats" / "tests.csv").open(encoding="utf-8-sig") as tests:
        p = float(next(csv.DictReader(tests))["p"])
    return Table(
        "A study of those aortas",
        "`measure --vessel`, and a shape model by the recipe `vessel`. The target for the distance "
        "from a landmark to its mask's surface is 2 mm.",
        [
            {"Figure": name, "Value": it}
            for name, it in {
                "Masks measured": f"{sum(it != 'failed' for it in statuses)} of {len(cases)}",
                "Of those, marked for review": statuses.count("review"),
                "Mean distance of a landmark, mm": np.mean(gaps),
                "The worst mask's mean, mm": np.mean(gaps, axis=1).max(),
                "Landmarks within 2 mm, %": 100 * np.mean(np.less(gaps, 2)),
                "The furthest landmark, mm": np.max(gaps),
                "p from `stats --by group`, normal against dissected": p,
            }.items()
        ],
    )


def run():
    yield known_tubes()  # This also loads the compiled kernels, before anything is timed.
    cases = list(asmfw.Cohort.open(data(AORTAS), needs=("label",)))
    yield from beside_vmtk([compared(it) for it in cases])
    with tempfile.TemporaryDirectory() as folder:
        yield study(cases, Path(folder))

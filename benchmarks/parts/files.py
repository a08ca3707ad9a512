"""Reading scans and writing masks, beside SimpleITK."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from asmfw import io
from asmfw.cohort import Cohort
from benchmarks.harness import Table, command, data, timed

SCANS = 6
REPEATS = 5
WRITE_LARGE_LABEL = """
import sys, numpy, asmfw.io
voxels = numpy.zeros((1059, 512, 512), sys.argv[1], order="F")
voxels[300:600, 200:330, 100:400] = 1
asmfw.io.write_volume(asmfw.Volume.from_array(voxels, spacing=1), sys.argv[2])
"""


def milliseconds(function, *arguments):
    return 1000 * min(timed(function, *arguments)[1] for _ in range(REPEATS))


def warm(folder):
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    times = {"Read a scan": [], "Write a mask": []}
    output = folder / "mask.nii.gz"
    for case in Cohort.open(data("abdomen-ct/spleen.csv"))[:SCANS]:
        mask = case.read_label().mask_on(case.read_image().grid)
        image = sitk.GetImageFromArray(mask.array.T.astype(np.uint8))
        times["Read a scan"].append(
            (milliseconds(io.read_volume, case.image), milliseconds(sitk.ReadImage, case.image))
        )
        times["Write a mask"].append(
            (
                milliseconds(io.write_mask, mask, output),
                milliseconds(sitk.WriteImage, image, output),
            )
        )
    rows = []
    for job, pairs in times.items():
        ours, theirs = np.mean(pairs, axis=0)
        rows.append(
            {"Job": job, "asmfw, ms": ours, "SimpleITK, ms": theirs, "Ratio": ours / theirs}
        )
    return Table(
        "In a warm process",
        f"Means over {SCANS} abdominal CTs in .nii.gz, each the best of {REPEATS}. asmfw's read "
        "includes the check of length and checksum; its write restores the scan's header and "
        "renames the finished file.",
        rows,
    )


def cold(folder):
    scan = data("abdomen-ct/images/btcv_0001.nii.gz")
    ours = "from asmfw import io; io.read_{}(sys.argv[1])"
    jobs = [
        ("A scan, asmfw", ours.format("volume"), scan),
        ("A scan, `itk.imread`", "import itk; itk.imread(sys.argv[1])", scan),
    ]
    for dtype in ("uint8", "uint16"):
        path = folder / f"{dtype}.nii.gz"
        # In a process of its own, since a child's peak memory starts from its parent's.
        command(sys.executable, "-c", WRITE_LARGE_LABEL, dtype, path)
        jobs.append((f"A 1059 x 512 x 512 label, {dtype}", ours.format("label"), path))
    rows = []
    for name, code, path in jobs:
        seconds, megabytes = command(sys.executable, "-c", f"import sys; {code}", path)
        rows.append({"Read": name, "Seconds": seconds, "Peak MB": megabytes})
    return Table("In a new process", "From start to exit. The large labels are synthetic.", rows)


def run():
    with tempfile.TemporaryDirectory() as folder:
        yield cold(Path(folder))
        yield warm(Path(folder))

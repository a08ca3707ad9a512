"""Measuring vessels: known tubes, real aortas beside VMTK, and their shape model."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import asmfw

PEER = Path(__file__).parents[1] / "vmtk_sections.py"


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

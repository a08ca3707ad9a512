"""Runs the `python` and `sh` blocks of each tutorial, in order, in an empty folder.

Code that needs more than one machine is fenced as `py` or `bash`, and is not run.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
RUNNERS = {"python": [sys.executable], "sh": ["sh", "-eu"]}


def run_page(page):
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert blocks, f"{page} has no code"
    with tempfile.TemporaryDirectory() as folder:
        for number, (language, code) in enumerate(blocks):
            print(f"{page.name}, block {number + 1} of {len(blocks)}", flush=True)
            script = Path(folder, f"block_{number}")
            script.write_text(code)
            subprocess.run([*RUNNERS[language], script], cwd=folder, check=True)


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]) if sys.argv[1:] else sorted(DOCS.glob("tutorials/*.md")):
        run_page(page)

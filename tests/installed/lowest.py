"""Print the lowest version of each dependency that pyproject.toml allows, for `pip install -r`."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    if ">=" not in requirement:
        sys.exit(f"{requirement} declares no lowest version.")
    print(requirement.replace(">=", "=="))

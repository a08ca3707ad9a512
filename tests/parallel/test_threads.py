import os
import subprocess
import sys

import pytest

from asmfw.parallel.executor import allotted_cpus

SCRIPT = """
import os
from asmfw.parallel.executor import own_threads
os.environ["OMP_NUM_THREADS"] = "1"  # As it is while local workers run.
print(own_threads())
"""


@pytest.mark.parametrize(("asked", "expected"), [("", allotted_cpus()), ("1", 1)])
def test_a_network_trains_on_every_core_unless_the_user_asked_for_fewer(asked, expected):
    environment = os.environ | {"OMP_NUM_THREADS": asked}
    assert int(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)) == expected

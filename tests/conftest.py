import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans."""
    if "ASMFW_DATA" not in os.environ:
        pytest.skip("ASMFW_DATA does not name a folder of real scans")
    return Path(os.environ["ASMFW_DATA"])

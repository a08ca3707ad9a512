import os
from pathlib import Path

import pytest
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:  # PyTorch's threads would spin against other tests'.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans."""
    if "ASMFW_DATA" not in os.environ:
        pytest.skip("ASMFW_DATA does not name a folder of real scans")
    return Path(os.environ["ASMFW_DATA"])


@pytest.fixture(scope="session")
def kidneys():
    """Eight coarse kidney phantoms."""
    from asmfw_datasets.organs import kidney

    return [kidney(seed, spacing=(2.5, 2.5, 3.0)) for seed in range(8)]


@pytest.fixture(scope="session")
def classic_recipe():
    """Spiegel's recipe, made small."""
    import asmfw

    return asmfw.load_recipe(
        "spiegel-cssd", {"correspondence.landmarks": 400, "calibration_fits": 0}
    )


@pytest.fixture(scope="session")
def classic_model(kidneys, classic_recipe):
    """Trained on the first six kidneys."""
    import asmfw

    return asmfw.train(kidneys[:6], classic_recipe)

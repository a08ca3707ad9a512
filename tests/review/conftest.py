import threading
from contextlib import ExitStack

import pytest

import asmfw
from asmfw.review.server import Server
from tests.parallel.study import plain_model, study  # noqa: F401
from tests.report.conftest import browser  # noqa: F401


@pytest.fixture
def segmented(study, plain_model, tmp_path):  # noqa: F811
    """A folder that `segment` wrote."""
    plain_model.save(tmp_path / "model.asm")
    asmfw.segment_cohort(tmp_path / "model.asm", study.manifest, tmp_path / "out", workers=1)
    return tmp_path / "out"


@pytest.fixture
def serve():
    """Starts a server on a review, and stops both after the test."""
    with ExitStack() as stack:

        def start(review, **learning):
            server = Server(stack.enter_context(review), learning={"workers": 1, **learning})
            thread = threading.Thread(target=server.serve)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            return server

        yield start

import shutil
import threading
from contextlib import ExitStack

import pytest

import asmfw
from asmfw.review.server import Server
from tests.parallel.study import plain_model, study  # noqa: F401
from tests.report.conftest import browser  # noqa: F401


@pytest.fixture
def segmented(study, plain_model, tmp_path, tmp_path_factory):  # noqa: F811
    """A folder that `segment` wrote, once, and that has since moved with its scans."""
    first = tmp_path_factory.getbasetemp() / "segmented"
    if not first.exists():
        manifest = shutil.copytree(study.folder, first / "study") / study.manifest.name
        plain_model.save(first / "model.asm")
        asmfw.segment_cohort(first / "model.asm", manifest, first / "out", workers=1)
    shutil.copytree(first, tmp_path, dirs_exist_ok=True)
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

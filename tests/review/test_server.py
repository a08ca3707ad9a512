import json
import signal
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from asmfw import Case, Grid, InputError, Review
from asmfw.review.planes import planes_of
from asmfw.review.server import Server
from tests.cli.running import results
from tests.review.drawing import ball, scan_of


def request(address, path, body=None, **headers):
    parts = urlsplit(address)
    token = {"Authorization": f"Bearer {parse_qs(parts.query)['token'][0]}"}
    connection = HTTPConnection(parts.netloc, timeout=60)
    connection.request("POST" if body else "GET", path, body and json.dumps(body), token | headers)
    response = connection.getresponse()
    return response.status, response.read()


@pytest.fixture
def server(serve, tmp_path):
    return serve(Review([Case("a", scan_of(ball(24)), ball(24))], tmp_path))


def test_only_a_local_page_with_the_token_is_answered(server):
    def status(path="/api/state", **headers):
        return request(server.address, path, **headers)[0]

    assert server.address.startswith("http://127.0.0.1:")
    assert status() == status(f"/?token={server.token}") == 200
    assert status(Host="localhost:9", Origin="http://localhost:9") == 200
    assert (
        status("/") == status("/?token=é".replace("é", "%C3%A9")) == status(Authorization="") == 403
    )
    assert status(Host="other.example") == status(Origin="http://other.example") == 403
    assert status(Origin="null") == status(Origin="http://127.0.0.1:1") == 403
    for path in ("/results.csv", "/static/page.js", "/api/prepare", "/api/learn"):
        assert status(path) == 404
    assert status("/api/case?id=../a") == 400


@pytest.mark.parametrize(
    "wrong", [{"tool": "keep"}, {"points": [[1, 2]]}, {"axis": 7}, {"points": []}, {"more": 1}]
)
def test_a_malformed_edit_gets_a_reason(server, wrong):
    revision = json.loads(request(server.address, "/api/case?id=a")[1])["revision"]
    edit = {"id": "a", "revision": revision, "tool": "paint", "points": [[3, 3, 3]]}
    status, reason = request(server.address, "/api/edit", edit | wrong)
    assert status == 400 and reason
    assert request(server.address, "/api/edit", edit)[0] == 200


def test_a_mask_that_was_not_seen_is_neither_edited_nor_accepted(server):
    seen = {
        "id": "a",
        "revision": json.loads(request(server.address, "/api/case?id=a")[1])["revision"],
    }
    assert request(server.address, "/api/edit", seen | {"tool": "clear"})[0] == 200
    assert request(server.address, "/api/edit", seen | {"tool": "undo"})[0] == 409
    assert request(server.address, "/api/decide", seen | {"decision": "accepted"})[0] == 409


def test_a_port_in_use_is_refused(server):
    with pytest.raises(InputError, match="Choose another"):
        Server(None, server.port)


def test_planes_are_hung_as_radiologists_hang_them_whatever_the_voxel_order():
    affine = np.array([[0, 0, -1.0, 0], [0, 2, 0, 0], [3, 0, 0, 0], [0, 0, 0, 1]])
    axial, coronal, sagittal = planes_of(Grid((4, 5, 6), affine))
    assert [it["axis"] for it in (axial, coronal, sagittal)] == [0, 1, 2]
    np.testing.assert_allclose(
        [axial["matrix"], coronal["matrix"]], [[-1, 0, 0, 2], [-1, 0, 0, -3]]
    )
    assert [it["sides"] for it in (axial, sagittal)] == [list("RLAP"), list("APSI")]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_command_prints_its_address_and_keeps_a_decision_however_it_ends(segmented, ending):
    command = [sys.executable, "-m", "asmfw", "review", segmented, "--no-browser"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(2, signal.SIG_DFL),
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert request(address, "/api/decide", {"id": "k2", "decision": "rejected"})[0] == 200
        finally:
            process.send_signal(ending)
        assert process.wait(60) == (0 if ending == signal.SIGINT else -ending)
    if ending == signal.SIGKILL:
        Review(segmented).close()
    assert results(segmented)["k2"]["decision"] == "rejected"

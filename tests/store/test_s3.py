"""Against SeaweedFS, on loopback."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from dataclasses import replace

import fsspec
import numpy as np
import pytest

from asmfw import Cohort, InputError, io
from asmfw.batch import segment_cohort
from asmfw.store import ingest, open_mask
from tests.parallel.study import free_ports, until

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not on PATH")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    pytest.importorskip("s3fs")
    folder = tmp_path_factory.mktemp("weed")
    keys = [{"accessKey": "testing", "secretKey": "testing"}]
    user = {"name": "tests", "credentials": keys, "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [
        f"{it}.port{kind}" for it in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "master.electionTimeout": "200ms",
        "volume.minFreeSpace": "0",
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": os.environ["AWS_ENDPOINT_URL"]})
        server = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
        try:
            until(lambda: server.poll() is not None or listening(ports["s3.port"]))
            assert server.poll() is None
            files = fsspec.filesystem("s3")
            files.mkdir("study")
            yield files
        finally:
            server.kill()
            server.wait()


def listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def test_from_a_store_on_s3_to_a_folder_and_a_store_there(s3, study, tmp_path):
    cases, store = [study.cases[0], replace(study.cases[1], id="k[1]")], "s3://study/a.zarr"
    ingest(cases, store, workers=1)
    assert {row["message"] for row in ingest(cases, store, workers=1)} == {"unchanged"}
    for output in ("s3://study/out", store):
        first = segment_cohort(study.model, store, output, workers=2)
        assert {row["status"] for row in first} == {"ok"}
        study.started()
        assert segment_cohort(study.model, store, output, workers=1) == first
        assert study.started() == []
    assert s3.cat_file("study/out/k[1].nii.gz") == study.expected["k1.nii.gz"]
    assert b"k[1],ok" in s3.cat_file("study/out/results.csv")
    io.write_mask(open_mask(store, "k[1]"), tmp_path / "k.nii.gz")
    assert (tmp_path / "k.nii.gz").read_bytes() == study.expected["k1.nii.gz"]

    image = Cohort.open(store)[0].image
    s3.rm_file(f"{store}/{image.name}/0/c/0/0/0")
    with pytest.raises(InputError, match="is missing"):
        np.asarray(image.open().array)
    ingest(cases, store, workers=1)
    assert np.array_equal(image.open().array, cases[0].read_image().array)


def test_a_missing_bucket_is_one_message(s3):
    with pytest.raises(InputError, match=r"s3://nothing/a\.zarr"):
        Cohort.open("s3://nothing/a.zarr")


def test_a_folder_made_in_the_console_is_empty(s3, study):
    for key in ("made.zarr/", "made.zarr/masks/", "results/"):
        s3.call_s3("put_object", Bucket="study", Key=key, Body=b"")
    assert ingest(study.cases[:1], "s3://study/made.zarr", workers=1)[0]["status"] == "ok"
    for output in ("s3://study/results", "s3://study/made.zarr"):
        (row,) = segment_cohort(study.model, "s3://study/made.zarr", output, workers=1)
        assert row["status"] == "ok"

import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from asmfw import InputError
from asmfw.cli.commands.download import command
from asmfw.cohort import Cohort
from asmfw_datasets import download

TASK = [f"Task/{name}.nii.gz" for name in ("imagesTr/a", "imagesTr/._a", "labelsTr/a")]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves an archive of the given members on loopback, as the only data set."""
    served = tmp_path / "served"
    served.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "ARCHIVES", {})

    def publish(names, kind=tarfile.REGTYPE):
        path = served / "task.tar"
        with tarfile.open(path, "w") as tar:
            for name in names:
                member = tarfile.TarInfo(name)
                member.type, member.size = kind, 6 * (kind == tarfile.REGTYPE)
                tar.addfile(member, io.BytesIO(b"voxels"))
        url = f"http://127.0.0.1:{server.server_port}/task.tar"
        download.ARCHIVES["spleen"] = download.Archive(
            url, hashlib.md5(path.read_bytes()).hexdigest()
        )
        return path

    yield publish
    server.shutdown()
    server.server_close()


def test_a_task_becomes_a_cohort_and_is_fetched_once(tmp_path, publish):
    served = publish(TASK)
    command("spleen", tmp_path / "first")
    served.unlink()
    for name in ("first", "second"):
        (case,) = Cohort.open(download.download("spleen", tmp_path / name))
        assert (case.id, case.label.read_bytes()) == ("a", b"voxels")
    assert not list(tmp_path.rglob("._*"))


def test_a_damaged_cache_is_fetched_again(tmp_path, publish):
    whole = publish(TASK).read_bytes()
    download.cache_folder().mkdir(parents=True)
    (download.cache_folder() / "task.tar").write_bytes(whole[:700])
    download.download("spleen", tmp_path / "out")
    assert (download.cache_folder() / "task.tar").read_bytes() == whole


def test_a_failed_download_leaves_nothing(tmp_path, publish):
    served = publish(TASK)
    served.write_bytes(served.read_bytes()[:700])
    with pytest.raises(InputError, match="published checksum"):
        download.download("spleen", tmp_path / "out")
    served.unlink()
    with pytest.raises(InputError, match="404"):
        download.download("spleen", tmp_path / "out")
    assert not list(download.cache_folder().iterdir())
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "kind"), [("Task/../escaped", tarfile.REGTYPE), ("Task/link", tarfile.SYMTYPE)]
)
def test_only_plain_files_inside_the_archive_are_unpacked(tmp_path, publish, name, kind):
    publish([name], kind)
    with pytest.raises(InputError, match="not a plain file"):
        download.download("spleen", tmp_path / "out")
    assert {path.name for path in tmp_path.rglob("*") if not path.is_dir()} == {"task.tar"}


def test_an_archive_past_the_limit_is_refused(tmp_path, publish, monkeypatch):
    publish(TASK)
    monkeypatch.setattr(download, "MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(InputError, match="past the limit"):
        download.download("spleen", tmp_path / "out")


def test_a_wrong_name_or_a_used_folder_is_refused(tmp_path, publish):
    publish(TASK)
    with pytest.raises(InputError, match="Did you mean 'spleen'"):
        download.download("splen", tmp_path / "out")
    with pytest.raises(InputError, match="not empty"):
        download.download("spleen", tmp_path)

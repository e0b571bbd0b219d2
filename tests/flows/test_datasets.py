import functools
import gzip
import hashlib
import threading
import zipfile
from dataclasses import replace
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from support import kdd_lines

import fortinids
from fortinids.flows.datasets import DATASETS


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A mirror on loopback, with two small files in the place of NSL-KDD's."""
    folder, lines = tmp_path / "mirror", list(kdd_lines(300))
    folder.mkdir()
    (folder / "KDDTest+.txt").write_text("\n".join(lines[:100]))
    with zipfile.ZipFile(folder / "KDDTrain.zip", "w") as archive:
        archive.writestr("inner/KDDTrain+.txt", "\n".join(lines[100:]))
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    monkeypatch.setitem(DATASETS, "nsl-kdd", replace(DATASETS["nsl-kdd"], files=files))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("FORTINIDS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FORTINIDS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_the_list_gives_credit_and_terms(cli):
    assert all(
        entry["credit"] and entry["terms"] for entry in cli("datasets", "--json").json.values()
    )
    assert "Tavallaee" in cli("datasets").out


def test_a_download_is_kept_and_not_repeated(served, cli, tmp_path):
    paths = cli("datasets", "nsl-kdd", "--json").json["nsl-kdd"]
    for path in served.iterdir():
        path.unlink()
    assert list(map(str, fortinids.download("nsl-kdd"))) == paths
    assert fortinids.inspect(tmp_path / "cache" / "nsl-kdd")["rows"] == 300


@pytest.mark.parametrize(
    ("content", "message"), [(b"changed", "wrong checksum"), (None, "Could not fetch")]
)
def test_a_changed_or_absent_file_leaves_nothing(content, message, served, cli, tmp_path):
    for path in served.iterdir():
        path.write_bytes(content) if content else path.unlink()
    ran = cli("datasets", "nsl-kdd")
    assert ran.status == 3
    assert message in ran.err
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_study_without_data_downloads_its_dataset(served, tmp_path):
    study = fortinids.study(
        {"dataset": "nsl-kdd", "experiment": [{}]}, None, tmp_path / "out", seeds=1
    )
    assert study.summary["data"]["rows"] == 300


def test_the_checksums_are_those_of_the_public_files(real_data):
    files = [*real_data.glob("cicddos2019/*.parquet"), *real_data.glob("kdd99/*")]
    contents = [path.read_bytes() for path in files]
    contents.append(gzip.decompress((real_data / "nsl-kdd/KDDTest+.txt.gz").read_bytes()))
    pinned = {d for set_ in DATASETS.values() for n, d in set_.files.items() if ".zip" not in n}
    assert {hashlib.sha256(content).hexdigest() for content in contents} == pinned

"""Long commands show a bar on a terminal, and nothing anywhere else."""

import gzip
import io
import sys
import time

import pytest

import fortinids
from fortinids.cli import progress
from fortinids.flows import read_flows
from fortinids.internal.progress import report_share, watching
from fortinids.io import formats


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_share_rises_through_all_files_to_one(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 2**15)
    text = fortinids.simulate(1000, dialect="zeek").write_csv().encode()
    (tmp_path / "a.csv").write_bytes(text)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(text))
    shares = []
    with watching(shares.append):
        read_flows(tmp_path)
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)
    assert any(0.1 < share < 0.9 for share in shares)


def test_a_long_run_shows_a_bar_and_then_what_follows_the_reading(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.01)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    deadline = time.monotonic() + 30
    with progress.reading_progress("Reading", "Training"):
        for share, words in (0.5, "50%"), (1, "Training"):
            report_share(share)
            while words not in terminal.getvalue():
                assert time.monotonic() < deadline
                time.sleep(0.01)


@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "options"),
    [
        (Terminal, 60, {}),
        (io.StringIO, 0, {}),
        (Terminal, 0, {"output": "-"}),
        (Terminal, 0, {"is_endless": True}),
    ],
    ids=["a short run", "a pipe", "results on standard output", "a followed log"],
)
def test_otherwise_nothing_is_shown(monkeypatch, stream, quiet_seconds, options):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(sys, "stderr", shown := stream())
    with progress.reading_progress("Reading", "Training", **options):
        time.sleep(0.05)
    assert not shown.getvalue()

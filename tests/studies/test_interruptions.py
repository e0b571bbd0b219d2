"""Whatever stops a study, nothing finished is lost or half-written, and a rerun ends it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import polars.selectors as cs
import psutil
import pytest
from polars.testing import assert_frame_equal
from support import in_new_process, plain_table, wait_until

import fortinids
from fortinids.studies.workers import ENVIRONMENT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

SPEC = """
seeds = 100
[protocol]
trusted_rows = 0
[[experiment]]
detectors = [{ name = "neighbours", samples = 1 }]
"""
COMMAND = "study", "spec.toml", "--data", "flows.csv", "-o", "out", "--workers", "2"


def prepare(folder):
    (folder / "spec.toml").write_text(SPEC)
    plain_table(600).write_csv(folder / "flows.csv")
    return folder


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = prepare(tmp_path_factory.mktemp("undisturbed"))
    return fortinids.study(
        folder / "spec.toml", folder / "flows.csv", folder / "out", workers=1
    ).results


def finished(folder):
    return set(folder.glob("out/trials/*.json"))


def started(folder):
    """The command, once it has finished one more trial, and the processes under it."""
    before, command = len(finished(folder)), [sys.executable, "-m", "fortinids", *COMMAND]
    process = subprocess.Popen(
        command, cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    wait_until(lambda: len(finished(folder)) > before or process.poll() is not None)
    return process, psutil.Process(process.pid).children(
        recursive=True
    ) if process.poll() is None else []


def are_gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def assert_completes(folder, expected):
    fortinids.study(folder / "spec.toml", folder / "flows.csv", folder / "out", workers=1)
    assert_is_complete(folder, expected)


def assert_is_complete(folder, expected):
    found = pl.read_parquet(folder / "out" / "results.parquet")
    assert_frame_equal(
        found.drop(cs.ends_with("_seconds")),
        expected.drop(cs.ends_with("_seconds")),
        check_exact=True,
    )
    assert not list(folder.rglob("*.partial"))


@pytest.mark.long
def test_kills_at_twenty_writes_and_one_while_workers_run(tmp_path, expected):
    kept = {}

    def assert_nothing_is_lost():
        now = {path: json.loads(path.read_text()) for path in finished(tmp_path)}
        assert now.items() >= kept.items()
        kept.update(now)

    command = [sys.executable, Path(__file__).with_name("killed_at_writes.py"), "20", *COMMAND]
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    drafts = set()
    with subprocess.Popen(command, cwd=prepare(tmp_path), env=environment, **pipes) as killer:
        for _ in range(20):
            assert int(killer.stdout.readline()) == -signal.SIGKILL
            assert_nothing_is_lost()
            drafts.update(tmp_path.rglob("*.partial"))
            print(file=killer.stdin, flush=True)
    assert drafts  # Some kills came in the middle of a write.

    process, children = started(tmp_path)
    process.kill()
    process.communicate()
    wait_until(lambda: are_gone(children))
    assert_nothing_is_lost()
    assert_completes(tmp_path, expected)


def test_a_killed_worker_is_replaced(tmp_path, expected):
    process, children = started(prepare(tmp_path))
    next(child for child in children if "popen_loky" in " ".join(child.cmdline())).kill()
    process.communicate()
    assert process.returncode == 0
    assert_is_complete(tmp_path, expected)


@pytest.mark.parametrize(
    ("send", "name"), [("killpg", "SIGINT"), ("kill", "SIGTERM"), ("killpg", "SIGHUP")]
)
def test_a_signal_leaves_no_draft_and_no_worker(send, name, tmp_path):
    process, children = started(prepare(tmp_path))
    getattr(os, send)(process.pid, signal.Signals[name])
    message = process.communicate()[1]
    assert process.returncode == 128 + signal.Signals[name]
    assert "Traceback" not in message
    wait_until(lambda: are_gone(children))
    assert not (tmp_path / "out" / "report.html").exists()
    assert not list(tmp_path.rglob("*.partial"))
    assert finished(tmp_path)


def test_a_failed_write(tmp_path, expected):
    ran = in_new_process(*COMMAND[:-1], 1, cwd=prepare(tmp_path), ulimit="-f 12")  # KB in a file.
    assert ran.status == 3
    assert "Could not write" in ran.err
    assert len(finished(tmp_path)) == 100
    assert [
        path.name
        for path in (tmp_path / "out").rglob("*")
        if path.is_file() and path.parent.name not in ("trials", ".fortinids")
    ] == []
    assert_completes(tmp_path, expected)

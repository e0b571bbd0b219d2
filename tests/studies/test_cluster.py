"""A real scheduler and two worker processes, on loopback."""

import socket
import sys
import threading

import polars.selectors as cs
import psutil
import pytest
from polars.testing import assert_frame_equal
from support import plain_table, wait_until

import fortinids

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

SPEC = {
    "seeds": 2,
    "experiment": [
        {
            "detectors": [{"name": "lightgbm", "trees": 10}, {"name": "mlp", "epochs": 3}],
            "poisons": ["flip"],
            "evasions": [{"name": "moves-search", "queries": 8}],
        }
    ],
}
# What befalls the workers does not depend on the detector, and this one needs no compiling.
LIGHT = {"seeds": 12, "experiment": [{"detectors": [{"name": "neighbours", "samples": 1}]}]}
TABLE = plain_table(900)


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    quiet = {"dashboard_address": None, "scheduler_kwargs": scheduler}
    # Once started, so eager to drop spare data that it would do so between any two trials.
    manager = "distributed.scheduler.active-memory-manager"
    eager = {f"{manager}.interval": "10ms", f"{manager}.start": False}
    unprofiled = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.system-monitor.gil.enabled": False,
        "distributed.admin.tick.interval": "1s",
    }
    with (
        dask.config.set(eager | unprofiled),
        distributed.LocalCluster(**options, **quiet) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def undisturbed(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    return fortinids.study(LIGHT, TABLE, folder, cluster=cluster.scheduler_address).results


@pytest.fixture(autouse=True)
def no_training_curves(monkeypatch):
    monkeypatch.setattr("fortinids.report.sections.training_curves", lambda cases: ())


def assert_same(found, expected):
    assert_frame_equal(
        *(r.drop(cs.ends_with("_seconds")) for r in (found, expected)), check_exact=True
    )


@pytest.mark.long
def test_a_cluster_gives_the_local_results_and_each_worker_gets_the_flows_once(
    cluster, traffic, tmp_path
):
    local = fortinids.study(SPEC, traffic, tmp_path / "local", workers=1)
    with distributed.Client(cluster, set_as_default=False) as client:
        client.amm.start()
        remote = fortinids.study(SPEC, traffic, tmp_path, cluster=cluster.scheduler_address)
        client.amm.stop()
        received = client.run(lambda dask_worker: dask_worker.transfer_incoming_log)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
        kept = client.run(lambda: len(sys.modules["fortinids.studies.cluster"]._studies))
    assert_same(remote.results, local.results)
    assert set(kept.values()) == {0}
    assert sum(map(len, received.values())) == 1  # One got them from us, and passed them on.
    assert min(executed.values()) > 0


def set_paused(client, paused, workers=None):
    def set_status(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = False  # Or it would go on by itself.
        dask_worker.status = distributed.Status["paused" if paused else "running"]

    client.run(set_status, workers=workers)


def test_paused_workers_are_reported_and_one_that_resumes_does_all(
    cluster, undisturbed, tmp_path, caplog
):
    def resume_one():
        try:
            wait_until(lambda: all(f"{name} is paused" in caplog.text for name in names), 30)
        finally:
            set_paused(client, False, names[:1])

    def pause_once(done, _):
        if done >= 2 and resumer.ident is None:
            set_paused(client, True)
            resumer.start()

    with distributed.Client(cluster, set_as_default=False) as client:
        names, resumer = list(client.nthreads()), threading.Thread(target=resume_one)
        study = fortinids.study(
            LIGHT, TABLE, tmp_path, cluster=cluster.scheduler_address, progress=pause_once
        )
        set_paused(client, False)
    assert caplog.text.count("is paused") >= 2
    assert_same(study.results, undisturbed)


def test_a_worker_that_outlives_a_study_runs_the_edited_code(cluster, traffic, tmp_path):
    (tmp_path / "rule.py").write_text(
        f"import sys\nsys.path.append({str(tmp_path)!r})\n"
        "from fortinids.detectors import Classifier\n"
        "class Rule(Classifier):\n"
        "    kind = 'Rule'\n"
        "    _fit = _arrays = _restore = lambda *_: None\n"
        "    def _suspicion(self, x):\n"
        "        import answer\n"
        "        return 0 * x[:, 0] + answer.SCORE\n"
    )
    spec = {"seeds": 2, "experiment": [{"detectors": [f"{tmp_path}/rule.py:Rule"]}]}
    for score in (1, 0.0):
        (tmp_path / "answer.py").write_text(f"SCORE = {score}")
        study = fortinids.study(spec, traffic, tmp_path / "out", cluster=cluster.scheduler_address)
        assert study.results["recall"].to_list() == [score, score]


def test_a_study_outlives_a_killed_worker(cluster, undisturbed, tmp_path):
    victims = [psutil.Process(next(iter(cluster.workers.values())).pid)]

    def kill_once(done, _):
        if done >= 2 and victims:
            victims.pop().kill()

    study = fortinids.study(
        LIGHT, TABLE, tmp_path, cluster=cluster.scheduler_address, progress=kill_once
    )
    assert_same(study.results, undisturbed)


@pytest.mark.parametrize(("scheme", "remedy"), [("tcp", "Start one"), ("tls", "certificates")])
def test_an_address_where_nothing_answers(scheme, remedy, traffic, tmp_path, monkeypatch):
    monkeypatch.setattr("fortinids.studies.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(fortinids.InputError, match=f"No Dask scheduler answers.*{remedy}"):
            fortinids.study(
                SPEC, traffic, tmp_path, cluster=f"{scheme}://127.0.0.1:{ours.getsockname()[1]}"
            )

"""A real scheduler and two worker processes, on loopback."""

import socket

import polars.selectors as cs
import psutil
import pytest
from polars.testing import assert_frame_equal

import fortinids

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

SPEC = {
    "seeds": 3,
    "experiment": [
        {
            "detectors": [{"name": "lightgbm", "trees": 10}, {"name": "mlp", "epochs": 3}],
            "poisons": ["flip"],
            "evasions": [{"name": "moves-search", "queries": 8}],
        }
    ],
}


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    quiet = {"dashboard_address": None, "scheduler_kwargs": scheduler}
    # So eager to drop spare data that it would do so between any two trials.
    eager = {"distributed.scheduler.active-memory-manager.interval": "10ms"}
    with dask.config.set(eager), distributed.LocalCluster(**options, **quiet) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def local(traffic, tmp_path_factory):
    return fortinids.study(SPEC, traffic, tmp_path_factory.mktemp("local")).results


def assert_same(found, expected):
    assert_frame_equal(
        *(r.drop(cs.ends_with("_seconds")) for r in (found, expected)), check_exact=True
    )


def test_a_cluster_gives_the_local_results_and_each_worker_gets_the_flows_once(
    cluster, local, traffic, tmp_path
):
    assert_same(
        fortinids.study(SPEC, traffic, tmp_path, cluster=cluster.scheduler_address).results, local
    )
    with distributed.Client(cluster, set_as_default=False) as client:
        received = client.run(lambda dask_worker: dask_worker.transfer_incoming_log)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(map(len, received.values())) == 1  # One got them from us, and passed them on.
    assert min(executed.values()) > 0


def test_a_study_outlives_a_killed_worker(cluster, local, traffic, tmp_path):
    victims = [psutil.Process(next(iter(cluster.workers.values())).pid)]

    def kill_once(done, _):
        if done >= 2 and victims:
            victims.pop().kill()

    study = fortinids.study(
        SPEC, traffic, tmp_path, cluster=cluster.scheduler_address, progress=kill_once
    )
    assert_same(study.results, local)


def test_an_address_where_nothing_answers(traffic, tmp_path, monkeypatch):
    monkeypatch.setattr("fortinids.studies.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(fortinids.InputError, match="No Dask scheduler answers"):
            fortinids.study(
                SPEC, traffic, tmp_path, cluster=f"tcp://127.0.0.1:{ours.getsockname()[1]}"
            )

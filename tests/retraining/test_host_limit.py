"""No host makes its own traffic normal by sending a lot of it."""

import numpy as np
import polars as pl
import pytest
from retraining.office import START, bot, office, share_caught, traffic

import fortinids
from fortinids import InputError
from fortinids.defences.senders import senders
from fortinids.flows import read_flows
from fortinids.internal.cache import Cache
from fortinids.studies.grid import expand
from fortinids.studies.spec import load_spec
from fortinids.studies.trial import run_trial

pytestmark = pytest.mark.usefixtures("without_baselines")

FORGED = [f"198.18.{n // 250}.{n % 250}" for n in range(3000)]
INFECTIONS = {
    "a little": lambda seed: bot(6, seed),
    "most of the log": lambda seed: bot(12_000, seed),
    "two hosts": lambda seed: bot(300, seed, hosts=2),
    "varied ports and servers": lambda seed: traffic(
        300, 1, FORGED, np.arange(1024, 65_000), 70, seed, state="RSTR"
    ),
    "a forged flood": lambda seed: traffic(
        6000, FORGED, "10.9.0.1", 443, 40, seed, state="S0", hours=(3, 4)
    ),
}


@pytest.mark.parametrize("name", INFECTIONS)
def test_an_infection_in_the_log_is_still_caught_the_next_day(name):
    model = fortinids.train(office(0, INFECTIONS[name](0)))
    assert share_caught(model, INFECTIONS[name](1)) > 0.95
    assert share_caught(model, office(1)) < 0.025


def test_without_the_limit_it_is_learnt():
    assert share_caught(fortinids.train(office(0, bot()), defences="none"), bot(seed=1)) < 0.1


def test_what_many_hosts_send_is_learnt():
    model = fortinids.train(office(0, bot(hosts=60)))
    assert share_caught(model, bot(seed=1)) < 0.1
    assert model.held_back.is_empty()


def test_rare_kinds_that_many_hosts_send_do_not_lift_the_threshold():
    log = fortinids.simulate(2000, dialect="zeek")
    normal, attacks = log.filter(label="BENIGN"), log.filter(pl.col("label") != "BENIGN")
    for seed in range(2):
        limited, plain = (
            fortinids.train(normal, unlabelled=True, defences=defences, seed=seed)
            for defences in ("host-limit", "none")
        )
        assert limited.predict(attacks).mean() > plain.predict(attacks).mean() - 0.05


def test_the_held_back_conversation_is_named_but_not_stored(tmp_path):
    model = fortinids.train(office(0, bot()), tmp_path / "model.fnids")
    named = model.held_back.select("source", "destination", "port", "flows").row(0)
    assert named == ("10.0.0.1", "203.0.113.9", 6667, 150)
    assert fortinids.load(tmp_path / "model.fnids").held_back.is_empty()


def test_held_back_flows_are_no_precedent_for_incidents(first, monkeypatch):
    monkeypatch.undo()
    infected = fortinids.train(office(0, bot(600)))
    assert infected.baseline.flows == first.baseline.flows
    assert infected.baseline.tails["repeats"] == first.baseline.tails["repeats"]
    assert infected.patterns.codes.shape[0] == first.patterns.codes.shape[0]


def test_the_one_resolver_of_a_network_is_not_held_back():
    def lookups(seed):
        return traffic(500, ["10.9.0.53"], "192.0.2.53", 53, 60, seed)

    model = fortinids.train(office(0, lookups(0)))
    assert model.held_back.is_empty()
    assert share_caught(model, office(1, lookups(1))) < 0.03


def test_on_a_lone_pc_each_server_is_a_witness():
    def browsing(seed):
        return traffic(2000, 1, FORGED[:200], 443, 3000, seed)

    model = fortinids.train(pl.concat([browsing(0), bot(port=443)]))
    assert share_caught(model, bot(seed=1, port=443)) > 0.95
    assert share_caught(model, browsing(1)) < 0.025


def test_a_few_hosts_with_a_job_each_are_not_compared():
    jobs = [traffic(300, [f"10.0.0.{n}"], "10.9.0.1", 500 + n, 10**n) for n in range(1, 7)]
    assert "host-limit" not in fortinids.train(pl.concat(jobs)).training["defences"]
    with pytest.raises(InputError, match="too few hosts"):
        fortinids.train(pl.concat(jobs), defences="host-limit")


def test_in_one_way_records_an_answer_belongs_to_the_client():
    asked = read_flows(office(), labels="ignored").connections.with_columns(
        bytes_received=None, packets_received=None
    )
    ends = {"source": "destination", "source_port": "destination_port"}
    answers = asked.rename(ends | {b: a for a, b in ends.items()}).select(asked.columns)
    found = senders(pl.concat([asked, answers]))
    assert np.array_equal(*np.split(found, 2))
    assert found.max() == 150


def test_a_study_shows_the_poison_and_its_defences():
    flows = pl.concat(
        [office().with_columns(label=pl.lit("benign")), bot().with_columns(label=pl.lit("bot"))]
    )
    experiment = {
        "detectors": ["neighbours"],
        "poisons": [{"name": "slow-drift", "retrainings": 3}],
        "defences": ["none", "host-limit", "hold-back"],
        "controls": False,
    }
    spec = {"seeds": 1, "protocol": {"trusted_rows": 0}, "experiment": [experiment]}
    flows, cache = read_flows(flows), Cache()
    trials = expand(load_spec(spec)[0], 0, flows)
    none, *defended = (run_trial(entry.trial, flows, cache).records[0] for entry in trials)
    assert none["recall"] < 0.3
    assert [(each["recall"], each["poison_caught"]) for each in defended] == [(1, 1), (1, 1)]


def test_one_host_cannot_fill_the_budget_of_incidents_and_lift_their_threshold(first, monkeypatch):
    monkeypatch.undo()
    on_the_dot = START + 600.0 * pl.int_range(144)
    beacons = [
        traffic(144, 1, FORGED[n], 420 + n, 3000).with_columns(ts=on_the_dot) for n in range(30)
    ]
    infected = fortinids.train(office(0, *beacons), defences="none")
    assert infected.baseline.threshold() < first.baseline.threshold() + 0.1

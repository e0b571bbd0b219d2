"""The audit of incidents: the log's own, and what hiding a campaign among them costs."""

import json

import numpy as np
import polars as pl
import pytest

import fortinids
from fortinids.flows import Flows, read_flows
from fortinids.internal.registry import Choice
from fortinids.report.hiding import hiding_costs
from fortinids.report.observed import observed
from fortinids.report.shipping import shipping
from fortinids.simulation import simulate_days
from fortinids.simulation.campaigns import Target, simulated_campaigns
from fortinids.studies.hosts import audit_incidents, summary
from fortinids.studies.hosts.laying import in_the_manner_of, lay_in
from fortinids.studies.hosts.recorded import as_recorded
from fortinids.studies.hosts.stretches import divide
from fortinids.training import Protocol, split

DAY, MONDAY = 86_400, 1_740_960_000
SERVER, SCANNER = "10.0.0.1", "<b>scanner"
NEIGHBOURS = Choice(name="neighbours")


def zeek(seconds, source, port, sent=None, label="benign", destination=SERVER):
    """Simulated Zeek flows: answered ones of any size, or unanswered ones of `sent` bytes."""
    count, rng = len(seconds), np.random.default_rng(0)
    is_answered = sent is None
    return pl.DataFrame({"ts": MONDAY + np.asarray(seconds, float)}).with_columns(
        **{
            "id.orig_h": pl.lit(source if isinstance(source, str) else pl.Series(source)),
            "id.orig_p": 40_000 + np.arange(count) % 20_000,
            "id.resp_h": pl.lit(destination),
            "id.resp_p": np.resize(port, count),
        },
        proto=pl.lit("tcp"),
        duration=rng.uniform(0, 2, count) * is_answered,
        orig_bytes=rng.integers(300, 3000, count) if is_answered else np.resize(sent, count),
        resp_bytes=rng.integers(300, 9000, count) * is_answered,
        conn_state=pl.lit("SF" if is_answered else "S0"),
        orig_pkts=pl.lit(8 if is_answered else 1),
        resp_pkts=pl.lit(9 * is_answered),
        label=pl.lit(label),
    )


def office(days=2.0, flows=3000):
    rng = np.random.default_rng(1)
    seconds = np.linspace(0, days * DAY - 10, flows)
    return zeek(seconds, [f"10.1.0.{n}" for n in rng.integers(1, 60, flows)], 443)


def scan(start, ports=300, source=SCANNER, label="benign"):
    return zeek(start + np.arange(ports), source, np.arange(ports) + 1000, 0, label)


FLOOD = zeek(
    np.random.default_rng(0).uniform(0, 30, 900), "203.0.113.5", 443, np.arange(15), "flood"
)
LOG = pl.concat([office(), scan(1.5 * DAY)]).drop("label")


def audited(log, attacks=None, **reading):
    flows = read_flows(log, labels="if any", **reading)
    known = None if attacks is None else read_flows(attacks, like=flows.schema)
    return audit_incidents(flows, log, known, NEIGHBOURS, seed=0)


def scans(found):
    return [incident for incident in found["listed"] if incident["kind"] == "port-scan"]


def campaign(found, title):
    (match,) = (each for each in found["what_if"]["campaigns"] if title in each["title"])
    return match


def last_caught(found, title):
    steps = campaign(found, title)["steps"]
    return max(step["value"] for step in steps if step["incident"])


@pytest.fixture
def no_campaigns(monkeypatch):
    monkeypatch.setattr(summary, "simulated_campaigns", lambda *_: [])


@pytest.fixture(scope="module")
def judged():
    """The result for `LOG`, and the start and held-out stretch that its campaigns were given."""
    calls = []

    def recording(campaigns, *where):
        calls.append(where)
        return lay_in(campaigns, *where)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summary, "lay_in", recording)
        return audited(LOG), *calls[0]


def test_the_later_day_is_judged_and_its_scan_is_found(judged):
    found, _, held_out = judged
    assert found["baseline"]["last"] == found["held_out"]["first"] == "2025-03-04T00:00:00Z"
    assert found["held_out"]["flows"] == 1800
    assert held_out.model.baseline.flows == 1500
    assert [(each["source"], each["flows"]) for each in scans(found)] == [(SCANNER, 300)]
    assert found["per_day"] == pytest.approx(found["count"], rel=0.01)
    assert found["false_per_day"] is None
    scored = fortinids.score(held_out.model, LOG.filter(pl.col("ts") >= MONDAY + DAY))
    assert found["flow_alarms_per_day"] == pytest.approx(scored["alert"].sum(), abs=2)
    words = observed({"incidents": found, "simulated": False})
    assert "not known which of them are true" in words["rate"]


def test_nothing_of_the_later_day_reaches_the_model_that_judges_it(judged, monkeypatch):
    models = []

    def recording(campaigns, start, held_out):
        models.append(held_out.model)
        return lay_in(campaigns, start, held_out)

    monkeypatch.setattr(summary, "lay_in", recording)
    monkeypatch.setattr(summary, "simulated_campaigns", lambda *a: simulated_campaigns(*a)[-1:])
    is_later = pl.col("ts") > MONDAY + DAY
    audited(LOG.with_columns(pl.col("orig_bytes") * (1 + 10**4 * is_later)))
    assert models[0].to_bytes() == judged[2].model.to_bytes()


def test_hiding_is_cheaper_where_scans_are_usual(judged):
    quiet = judged[0]
    usual = [scan(hour * 3600, 200, f"192.0.2.{hour}") for hour in range(0, 48, 2)]
    noisy = audited(pl.concat([office(), *usual]).drop("label"))
    title = "slow scan of 1,000 ports"
    # No scan of under 10 ports a day is an incident, and the noisy network sees 200 as usual.
    assert last_caught(noisy, title) < DAY / 100 < last_caught(quiet, title) < DAY / 10
    assert campaign(quiet, title)["hidden_at"] == "6 h"
    assert campaign(quiet, "distributed flood")["hidden_at"] is None
    assert last_caught(quiet, "Distributed guessing") == 100
    assert all(each["simulated"] for each in quiet["what_if"]["campaigns"])


def test_campaigns_judged_together_fare_as_they_do_alone(judged):
    _, start, held_out = judged
    campaigns = simulated_campaigns(Target(SERVER, 443, "tcp"), np.random.default_rng(0))
    (flood,) = (each for each in campaigns if "weak flood" in each.title)
    strong, weak = flood.steps[3].flows, flood.steps[-1].flows
    together = lay_in([strong, *[weak] * 20], start, held_out)
    assert together[:2] == [lay_in([flows], start, held_out)[0] for flows in (strong, weak)]
    assert [outcome.incident for outcome in together] == [True] + [False] * 20


def test_a_few_flows_swept_up_in_another_incident_are_not_caught(judged):
    _, start, held_out = judged
    flood = read_flows(FLOOD, labels="as found")
    crowd = flood.connections.with_columns(
        time=pl.lit(start).dt.cast_time_unit("us"), source=pl.int_range(900).cast(pl.String)
    )
    few = as_recorded(flood).head(5).with_columns(seconds=0.0)
    flooded = type(held_out)(**vars(held_out) | {"background": crowd})
    assert not lay_in([few], start, flooded)[0].incident


def test_labels_tell_true_incidents_from_false(no_campaigns):
    attack = scan(1.2 * DAY, source="203.0.113.9", label="scan")
    before = scan(0.5 * DAY, 5000, source="203.0.113.8", label="scan")
    log = pl.concat([office(), scan(1.5 * DAY), attack, before])
    whole, sampled = audited(log), audited(log, max_rows=3000)
    for found in whole, sampled:
        told = {each["source"]: (each["is_false"], each["flows"]) for each in scans(found)}
        assert told == {SCANNER: (True, 300), "203.0.113.9": (False, 300)}
        assert found["false_count"] == found["count"] - 1
        assert found["false_per_day"] == pytest.approx(found["false_count"], rel=0.02)
        assert "nothing reached 10 in the baseline" in scans(found)[0]["reasons"][0]


def test_an_incident_counts_on_each_day_that_it_lasts(no_campaigns):
    log = pl.concat([office(3), scan(1.5 * DAY), scan(2.5 * DAY)]).drop("label")
    found = audited(log)
    assert [each["flows"] for each in scans(found)] == [600]
    assert 2 * found["per_day"] >= found["count"] + 0.99


@pytest.mark.parametrize(("days", "hours"), [(0.5, (6, 6)), (3, (24, 48)), (5, (48, 72))])
def test_a_log_is_halved_in_whole_days(days, hours):
    stretches = divide(read_flows(office(days)))
    assert tuple(round(stretch.seconds / 3600) for stretch in stretches) == hours


def test_a_hole_and_a_stray_time_are_not_counted_as_days():
    later = office(1).with_columns(pl.col("ts") + 30 * DAY)
    stray = office().head(1).with_columns(ts=1e9)
    stretches = divide(read_flows(pl.concat([stray, office(1), later])))
    assert sum(stretch.days for stretch in stretches) == pytest.approx(2, abs=0.1)


def test_a_first_half_of_few_flows_is_said_to_be_so():
    log = pl.concat([office(flows=100), zeek(np.full(900, 1.9 * DAY), "10.1.0.1", 443)])
    assert "too few benign flows" in audited(log.drop("label"))["not_judged"]


def test_campaigns_are_recorded_as_the_log_records_flows():
    (*_, beacon) = simulated_campaigns(Target(SERVER, 443, "tcp"), np.random.default_rng(0))
    flows, unknown = beacon.steps[-1].flows, pl.lit(None, pl.Float64)
    log = read_flows(office()).connections
    one_way = log.with_columns(bytes_received=unknown, packets_received=unknown)
    recorded = in_the_manner_of(flows, one_way)
    assert recorded["bytes_received"].count() == 0
    answers = recorded.filter(destination="attacker", source_port=443, bytes_sent=1300)
    assert answers.height == flows.height == recorded.height / 2
    assert in_the_manner_of(flows, log).equals(flows)


def test_a_known_attack_is_shared_between_sources_connection_by_connection():
    shared = as_recorded(read_flows(FLOOD, labels="as found"), parts=20)
    assert shared["source"].value_counts()["count"].to_list() == [45] * 20
    assert shared["destination"].unique().to_list() == [SERVER]


@pytest.mark.parametrize(
    ("caught", "words"),
    [
        (("flood", "flood", None, "flood"), "an incident at 1, but not at 2."),
        (("beacon", "beacon", "flood"), "at every step tried, even at 2, though as flood."),
        ((None, "flood"), "no incident at 0"),
    ],
)
def test_the_cost_is_that_of_the_first_step_that_hides(caught, words):
    steps = [
        {"words": f"at {n}", "incident": bool(kind), "kind": kind} for n, kind in enumerate(caught)
    ]
    what_if = {"known_attacks": [], "campaigns": [{"title": "", "simulated": True, "steps": steps}]}
    assert words in hiding_costs({"incidents": {"what_if": what_if}})[0]["outcome"]


@pytest.mark.parametrize(
    ("defence", "needs", "given", "is_shipped"),
    [
        ("label-repair + hardening(attacked=1500, rounds=2)", 0, 0, True),
        ("label-repair", 500, 0, False),
        ("label-repair", 500, 150, True),
        ("label-repair + adversarial-training(copies=5000)", 0, 500, False),
        ("contrast", 500, 500, False),
    ],
)
def test_a_defence_is_shipped_only_with_what_it_needs(defence, needs, given, is_shipped):
    model = {"detector": "random-forest(trees=30)", "defence": "label-repair + hardening"}
    found = shipping(defence, needs, {"recommended": model, "trusted": given})
    assert found.is_shipped == is_shipped


def test_few_attacks_are_all_test_flows_in_a_split_by_time_too():
    log = read_flows(office(flows=600))
    flows = Flows.concat([log, read_flows(FLOOD, like=log.schema).anonymous()])
    flows.account.labels.clear()
    parts = split(flows, Protocol(split="time", unlabelled=True, attack_pool=0), seed=0)
    assert (parts.test.is_attack.sum(), parts.training.is_attack.sum()) == (15, 0)


def test_a_flood_of_15_distinct_flows_is_enough(quick_audit, no_campaigns, cli, tmp_path):
    LOG.write_csv(tmp_path / "log.csv")
    FLOOD.write_csv(tmp_path / "flood.csv")
    options = "--attacks", tmp_path / "flood.csv", "--seeds", 1, "--workers", 1
    ran = cli("audit", tmp_path / "log.csv", "-o", tmp_path / "out", *options, "--max-rows", 2000)
    assert ran.status == 0, ran.err
    about = json.loads((tmp_path / "out" / "summary.json").read_text())
    model, found = about["recommended"], about["incidents"]
    assert (about["attacks"], model["test_attacks"]) == ("given", 15)
    assert model["false_alarms_per_day"] == pytest.approx(model["fpr"] * len(LOG) / 2, rel=0.01)
    assert found["what_if"]["known_attacks"][0]["without_alerts"]["kind"] == "flood"
    slowed = campaign(found, "900 flows of flood, slowed")
    assert (slowed["simulated"], slowed["steps"][0]["incident"]) == (False, True)
    assert slowed["hidden_at"]

    said = " ".join(ran.out.split())
    assert said.startswith(about["verdict"]["observed"]["headline"])
    assert all(cost["outcome"] in said for cost in about["verdict"]["hiding"])
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;scanner" in page
    assert SCANNER not in page

    # The audit held a sample, and its model has the baseline of every row that `train` uses.
    shipped = fortinids.load(tmp_path / "out" / "model.fnids")
    trained = fortinids.train(LOG, max_rows=2000)
    assert shipped.baseline.flows == trained.baseline.flows > 2000
    assert shipped.baseline.tails["ports"] == trained.baseline.tails["ports"]
    assert shipped.patterns is not None


def test_a_short_log_says_so_and_is_still_audited(quick_audit, tmp_path):
    audit = fortinids.audit(office(0.02, 600).drop("label"), tmp_path, seeds=1, workers=1)
    assert "too short: it covers 29 min" in audit.summary["incidents"]["not_judged"]
    assert "too short" in audit.report.read_text()
    assert audit.summary["verdict"]["hiding"] == []
    assert "false_alarms_per_day" not in audit.summary["recommended"]
    assert fortinids.load(audit.model).baseline.flows == 600


def test_the_log_of_the_demo_holds_a_scan_a_beacon_and_a_flood(no_campaigns):
    found = audited(simulate_days(3000))
    true = {each["kind"]: each["source"] for each in found["listed"] if not each["is_false"]}
    assert (true["port-scan"], true["beacon"]) == ("203.0.113.66", "10.20.1.17")
    assert "flood" in true

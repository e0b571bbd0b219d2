"""New patterns as a user meets them: through `train` and `incidents`, and live."""

import zipfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fortinids
from fortinids.flows import read_flows
from fortinids.serving.incidents import Engine, State
from fortinids.serving.incidents.feeding import feed

DAY, MONDAY = 86_400, 1_740_960_000
REFLECTION = {"proto": "udp", "sent": 1400.0, "received": 0.0, "packets": 2.0}


def traffic(seed, rows=3000):
    """A simulated table without hosts or times."""
    rng = np.random.default_rng(seed)
    is_udp = rng.random(rows) < 0.3
    return pl.DataFrame(
        {
            "proto": np.where(is_udp, "udp", "tcp"),
            "sent": np.where(is_udp, rng.uniform(40, 200, rows), rng.lognormal(7, 1, rows)).round(),
            "received": rng.lognormal(7, 2, rows).round() + 1,
            "packets": rng.geometric(0.1, rows).astype(float),
        }
    )


def with_flood(table, every=20):
    """The table with every so many rows replaced by exact repeats of one flow."""
    is_flood = pl.int_range(pl.len()) % every == 0
    return table.with_columns(
        pl.when(is_flood).then(pl.lit(value)).otherwise(name).alias(name)
        for name, value in REFLECTION.items()
    )


def zeek(day, rows=4000, **changes):
    """A simulated day of a Zeek log: many clients, each with a few web connections."""
    rng = np.random.default_rng([day, rows])
    packets = rng.integers(5, 40, rows)
    columns = {
        "ts": MONDAY + day * DAY + np.sort(rng.uniform(0, DAY - 60, rows)),
        "id.orig_h": [f"10.0.{n // 250}.{n % 250}" for n in rng.integers(0, 2000, rows)],
        "id.orig_p": rng.integers(40_000, 60_000, rows),
        "id.resp_h": [f"198.51.100.{n}" for n in rng.integers(0, 250, rows)],
        "id.resp_p": rng.choice([80, 443], rows),
        "proto": "tcp",
        "conn_state": "SF",
        "duration": rng.exponential(2, rows),
        "orig_bytes": rng.integers(300, 3000, rows),
        "resp_bytes": rng.integers(300, 30_000, rows),
        "orig_pkts": packets,
        "resp_pkts": packets + rng.integers(0, 5, rows),
    }
    return pl.DataFrame(columns | changes)


def worm(day, rows=400, **changes):
    """Ordinary sizes in a new combination, from many hosts of which none stands out."""
    sizes = {"orig_bytes": 700, "resp_bytes": 9000, "orig_pkts": 12, "resp_pkts": 13}
    return zeek(day, rows, **sizes | {"id.resp_p": 443} | changes)


def joined(*tables):
    return pl.concat(tables, how="vertical_relaxed").sort("ts")


def patterns(found):
    return found.table.filter(kind="new-pattern")


@pytest.fixture(scope="module")
def model():
    return fortinids.train(traffic(0), unlabelled=True)


@pytest.fixture(scope="module")
def office():
    return fortinids.train(zeek(0), unlabelled=True)


def test_a_flood_of_one_flow_is_one_incident_with_a_reason(model):
    found = fortinids.incidents(model, with_flood(traffic(1)))
    (incident,) = found.table.to_dicts()
    assert incident["reasons"] == [
        "150 flows with received under 2: 5.0% of the flows while it lasted, "
        "and none of 3,000 in the baseline",
        "all of them have proto udp",
    ]
    assert (incident["kind"], incident["alert"], incident["source"]) == ("new-pattern", 1, None)
    assert found.members["row"].to_list() == list(range(0, 3000, 20))
    assert (found.rows, found.skipped) == (3000, {})


def test_another_sample_of_the_attack_has_the_same_id(model):
    first, second = (fortinids.incidents(model, with_flood(traffic(n), 20 * n)) for n in (1, 2))
    assert first.table["id"].to_list() == second.table["id"].to_list()
    assert first.table["score"].item() > second.table["score"].item() > 0


def test_clean_samples_give_no_incident(model):
    assert sum(fortinids.incidents(model, traffic(n)).table.height for n in range(1, 11)) <= 1


def test_a_flood_that_copies_the_numbers_of_normal_flows_is_found(model):
    """No two of its flows are alike, and each value is an ordinary one for another protocol."""
    disguised = traffic(2, 600).filter(proto="tcp").with_columns(proto=pl.lit("udp"))
    found = fortinids.incidents(model, pl.concat([disguised, traffic(1)]))
    is_attack = found.members["row"] < len(disguised)
    assert found.table.height <= 3
    assert is_attack.sum() > 0.9 * len(disguised)
    assert (~is_attack).sum() <= 6


def test_a_classifier_learns_patterns_from_its_benign_flows_and_stores_them(tmp_path):
    is_flood = pl.col("received") == 0
    label = pl.when(is_flood).then(pl.lit("flood")).otherwise(pl.lit("benign"))
    path = tmp_path / "model.fnids"
    fortinids.train(with_flood(traffic(0)).with_columns(label=label), path, defences="none")
    assert fortinids.incidents(path, with_flood(traffic(1))).table["flows"].to_list() == [150]


def test_the_model_file_holds_no_address(office, tmp_path):
    office.save(tmp_path / "model.fnids")
    with zipfile.ZipFile(tmp_path / "model.fnids") as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    assert b"patterns/codes" in content
    assert b"10.0." not in content
    assert b"198.51." not in content


def test_the_command_shows_a_pattern(model, tmp_path, cli):
    model.save(tmp_path / "model.fnids")
    with_flood(traffic(1)).write_csv(tmp_path / "flows.csv")
    arguments = "incidents", tmp_path / "model.fnids", tmp_path / "flows.csv"
    assert "1. new-pattern, score" in cli(*arguments).out
    assert cli(*arguments, "--json").json["kinds"] == {"new-pattern": 1}


def follow(model, table, block_rows):
    """Feed a table as a live log, with a restart after each block. Returns the last engine too."""
    flows, saved, lines = read_flows(table, labels="ignored", like=model.schema), b"", []
    for start in range(0, len(flows), block_rows):
        engine = Engine(model.baseline, patterns=model.patterns, state=State.from_bytes(saved))
        feed(engine, model, flows[np.arange(start, min(start + block_rows, len(flows)))])
        lines.append(engine.announce(final=start + block_rows >= len(flows)))
        saved = engine.state.to_bytes()
    return pl.concat(lines), engine


def with_windows_of(flows, model):
    return replace(model, patterns=replace(model.patterns, window_flows=flows))


@pytest.mark.parametrize("block_rows", [333, 1000, 9999])
def test_blocks_and_restarts_change_nothing(model, block_rows):
    model = with_windows_of(1000, model)
    late = traffic(2, 40).with_columns(packets=pl.lit(5000.0))
    table = pl.concat([with_flood(traffic(1, 3400)), late])
    whole = fortinids.incidents(model, table)
    lines, engine = follow(model, table, block_rows)
    assert whole.table["flows"].to_list() == [40, 170]
    assert_frame_equal(engine.incidents().table.drop("model"), whole.table.drop("model"))
    assert_frame_equal(engine.incidents().members, whole.members)
    assert set(lines["id"]) == set(whole.table["id"])
    assert lines["alert"].min() == 1


def test_a_restart_neither_repeats_nor_withdraws_a_pattern_even_with_a_new_model(model):
    lines, engine = follow(model, with_flood(traffic(1)), 9999)
    assert lines.height == 1
    for after in model, fortinids.train(traffic(5).drop("packets"), unlabelled=True):
        state = State.from_bytes(engine.state.to_bytes())
        again = Engine(None, patterns=after.patterns, state=state)
        assert again.announce().is_empty()
        assert again.incidents().table["flows"].to_list() == [150]


def test_the_state_of_an_endless_flood_stays_bounded(model):
    lines, engine = follow(with_windows_of(100, model), with_flood(traffic(1, 12_000), 4), 3000)
    assert engine.incidents().members.height == 50 * 25
    assert lines["alert"].min() == 1
    assert lines["id"].n_unique() == 1


def test_what_no_single_host_gives_away_is_a_pattern(office):
    assert patterns(fortinids.incidents(office, zeek(1))).is_empty()
    (incident,) = patterns(fortinids.incidents(office, joined(zeek(1), worm(1)))).to_dicts()
    assert 400 <= incident["flows"] <= 404
    assert incident["source"] is None
    assert (incident["last_seen"] - incident["first_seen"]).total_seconds() > 0.9 * DAY


def test_a_host_incident_is_not_reported_again_even_when_it_is_hidden(office):
    pair = {"id.orig_h": "10.9.9.9", "id.resp_h": "203.0.113.9"}
    log = joined(zeek(1), worm(1, ts=MONDAY + DAY + np.linspace(0, 30, 400), **pair))
    found = fortinids.incidents(office, log)
    assert found.table.filter(source="10.9.9.9")["kind"].to_list() == ["flood"]
    assert patterns(found).is_empty()
    assert patterns(fortinids.incidents(office, log, allow=["kind=flood"])).is_empty()


@pytest.mark.parametrize(
    ("rule", "is_hidden"),
    [("kind=new-pattern", True), ("port=443", True), ("source=10.0.0.0/24", False)],
)
def test_an_allow_rule_hides_a_pattern_only_if_it_covers_most_of_it(office, rule, is_hidden):
    found = fortinids.incidents(office, joined(zeek(1), worm(1)), allow=[rule])
    assert patterns(found).height == (not is_hidden)
    assert found.hidden.get(rule, 0) >= is_hidden


def test_a_network_whose_days_hold_bursts_needs_more_evidence(office):
    def with_bursts(day):
        hours = [
            MONDAY + day * DAY + 3600 * hour + np.linspace(0, 3000, 150) for hour in (2, 9, 20)
        ]
        sizes = 4000 + 100 * day + np.arange(3)
        bursts = [zeek(day, 150, ts=ts, orig_bytes=n) for ts, n in zip(hours, sizes, strict=True)]
        return joined(zeek(day), *bursts)

    bursty = fortinids.train(with_bursts(0), unlabelled=True)
    assert bursty.patterns.usual_evidence > 5 * office.patterns.usual_evidence
    assert patterns(fortinids.incidents(office, with_bursts(1), per_day=5)).height
    assert patterns(fortinids.incidents(bursty, with_bursts(1), per_day=5)).is_empty()

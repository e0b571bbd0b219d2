"""Verdicts on incidents, alerts and held-back traffic, as analysts hand them in."""

import numpy as np
import polars as pl
import pytest
from retraining.office import bot, office, share_caught, traffic

import fortinids
from fortinids import InputError
from fortinids.flows import read_flows
from fortinids.training.inputs import read_with_verdicts
from fortinids.training.verdicts.reading import read_verified

HOSTS = "ts", "id.orig_h", "id.orig_p", "id.resp_h"


def backup(seed, count=120):
    return traffic(count, ["10.0.0.7"], "10.9.0.8", 873, 10**8, seed)


def scan(seed):
    ports = np.arange(1, 5000)
    return traffic(400, ["10.0.0.9"], "10.9.0.1", ports, 40, seed, state="S0", hours=(5, 5.1))


LOG = office(1, bot(seed=1), backup(1), scan(1))
FLOWS = read_flows(LOG, labels="ignored")
EXPECTED = {"attack": 550, "benign": 120}


@pytest.fixture(scope="module")
def incidents(first):
    table = fortinids.incidents(first, LOG).table.with_columns(pl.col("reasons").list.join(" | "))
    words = {"10.0.0.1": "True positive", "10.0.0.9": "attack", "10.0.0.7": "False Positive"}
    return table.with_columns(Verdict=pl.col("source").replace_strict(words, default=None))


@pytest.fixture(scope="module")
def alerts(first):
    return fortinids.score(first, LOG).filter(alert=1)


def judged(verdicts, flows=FLOWS, **reading):
    return read_verified(flows, None, verdicts, 0, reading).flows.label_counts()


@pytest.mark.parametrize(
    ("separator", "times"),
    [(",", None), (";", "%d.%m.%Y %H:%M"), ("\t", "%m/%d/%Y %I:%M:%S %p"), (",", "%M:%S.0")],
)
def test_incidents_as_a_spreadsheet_saves_them(incidents, separator, times, tmp_path):
    text = incidents.write_csv(separator=separator, datetime_format=times, line_terminator="\r\n")
    (tmp_path / "v.csv").write_text("\ufeff" + text + separator * 5 + "\r\n", newline="")
    assert judged(tmp_path / "v.csv") == EXPECTED


def test_a_verdict_on_a_conversation_holds_in_a_later_log_and_others_do_not(incidents, caplog):
    later = office(2, bot(90, 2), backup(2, 70), traffic(9, ["10.0.0.9"], "10.9.0.1", 22, 900, 2))
    assert judged(incidents, read_flows(later, labels="ignored")) == {"attack": 90, "benign": 70}
    assert "fit no flows" in caplog.text


def test_one_alert_condemns_its_conversation_but_clears_only_itself(alerts):
    two = pl.concat(alerts.filter(port=port).head(1) for port in (6667, 873))
    mangled = two.with_columns(ts=pl.lit("1.7E+09"), verdict=pl.Series(["C&C", "ok"]))
    assert judged(mangled) == {"C&C": 150, "benign": 1}
    assert judged(mangled.with_columns(pl.col("row") + 1)) == {"C&C": 150, "benign": 1}


def test_alerts_without_hosts_are_known_by_their_rows(first):
    log = LOG.drop(HOSTS)
    alerts = fortinids.score(first, log).filter(port=6667).with_columns(label=1)
    assert judged(alerts, read_flows(log, labels="ignored")) == {"attack": 150}
    with pytest.raises(InputError, match="very files that were scored"):
        judged(alerts, read_flows(log.reverse(), labels="ignored"))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no column called 'verdict'"),
        ({"verdict": None}, "a blank means not reviewed"),
        ({"verdict": "unsure"}, "a blank means not reviewed"),
        ({"verdict": "yes"}, "cannot tell whether 'yes'"),
        ({"verdict": "bengin"}, "cannot tell whether 'bengin'"),
        ({"analyst": "AB", "note": "fine"}, "name one with --label"),
        ({"verdict": "True positive, but authorised"}, "cannot tell whether"),
        ({"verdict": "no action needed"}, "cannot tell whether"),
    ],
)
def test_what_is_no_clear_verdict_is_refused(incidents, columns, message):
    table = incidents.drop("Verdict").with_columns(
        **{k: pl.lit(v, str) for k, v in columns.items()}
    )
    with pytest.raises(InputError, match=message):
        judged(table)


@pytest.mark.parametrize(
    ("column", "word", "options", "meaning"),
    [
        ("False positive?", "Y", {}, "benign"),
        ("malicious", "yes", {}, "attack"),
        ("what", "backup", {"benign": "Backup"}, "benign"),
        ("verdict", "not benign", {}, "attack"),
        ("verdict", "Not authorized", {}, "attack"),
        ("verdict", "Authorised scan", {}, "benign"),
        ("verdict", "whitelisted", {}, "benign"),
        ("verdict", "not a threat", {}, "benign"),
    ],
)
def test_an_analysts_own_words(incidents, column, word, options, meaning):
    one = incidents.filter(source="10.0.0.7").drop("Verdict")
    assert judged(one.with_columns(pl.lit(word).alias(column)), **options) == {meaning: 120}


def test_label_may_name_a_column_that_only_the_verdicts_have(incidents):
    table = incidents.rename({"Verdict": "analyst"}).with_columns(note=pl.lit("see the ticket"))
    _, verified = read_with_verdicts(LOG, None, table, "if any", 0, {"label": "analyst"})
    assert verified.flows.label_counts() == EXPECTED
    with pytest.raises(InputError, match="no column 'anlyst'"):
        read_with_verdicts(LOG, None, table, "if any", 0, {"label": "anlyst"})


def test_a_table_that_was_cut_down_must_still_name_its_flows(incidents):
    cleared = incidents.filter(source="10.0.0.7")
    assert judged(cleared["source", "destination", "port", "Verdict"]) == {"benign": 120}
    with pytest.raises(InputError, match="Keep the columns 'source', 'destination' and 'port'"):
        judged(cleared["rank", "Verdict"])


@pytest.mark.usefixtures("without_baselines")
@pytest.mark.parametrize("option", ["verdicts", "trusted"])
def test_either_option_gives_a_sound_model(incidents, option):
    model = fortinids.train(LOG, **{option: incidents})
    assert share_caught(model, office(2)) < 0.03
    assert share_caught(model, backup(2)) < 0.2
    assert share_caught(model, bot(seed=2)) == 1


@pytest.mark.usefixtures("without_baselines")
def test_the_flows_of_alerts_do_not_pass_for_a_random_sample(alerts, caplog):
    flows = LOG[alerts["row"]].filter(pl.col("id.orig_h") != "10.0.0.1")
    model = fortinids.train(LOG, trusted=flows)
    assert "no fair sample" in caplog.text
    assert share_caught(model, office(2)) < 0.03


def test_held_back_traffic_is_cleared_once_and_stays_cleared(
    first, cli, tmp_path, without_baselines
):
    log, old, held = tmp_path / "conn.csv", tmp_path / "old.fnids", tmp_path / "held.csv"
    first.save(old)
    office(1, backup(1), bot(seed=1)).write_csv(log)
    command = "train", log, "-o", tmp_path / "new.fnids", "--previous", old
    for _ in "written", "replaced, since nobody has touched it":
        assert "10.0.0.7" in cli(*command, "--held-back", held).out
    table = pl.read_csv(held)
    cleared = pl.when(port=873).then(pl.lit("benign"))
    for column in "note", "verdict":
        table.with_columns(cleared.alias(column)).write_csv(held)
        assert "Move it first" in cli(*command, "--held-back", held).err
    assert cli(*command, "--verdicts", held).status == 0

    model = fortinids.load(tmp_path / "new.fnids")
    for week, count in (2, 0), (3, 300):
        model = fortinids.train(office(week, backup(week, count), bot(seed=week)), previous=model)
        assert share_caught(model, backup(9)) < 0.2
        assert share_caught(model, bot(seed=9)) == 1


def test_nor_do_the_flows_of_incidents_that_look_like_any_others():
    chatter = traffic(300, ["10.0.0.5"], ["10.9.0.5", "10.9.0.6"], 443, 3000)
    log = read_flows(office(0, chatter), labels="ignored")
    members = chatter.filter(pl.col("id.resp_h") == "10.9.0.5")
    assert read_verified(log, members, None, 0, {}).flows.is_picked.all()
    assert not read_verified(
        log, office(0, chatter).gather_every(20), None, 0, {}
    ).flows.is_picked.any()


def test_json_lines_with_a_verdict_added_to_some(first, tmp_path):
    fortinids.incidents(first, LOG, path := tmp_path / "incidents.jsonl")
    path.write_text(path.read_text().replace('"port":873,', '"port":873,"verdict":"benign",'))
    assert judged(path) == {"benign": 120}


def test_whole_flows_with_a_verdict_take_their_copies_out_of_the_normal_traffic():
    flows = LOG.filter(pl.col("id.resp_p") == 6667).with_columns(verdict=pl.lit("bot"))
    assert len(read_verified(FLOWS, None, flows, 0, {}).overruled) == 150


@pytest.mark.usefixtures("without_baselines")
def test_a_new_pattern_is_found_again_by_the_model_that_reported_it(first):
    log = office(1, bot(600, 1)).drop(HOSTS)
    found = fortinids.incidents(first, log)
    verdicts = found.table.with_columns(verdict=pl.lit("attack"))
    model = fortinids.train(log, previous=first, verdicts=verdicts)
    assert model.training["overruled_rows"] == found.members.height >= 600


def test_ecs_events_are_refused_by_name(first, tmp_path):
    fortinids.score(first, bot(), tmp_path / "alerts.jsonl", format="ecs")
    with pytest.raises(InputError, match="holds ECS events"):
        judged(tmp_path / "alerts.jsonl")


@pytest.mark.usefixtures("without_baselines")
def test_clearing_a_large_incident_leaves_the_rest_of_the_model_as_it_was(monkeypatch):
    monkeypatch.setattr("fortinids.defences.known_attacks._MOST_ROWS", 1000)
    sizes = np.geomspace(20, 10**7, 1500)
    pings = traffic(1500, 150, "10.9.0.5", 53, sizes, 1)
    log, ends = pl.concat([LOG, pings]), {"source": "id.orig_h", "destination": "id.resp_h"}
    talks = [
        flows.select(**ends, port="id.resp_p", verdict=pl.lit(word)).unique()
        for flows, word in [(bot(seed=1), "attack"), (pings, "benign")]
    ]
    few, both = (fortinids.train(log, verdicts=pl.concat(talks[:n])) for n in (1, 2))
    assert both.training["judged_rows"] == 1650
    assert both.threshold < 1.25 * few.threshold
    assert share_caught(both, bot(seed=2)) > 0.95
    assert share_caught(both, traffic(500, 150, "10.9.0.5", 53, sizes[::3], 2)) < 0.05


@pytest.mark.usefixtures("without_baselines")
def test_attacks_that_look_like_any_flow_are_said_to_raise_no_alert(caplog):
    ordinary = traffic(40, ["10.0.9.9"], "10.9.0.1", 443, 3000, 1)
    verdict = {"source": ["10.0.9.9"], "destination": "10.9.0.1", "port": 443, "verdict": "attack"}
    fortinids.train(office(1, ordinary), verdicts=pl.DataFrame(verdict))
    assert "of the 40 flows that your verdicts call attacks raise no alert" in caplog.text

"""Scoring live logs: pipes, following, reasons, families and drift."""

import gzip
import json
import queue
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import polars as pl
import pytest
from support import as_json_lines, as_zeek_log, in_new_process, plain_table, quick

import fortinids
from fortinids.detectors import DETECTORS

ZEEK = fortinids.simulate(2000, dialect="zeek")
PATIENCE_SECONDS = 60


@pytest.fixture(scope="module")
def zeek_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("zeek") / "model"
    fortinids.train(ZEEK, path, defences="none")
    return path


def in_background(items):
    """A function that waits for the next item."""
    found = queue.Queue()
    threading.Thread(target=lambda: [found.put(item) for item in items], daemon=True).start()
    return lambda: found.get(timeout=PATIENCE_SECONDS)


def started(*arguments):
    command = [sys.executable, "-m", "fortinids", *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def test_unlabelled_flows_give_an_anomaly_detector_that_keeps_its_budget():
    normal, later = (fortinids.simulate(8000, seed=seed, dialect="zeek") for seed in (1, 2))
    benign = normal.filter(label="BENIGN").drop("label")
    models = [fortinids.train(benign.drop("ts"), seed=seed) for seed in range(3)]
    model, found = models[0], [fortinids.evaluate(each, later) for each in models]
    assert sum(each.fpr for each in found) / 3 == pytest.approx(0.01, abs=0.005)
    assert min(each.recall for each in found) > 0.3
    assert fortinids.train(normal, unlabelled=True).training["rows"] == 8000
    assert (
        fortinids.train(normal, detector="robust-neighbours").training["rows"]
        == model.training["rows"]
    )


def test_a_pipe_is_scored_line_by_line(zeek_model):
    lines = as_json_lines(ZEEK[:3]).encode().splitlines(keepends=True)
    with started("score", zeek_model, "-", "--format", "jsonl") as process:
        answer = in_background(process.stdout)
        for row, line in enumerate(lines):
            process.stdin.write(line)
            assert json.loads(answer())["uid"] == ZEEK["uid"][row]
        process.stdin.close()
        assert process.wait() == 0


def test_a_pipe_may_be_compressed(zeek_model, tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(as_zeek_log(ZEEK).encode()))
    with (tmp_path / "log").open("rb") as log:
        ran = in_new_process("score", zeek_model, "-", stdin=log)
    assert pl.read_csv(ran.out.encode())["score"].equals(fortinids.score(zeek_model, ZEEK)["score"])


@pytest.mark.parametrize("spell", [as_zeek_log, as_json_lines, pl.DataFrame.write_csv])
def test_following_survives_half_lines_rotation_and_truncation(spell, zeek_model, tmp_path):
    log, stop, seen = tmp_path / "conn.log", threading.Event(), []
    log.touch()
    block = in_background(fortinids.follow(zeek_model, log, until=stop))

    def expect(rows):
        while len(seen) < rows:
            seen.extend(block()["uid"])
        assert seen == ZEEK["uid"][:rows].to_list()

    text = spell(ZEEK[:3]).partition("#close")[0]
    with log.open("a") as writer:
        print(text[:-30], end="", file=writer, flush=True)
        expect(2)
        log.rename(tmp_path / "conn.log.1")
        print(text[-30:], end="", file=writer, flush=True)
    log.write_text(spell(ZEEK[3:5]))
    expect(5)
    log.write_text(spell(ZEEK[5:40]))
    expect(40)
    stop.set()


def test_following_ends_cleanly_on_a_signal(zeek_model, tmp_path):
    (tmp_path / "conn.log").write_text(as_zeek_log(ZEEK[:1]))
    with started("score", zeek_model, tmp_path / "conn.log", "--follow") as process:
        assert in_background(process.stdout)().startswith(b"row,score,alert,ts,uid")
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE_SECONDS) == 0


def test_a_flow_with_an_unreadable_cell_is_scored_and_marked(zeek_model, tmp_path, cli):
    odd = ZEEK[:3].with_columns(orig_pkts=pl.Series(["1", "many", "2"]))
    scores = fortinids.score(zeek_model, odd, explain=True)
    assert scores.columns[-1] == "unreadable"
    assert scores["unreadable"].to_list() == [None, "orig_pkts", None]
    odd.write_csv(tmp_path / "odd.csv")
    command = "score", zeek_model, tmp_path / "odd.csv", "-o", tmp_path / "scores.csv"
    assert "1 cell could not be read" in cli(*command).out
    assert cli(*command, "--json").json["unreadable"] == {"orig_pkts": 1}


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.long
def test_reasons_name_the_feature_that_is_odd(name):
    model = fortinids.train(plain_table(900), detector=name, options=quick(name), defences="none")
    flows = pl.DataFrame({"bytes": [700, 60_000], "seconds": 0.5, "proto": "tcp"})
    calm_score = fortinids.score(model, flows)["score"][0]
    model = replace(model, detector=model.detector.with_threshold(calm_score))
    calm, alert = fortinids.score(model, flows, explain=True)["reasons"].to_list()
    assert calm is None
    assert (alert[0]["feature"], alert[0]["value"]) == ("bytes", "60000")
    low, high = map(float, alert[0]["usual"].split(" to "))
    assert 40 < low < 200 < 1350 < high < 1500


def test_alerts_carry_their_families_and_both_where_two_overlap(tmp_path):
    number = pl.int_range(pl.len())
    family = pl.when(pl.col("label") == "benign").then("label").when(pl.col("proto") == "udp")
    twins = pl.when(number % 2 == 0).then(pl.lit("left")).otherwise(pl.lit("right"))
    table = plain_table(3000).with_columns(label=family.then(pl.lit("flood")).otherwise(twins))
    fortinids.train(table, tmp_path / "m", defences="none")
    flows = pl.DataFrame(
        {"bytes": [500, 3000, 3000], "seconds": 0.5, "proto": ["udp", "udp", "tcp"]}
    )
    calm, flood, either = fortinids.score(tmp_path / "m", flows)["families"].to_list()
    assert (calm, flood, sorted(either)) == (None, ["flood"], ["left", "right"])
    fortinids.score(tmp_path / "m", flows, tmp_path / "s.csv", explain=True)
    written = pl.read_csv(tmp_path / "s.csv").row(1, named=True)
    assert written["families"] == "flood"
    assert written["reasons"].startswith("bytes = 3000 (usual: ")


@pytest.mark.parametrize("unlabelled", [False, True])
def test_drift_is_reported_and_the_same_traffic_is_not(unlabelled, tmp_path, caplog):
    model = fortinids.train(ZEEK, unlabelled=unlabelled, defences="none")
    later = fortinids.simulate(2000, seed=5, dialect="zeek")
    assert not fortinids.score(model, later, tmp_path / "s.csv").drift.far
    assert "drifted" not in caplog.text
    busier = later.with_columns(pl.col("^.*(bytes|pkts|duration)$") * 50)
    assert fortinids.score(model, busier, tmp_path / "s.csv").drift.far
    assert "drifted far" in caplog.text


def test_a_reason_within_the_usual_range_tells_what_similar_flows_have():
    table = plain_table(900).select(
        "proto", bytes=pl.when(proto="tcp").then(1400).otherwise(60), seconds=pl.col("seconds") + 9
    )
    flow = pl.DataFrame({"proto": "udp", "bytes": 200, "seconds": 9.5})
    (reasons,) = fortinids.score(fortinids.train(table), flow, explain=True)["reasons"]
    assert reasons[0] == {
        "feature": "bytes",
        "value": "200",
        "usual": "60 to 1400, but 60 in similar flows",
    }

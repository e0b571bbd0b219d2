"""`incidents --follow` from end to end."""

import gzip
import os
import random
import signal
import stat
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from incidents import hosts
from incidents.hosts import DAY
from operations.logs import BUSY, END, LOG, SCAN, WhenIdle, add, follow, zeek
from polars.testing import assert_frame_equal
from support import in_new_process, wait_until

import fortinids
from fortinids import InputError
from fortinids.io.following import checkpoint, follower
from fortinids.serving.incidents import LATENESS_SECONDS, announcer


class Killed(BaseException):
    """Ends a follower with no chance to save."""


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(follower, "_REST_PER_SEARCH", 0)
    monkeypatch.setattr(announcer, "JUDGING_SECONDS", 0)
    monkeypatch.setattr(announcer, "PAUSE_PER_SECOND", 0)


def announced():
    return pl.read_csv("out.csv", infer_schema_length=None)


def standing():
    return announced().unique("id", keep="last").filter(alert=1)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FORTINIDS_SCHEDULES", 1))))
def test_rotations_kills_and_restarts_give_the_incidents_of_the_file(
    seed, office_model, monkeypatch
):
    rng = random.Random(seed)
    delays = pl.Series([rng.uniform(0, LATENESS_SECONDS) for _ in range(len(BUSY))])
    flows = BUSY.sort(END.dt.epoch("s") + delays)
    expected = fortinids.incidents(office_model, zeek(flows))
    assert expected.table["kind"].n_unique() >= 3

    def kill():
        raise Killed

    def save_and_die(*arguments):
        monkeypatch.setattr(checkpoint.CheckpointFile, "save", save)
        save(*arguments)
        raise Killed

    save, pieces = checkpoint.CheckpointFile.save, list(flows.iter_slices(len(flows) // 6 + 1))
    endings = rng.sample(["stop", "kill", "kill before the output is written"] * 2, 6)
    follow(office_model, members="members.csv")
    for number, (piece, ending) in enumerate(zip(pieces, endings, strict=True)):
        cut = rng.randrange(1, len(piece))
        add(piece[:cut])

        def rotate(number=number, rest=piece[cut:], ending=ending):
            Path(f"conn.log-2025030{number + 1}.gz").write_bytes(gzip.compress(LOG.read_bytes()))
            LOG.unlink()
            add(rest)
            if ending.endswith("written"):
                monkeypatch.setattr(checkpoint.CheckpointFile, "save", save_and_die)

        if ending == "stop":
            follow(office_model, rotate)
        else:
            with pytest.raises(Killed):
                follow(office_model, rotate, int, *[kill] * (ending == "kill"))

    found = follow(office_model, members="members.csv")
    assert_frame_equal(found.table.drop("rank"), expected.table.drop("rank"))
    members = pl.read_csv("members.csv")
    assert_frame_equal(members.select("row", "id"), expected.members.select("row", "id"))
    assert set(standing()["id"]) == set(expected.table["id"])
    assert not announced().is_duplicated().any()
    assert (
        announced()["rank"].count() == members["rank"].count() == found.table["rank"].count() == 0
    )


def test_an_incident_is_announced_again_only_on_marked_growth(office_model):
    beacon = hosts.beacon(DAY, period=60)
    add(beacon[:300])
    follow(office_model, lambda: add(beacon[300:330]))
    assert follow(office_model).announced == 0
    add(beacon[330:])
    follow(office_model)
    lines = announced()
    assert lines.select("kind", "flows").rows() == [("beacon", 300), ("beacon", 1200)]
    assert lines["id"].n_unique() == 1


def test_a_backlog_of_weeks_loses_no_incident(office_model):
    add(pl.concat([SCAN, hosts.office(20, count=200)]))
    follow(office_model)
    assert "port-scan" in standing()["kind"]


def test_a_new_model_goes_on_with_the_same_state(office_model):
    beacon = hosts.beacon(DAY + 4000, period=60)
    add(pl.concat([SCAN, beacon[:300]]))
    follow(office_model)
    before = announced()
    assert set(before["kind"]) == {"port-scan", "beacon"}
    scans = [
        SCAN.with_columns(pl.col("time") - pl.duration(days=1), source=pl.lit(f"10.7.0.{n}"))
        for n in range(40)
    ]
    retrained = fortinids.train(
        zeek(pl.concat([hosts.office(0, count=1000), *scans])), max_rows=2000, defences="none"
    )
    assert "port-scan" not in fortinids.incidents(retrained, LOG, per_day=1).table["kind"]
    add(beacon[300:])
    follow(retrained, per_day=1)
    later = announced()[len(before) :]
    assert later.select("kind", "alert", "flows", "model").rows() == [
        ("beacon", 1, 1200, retrained.id)
    ]
    assert later["id"][0] == before.filter(kind="beacon")["id"][0]


def test_a_new_allow_rule_withdraws_what_it_hides(office_model):
    add(SCAN)
    follow(office_model)
    found = follow(office_model, allow=["kind=port-scan"])
    assert announced().select("kind", "alert").rows() == [("port-scan", 1), ("port-scan", 0)]
    assert found.hidden == {"kind=port-scan": 1}


def test_late_flows_are_counted_and_reported(office_model, caplog):
    add(hosts.office(3, count=200))
    assert follow(office_model, lambda: add(SCAN)).late == len(SCAN)
    assert "600 flows came over 2 hours late" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_the_state_is_its_owners_alone_and_stays_bounded(office_model):
    sizes = []
    for day in range(1, 30, 9):
        add(hosts.office(day, count=1000))
        follow(office_model, state="state")
        sizes.append(Path("state/incidents.checkpoint").stat().st_size)
    assert sizes[-1] < 2 * sizes[0]
    modes = {stat.S_IMODE(path.stat().st_mode) for path in Path("state").iterdir()}
    assert (stat.S_IMODE(Path("state").stat().st_mode), modes) == (0o700, {0o600})


def test_a_quiet_start_writes_the_header_and_another_format_is_refused_at_once(office_model):
    follow(office_model)
    assert announced().shape == (0, 14)
    with pytest.raises(InputError, match="has other columns"):
        follow(office_model, format="ecs")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_standard_input_is_announced_while_it_is_open_and_rows_run_on(office_model):
    arguments = ["incidents", office_model, "-", "--follow", "-o", "out.csv", "--members", "m.csv"]
    add(SCAN[:300])
    command = [sys.executable, "-m", "fortinids", *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(LOG.read_bytes() + b"1741050000.5\thalf a li")
        wait_until(lambda: Path("out.csv").exists() and "port-scan" in Path("out.csv").read_text())
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    LOG.unlink()
    add(SCAN[300:])
    with LOG.open() as rest:
        ran = in_new_process(*arguments, "--json", stdin=rest)
    assert ran.json["rows"] == 300
    assert pl.read_csv("m.csv")["row"].to_list() == list(range(600))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "out.html"}, "A page cannot be written as it comes"),
        ({"output": "out.parquet"}, "Parquet cannot be written as it comes"),
        ({"output": None}, "needs an output"),
        ({"near_misses": True}, "no near misses"),
        ({"members": "-"}, "--members needs a file"),
        ({"metrics": "-"}, "--metrics needs a file"),
        ({"metrics": "conn.log"}, "is also the log"),
        ({"metrics": "out.csv"}, "is also the output"),
        ({"members": "m.csv", "metrics": "m.csv"}, "is also --members"),
        ({"metrics": "rules", "allow": "rules"}, "is also an input"),
        ({"metrics": "s/incidents.checkpoint", "state": "s"}, "a name that --state needs"),
        ({"state": "out.csv"}, "is also --state"),
        ({"state": "s", "until": None}, "Add --follow"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(options, message, office_model):
    Path("rules").write_text("kind=beacon\n")
    with pytest.raises(InputError, match=message):
        fortinids.incidents(
            office_model, LOG, **{"output": "out.csv", "until": WhenIdle()} | options
        )
    assert [path.name for path in Path().iterdir()] == ["rules"]


def test_a_model_without_a_baseline_cannot_follow():
    with pytest.raises(InputError, match="a followed log cannot be its own"):
        follow(Path(__file__).parents[1] / "fixtures" / "format-1" / "lightgbm.fnids")

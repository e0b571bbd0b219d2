"""`compare` names what a model has lost, and `inspect` describes a model."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fortinids
from fortinids import InputError

BOT, CONTROLLER = "10.0.0.66", "203.0.113.9"


def log(seed, rows=900):
    """Benign flows, a flood from many sources, and a bot that calls its controller."""
    rng = np.random.default_rng(seed)
    label = rng.choice(["benign", "flood", "bot"], rows, p=[0.7, 0.2, 0.1])
    is_bot, is_flood = label == "bot", label == "flood"
    return pl.DataFrame(
        {
            "src_ip": np.where(is_bot, BOT, [f"10.1.{n // 200}.{n % 200}" for n in range(rows)]),
            "dst_ip": np.where(is_bot, CONTROLLER, "10.0.0.1"),
            "bytes": 100 * rng.integers(4, 15, rows) + 5000 * is_flood,
            "seconds": rng.integers(10, size=rows) + 60 * is_bot,
            "packets": rng.integers(1, 30, rows),
            "label": label,
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for name, flows in {
        "whole": log(0),
        "retrained": log(1),
        "without bot": log(1).with_columns(pl.col("label").replace("bot", "benign")),
        "without flood": log(1).with_columns(pl.col("label").replace("flood", "benign")),
    }.items():
        fortinids.train(flows, folder / f"{name}.fnids", defences="none", options={"trees": 30})
    log(2).write_csv(folder / "labelled.csv")
    log(2).drop("label").write_csv(folder / "unlabelled.csv")
    return folder


def compare(folder, old, new, flows="labelled", **options):
    models = (folder / f"{name}.fnids" for name in (old, new))
    return fortinids.compare(*models, folder / f"{flows}.csv", **options)


@pytest.mark.parametrize("flows", ["labelled", "unlabelled"])
def test_a_lost_attack_is_named_as_a_family_a_host_and_a_pattern(folder, flows):
    found, bots = compare(folder, "whole", "without bot", flows), log(2).filter(label="bot").height
    family, host, pattern = found.lost
    assert [change.kind for change in found.lost] == ["family", "host", "pattern"]
    assert {(change.old_alerts, change.new_alerts) for change in found.lost} == {(bots, 0)}
    assert family.name == ("bot" if flows == "labelled" else "bot (as the model names it)")
    assert (host.name, host.destination, host.flows) == (BOT, CONTROLLER, bots)
    assert pattern.name.startswith("seconds ")
    assert (found.gained, found.old.own_alerts, found.rows) == ([], bots, 900)
    assert (found.old.recall is None) == (flows == "unlabelled")


def test_alerts_that_fade_all_over_are_lost_too():
    flows = log(2).drop("label")

    def alerting_on(count):
        """Scattered flows score just over or under the threshold, and the others far below."""

        def score(table):
            place = (table["bytes"] * 7 + table["packets"] * 13 + table["seconds"]).to_numpy() % 101
            return np.where(place < 4, 0.51 - 0.02 * (place >= count), 0)

        return fortinids.Fitted(
            score, columns=["bytes", "packets", "seconds"], threshold=0.5, output="score"
        )

    (lost,) = fortinids.compare(alerting_on(4), alerting_on(0), flows).lost
    assert (lost.name, lost.new_alerts) == ("all flows", 0)
    assert fortinids.compare(alerting_on(4), alerting_on(3), flows).lost == []


def test_what_is_lost_one_way_is_gained_the_other(folder):
    lost = compare(folder, "whole", "without bot").lost
    gained = compare(folder, "without bot", "whole").gained
    assert [(c.name, c.old_alerts) for c in lost] == [(c.name, c.new_alerts) for c in gained]


def test_a_flood_from_many_sources_is_named_by_its_victim(folder):
    found = compare(folder, "whole", "without flood", "unlabelled")
    assert [change.destination for change in found.lost if change.kind == "host"] == ["10.0.0.1"]


def test_an_ordinary_retraining_loses_nothing(folder):
    found = compare(folder, "whole", "retrained", require=["lost=0", "recall_drop<=0"])
    assert (found.lost, found.gained, found.passed) == ([], [], True)


def test_false_alarms_that_end_are_no_loss_unless_the_labels_are_doubted(folder):
    models = folder / "whole.fnids", folder / "without bot.fnids"
    flows = log(2).with_columns(pl.col("label").replace("bot", "benign"))
    found = fortinids.compare(*models, flows)
    assert found.lost == []
    assert BOT in [change.name for change in found.false_alarms_ended]
    assert BOT in [c.name for c in fortinids.compare(*models, flows, unlabelled=True).lost]


def test_flows_without_a_label_are_compared_too(folder):
    flows = log(2).with_columns(pl.col("label").replace("bot", None))
    found = fortinids.compare(folder / "whole.fnids", folder / "without bot.fnids", flows)
    assert (found.rows, found.skipped, found.new.recall) == (900, {}, 1)
    assert BOT in [change.name for change in found.lost]


def test_counts_hold_when_patterns_are_sought_in_a_sample(folder, monkeypatch):
    monkeypatch.setattr("fortinids.serving.comparing.pairing._SAMPLE_FLOWS", 60)
    models = folder / "whole.fnids", folder / "without bot.fnids"
    *_, host, pattern = fortinids.compare(*models, [log(2), log(3)]).lost
    assert host.old_alerts == pl.concat([log(2), log(3)]).filter(label="bot").height
    assert pattern.old_alerts == pytest.approx(host.old_alerts, rel=0.1)


def test_models_may_use_other_columns_under_other_spellings(folder):
    other = log(1).drop("seconds").rename({"bytes": "Bytes"})
    narrow = fortinids.train(other, defences="none", options={"trees": 10})
    assert fortinids.compare(folder / "whole.fnids", narrow, log(2)).lost[0].name == "bot"


def test_the_gate_sets_the_exit_status(folder, cli):
    arguments = "compare", folder / "whole.fnids", folder / "without bot.fnids"
    ran = cli(*arguments, folder / "labelled.csv", "--require", "lost=0")
    assert ran.status == 1
    assert "NOT MET: lost=0 (3)" in ran.out
    assert f"{BOT} (to {CONTROLLER})" in ran.out
    ran = cli(*arguments, folder / "unlabelled.csv", "--require", "lost_hosts<=1", "--json")
    assert (ran.status, len(ran.json["lost"]), ran.json["gained"]) == (0, 3, [])
    assert cli(*arguments, folder / "unlabelled.csv", "--require", "recall>0").status == 1


@pytest.mark.parametrize(
    ("require", "cause"), [("lost<5%", "is a count"), ("recall>95", "above 100%"), ("x>1", "lost")]
)
def test_a_bad_requirement_is_refused(folder, require, cause):
    with pytest.raises(InputError, match=cause):
        compare(folder, "whole", "whole", require=require)


def test_models_of_two_formats_are_refused(folder, model_file):
    with pytest.raises(InputError, match="no file serves both"):
        fortinids.compare(folder / "whole.fnids", model_file, log(2))


def test_inspect_describes_a_model_under_any_name(folder, cli, tmp_path):
    renamed = shutil.copy(folder / "whole.fnids", tmp_path / "model.bin")
    found, model = cli("inspect", renamed, "--json").json, fortinids.load(renamed)
    assert (found["model"], found["threshold"], found["options"]["trees"]) == (model.id, 0.5, 30)
    assert (found["features"], found["training"]["rows"]) == (["bytes", "packets", "seconds"], 900)
    assert fortinids.inspect(model).items() <= fortinids.inspect(renamed).items()
    assert "flood, bot" in cli("inspect", renamed).out
    assert "one model at a time" in cli("inspect", renamed, folder / "labelled.csv").err


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("fixtures/*/*.fnids")))
def test_inspect_names_the_format_of_each_stored_model(path, cli):
    assert f"in format {path.parent.name.removeprefix('format-')}" in cli("inspect", path).out

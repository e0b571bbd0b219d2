import polars as pl
import pytest
from support import plain_table

import fortinids

ZEEK = fortinids.simulate(1500, seed=3, dialect="zeek")
NORMAL = ZEEK.filter(label="BENIGN").drop("label")


def test_simulated_attacks_are_called_so_and_the_oddest_flow_is_found(tmp_path):
    odd = NORMAL.tail(1).with_columns(pl.col("^orig_.*bytes$") + 10**10, uid=pl.lit("<b>odd"))
    audit = fortinids.audit([NORMAL, odd], tmp_path, seeds=1, split="time")
    summary, page = audit.summary, audit.report.read_text()
    assert summary["attacks"] == "simulated"
    assert "of simulated attacks" in summary["verdict"]["advice"]
    assert summary["data"]["rows"] == len(NORMAL) + 1
    assert summary["recommended"]["fpr"] < 0.05
    first = summary["suspects"][0]
    assert (first["row"], first["identity"]["uid"]) == (len(NORMAL), "<b>odd")
    assert first["reasons"][0]["feature"] in {"orig_bytes", "orig_ip_bytes"}
    assert "&lt;b&gt;odd" in page
    (planted,) = (f for f in summary["verdict"]["findings"] if "planted" in f["threat"])
    assert planted["threat"].startswith("If the training data were poisoned: attacks planted as 5%")
    assert planted["defence_shipped"] is False
    assert "does not have this defence. It needs verified flows" in planted["remedy"]
    assert fortinids.score(audit.model, odd)["alert"].to_list() == [1]


def test_known_attacks_take_their_place(tmp_path):
    attacks = ZEEK.filter(label="UDP flood")
    audit = fortinids.audit(NORMAL, tmp_path, attacks=attacks, seeds=1)
    assert audit.summary["attacks"] == "given"
    assert {family["family"] for family in audit.results["families"][0]} == {"UDP flood"}


def test_without_any_attacks_recall_is_not_measured_and_fails_a_gate(tmp_path):
    audit = fortinids.audit(plain_table(600).drop("label"), tmp_path, seeds=1, require="recall>0")
    assert audit.summary["recommended"]["recall"] is None
    assert not audit.passed
    assert audit.summary["incidents"] is None
    assert "false_alarms_per_day" not in audit.summary["recommended"]
    assert "--attacks" in audit.summary["verdict"]["headline"]


def test_a_small_log_is_refused_with_the_minimum(tmp_path):
    with pytest.raises(fortinids.InputError, match="at least 320"):
        fortinids.audit(NORMAL.head(200), tmp_path / "out")

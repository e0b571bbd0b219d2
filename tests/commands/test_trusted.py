"""Verified flows, as people hand them in."""

import polars as pl
import pytest
from support import plain_table

import fortinids
from fortinids import InputError
from fortinids.internal.text import percent
from fortinids.training import Protocol, split
from fortinids.training.inputs import read_with_trusted
from fortinids.training.splitting import joined

LOG = fortinids.simulate(1500, seed=3, dialect="zeek")
UNLABELLED = LOG.drop("label")


def reviewed(benign):
    return LOG.head(300).with_columns(pl.col("label").replace("BENIGN", benign))


def test_labelled_flows_need_labelled_trusted_ones():
    with pytest.raises(InputError, match="no labels in a column 'label'"):
        fortinids.train(LOG, trusted=LOG.head(300).rename({"label": "verdict"}))


def test_labels_under_another_name_do_not_pass_for_benign():
    with pytest.raises(InputError, match="'verdict' seems to hold labels"):
        fortinids.train(UNLABELLED, trusted=LOG.head(300).rename({"label": "verdict"}))


@pytest.mark.parametrize("word", ["ok", "Fine", "false positive"])
def test_a_reviewers_own_word_for_benign_is_asked_about_and_can_be_named(word):
    with pytest.raises(InputError, match="--benign"):
        read_with_trusted(UNLABELLED, reviewed(word), "if any", 0, {})
    _, trusted = read_with_trusted(UNLABELLED, reviewed(word), "if any", 0, {"benign": word})
    assert trusted.is_attack.tolist() == (LOG["label"].head(300) != "BENIGN").to_list()


def test_the_labels_that_are_taken_for_attacks_are_shown(caplog):
    read_with_trusted(UNLABELLED, reviewed("printer"), "if any", 0, {})
    assert "taking 300 of 300 flows for attacks, labelled 'printer'" in caplog.text


@pytest.mark.parametrize("unlabelled", [False, True])
def test_copies_of_trusted_rows_are_never_tested_on(unlabelled):
    table = plain_table(900)
    own, trusted = read_with_trusted(table, table.head(300), "if any", 0, {})
    protocol = Protocol(trusted_rows="given", validation_share=0.1, unlabelled=unlabelled)
    parts = split(joined(own, trusted=trusted), protocol, 0)
    others = pl.concat(part.features for part in (parts.training, parts.validation, parts.test))
    assert parts.trusted.features.equals(trusted.features)
    assert others.height == 600
    assert others.join(trusted.features, others.columns, "semi").is_empty()


def test_an_unlabelled_audit_ships_a_model_that_the_review_defends(quick_audit, tmp_path):
    audit = fortinids.audit(UNLABELLED, tmp_path, trusted=reviewed("benign"), seeds=1)
    assert audit.summary["recommended"]["defence"].startswith("contrast + ")
    low, high = map(percent, audit.summary["recommended"]["contamination_range"])
    assert f"between {low} and {high} of your traffic" in audit.report.read_text()
    assert fortinids.evaluate(audit.model, LOG.tail(1000)).auroc > 0.8


def test_an_audit_repairs_the_labels_that_the_trusted_rows_deny(quick_audit, tmp_path):
    table = plain_table(900).with_columns(pl.col("bytes") + 9000 * (pl.int_range(900) % 6 == 0))
    hidden = pl.when(pl.col("bytes") > 9000).then(pl.lit("benign")).otherwise("label")
    poisoned = table.with_columns(label=hidden)
    audit = fortinids.audit(poisoned, tmp_path, trusted=table.head(150), seeds=1)
    assert fortinids.evaluate(audit.model, table).recall > 0.99
    assert "of those flows are attacks" in audit.summary["verdict"]["advice"]


def test_few_trusted_rows_leave_the_budget_alone_on_clean_traffic():
    normal = plain_table(3000).filter(label="benign").drop("label")
    model = fortinids.train(normal, trusted=plain_table(120, seed=1))
    assert model.training["false_alarms"] == 0.01
    assert model.training["dropped_rows"] < 0.1 * len(normal)


def test_roni_keeps_the_budget():
    flows, trusted, test = (fortinids.simulate(2500, seed=s, dialect="zeek") for s in range(3))
    model = fortinids.train(flows, trusted=trusted.head(400), defences="roni", false_alarms=0.01)
    assert fortinids.evaluate(model, test).fpr < 0.03


def test_label_and_benign_reach_the_trusted_rows_of_flows_taken_as_unlabelled():
    table = reviewed("ok").rename({"label": "verdict"})
    reading = {"label": "verdict", "benign": "ok"}
    _, trusted = read_with_trusted(table, table, "ignored", 0, reading)
    assert trusted.is_attack.sum() == (table["verdict"] != "ok").sum()
    with pytest.raises(InputError, match="no labels for --benign"):
        read_with_trusted(UNLABELLED, table, "if any", 0, {"benign": "ok"})


def test_trusted_rows_from_other_traffic_draw_a_warning(caplog):
    normal = plain_table(1500).filter(label="benign").drop("label")
    fortinids.train(normal, trusted=normal.head(300).with_columns(pl.col("bytes") + 10**6))
    assert "fair sample of this very traffic" in caplog.text

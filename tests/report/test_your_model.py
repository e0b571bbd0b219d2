"""The audit of a model that the user has fitted."""

import lightgbm
import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fortinids
from fortinids.studies.spec import Spec

COLUMNS = ["Total Fwd Packet", "Fwd Packet Length Max", "Flow Duration"]
REPEATED = 40


@pytest.fixture(scope="module")
def train():
    return fortinids.simulate(1200, seed=1).drop("Timestamp")


@pytest.fixture(scope="module")
def test(train):
    return pl.concat([fortinids.simulate(500, seed=2).drop("Timestamp"), train.head(REPEATED)])


def inputs(flows):
    return flows.select(pl.col(COLUMNS).cast(pl.Float64))


def is_attack(flows):
    return (flows["Label"] != "BENIGN").to_numpy()


@pytest.fixture(scope="module")
def tree(train):
    columns = make_column_transformer(("passthrough", COLUMNS))
    pipeline = make_pipeline(columns, DecisionTreeClassifier(max_depth=4, random_state=0))
    return pipeline.fit(inputs(train), is_attack(train))


def test_the_model_is_measured_as_it_is_beside_ours(quick_audit, train, test, tree, tmp_path):
    options = {
        "seeds": 1,
        "require": "robust_recall>=0.5",
        "budget": {"only": ["padding", "delay"]},
    }
    found = fortinids.audit(train, tmp_path, test=test, model=tree, **options)
    theirs, words = found.summary["your_model"], found.summary["verdict"]["your_model"]
    alerts = tree.predict(inputs(test))
    assert theirs["recall"] == pytest.approx(alerts[is_attack(test)].mean())
    assert theirs["fpr"] == pytest.approx(alerts[~is_attack(test)].mean())
    assert theirs["fpr"] - 0.01 <= theirs["ours"]["fpr"] <= theirs["fpr"]
    assert theirs["proved_recall"] <= theirs["robust_recall"] < 0.5
    assert theirs["ours"]["proved_recall"] > 0.5
    assert not found.passed, "the gate is on their model, although ours would pass"
    assert found.summary["test"]["in_training"] >= REPEATED
    page = found.report.read_text()
    for text in (words["gain"], words["overlap"], theirs["tricks"][0], "Not measured"):
        assert text.partition("'")[0] in page
    assert "You would gain" in words["gain"]


def test_poisoning_is_measured_on_copies_if_asked(
    quick_audit, monkeypatch, train, test, tree, tmp_path
):
    experiments = [
        {"defences": ["label-repair"], "evasions": ["noise"], "controls": False},
        {"title": "Poison", "poisons": ["flip-family"]},
    ]
    spec = Spec(protocol={"validation_share": 0.15}, experiment=experiments)
    monkeypatch.setattr("fortinids.studies.run.load_spec", lambda _: (spec, None))
    before = tree.predict_proba(inputs(test))
    # As a plain table, which has no moves to harden against, the audit is over in a moment.
    train, test = (flows.select(*COLUMNS, "Label") for flows in (train, test))
    found = fortinids.audit(train, tmp_path, test=test, model=tree, refit=True, seeds=1)
    (poisoning,) = found.summary["verdict"]["your_model"]["poisoning"]
    assert "labelled benign. Undefended, the DecisionTreeClassifier (refitted)" in poisoning
    assert np.array_equal(tree.predict_proba(inputs(test)), before)


def test_a_library_s_own_file_is_audited_and_gated(cli, quick_audit, train, test, tmp_path):
    x = inputs(train).to_numpy()
    booster = lightgbm.train(
        {"objective": "binary", "verbosity": -1},
        lightgbm.Dataset(x, is_attack(train), feature_name=COLUMNS),
        10,
    )
    booster.save_model(model := tmp_path / "model.txt")
    train.write_csv(flows := tmp_path / "train.csv")
    test.write_csv(tested := tmp_path / "test.csv")
    options = "audit", flows, "-o", tmp_path / "out", "--seeds", 1, "--model", model

    refused = cli(*options)
    assert (refused.status, "--test" in refused.err) == (2, True)
    assert not (tmp_path / "out").exists()

    ran = cli(
        *options, "--test", tested, "--require", "proved_recall>=0.9", "--budget", "only=padding"
    )
    assert ran.status == 1, ran.err
    assert ran.out.startswith("Your model, model.txt, catches")
    assert "NOT MET by your model: proved_recall>=0.9" in ran.out
    assert "The proof assumes" in ran.out


def test_test_flows_without_attacks_are_refused(train, test, tree, tmp_path):
    normal, later = (flows.filter(Label="BENIGN").drop("Label") for flows in (train, test))
    with pytest.raises(fortinids.InputError, match="no labelled attacks"):
        fortinids.audit(normal, tmp_path, test=later, model=tree)

"""A fitted model takes part in a study as it is, and is refitted only on request."""

import numpy as np
import polars as pl
import pytest
from inline_workers import run_trials_inline
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support import plain_table

import fortinids
from fortinids import InputError


def noisy_table(rows, seed):
    """The classes overlap, and the protocol is spelt in capitals, which we read in lower case."""
    noise = np.random.default_rng(seed).integers(0, 2500, rows)
    table = plain_table(rows, seed)
    return table.with_columns(pl.col("bytes") + noise, pl.col("proto").str.to_uppercase())


TRAINING, TEST = noisy_table(900, 0), noisy_table(600, 1)
COLUMNS = ["seconds", "bytes"]
OURS = {"name": "lightgbm", "trees": 5}
HIDING = {"name": "flip", "source": "attack", "share": 0.9}


@pytest.fixture
def run(tmp_path, monkeypatch):
    run_trials_inline(monkeypatch)

    def run(experiment, test=TEST, **options):
        spec = {"seeds": 1, "protocol": {"trusted_rows": 0}, "experiment": [experiment]}
        return fortinids.study(spec, TRAINING, tmp_path / "out", test=test, **options)

    return run


def inverted_tree():
    """It has learnt the labels the wrong way round, which any refit would cure."""
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    return tree.fit(TRAINING[COLUMNS], TRAINING["label"] == "benign")


def test_a_fitted_detector_is_measured_as_it_is_and_never_poisoned(run):
    tree = inverted_tree()
    study = run({"detectors": [tree, OURS], "poisons": [HIDING]})
    theirs = study.results.filter("fitted")
    own = (tree.predict(TEST[COLUMNS]) == (TEST["label"] == "flood").to_numpy()).mean()
    assert own < 0.2
    assert theirs.select("poison_title", "measured", "accuracy", "training_rows").rows() == [
        (None, True, own, 0),
        ("A random 90% of attacks labelled benign", False, None, 0),
    ]
    assert study.results["test_digest"].n_unique() == 1
    assert "Poisoning is not measured for DecisionTreeClassifier" in study.report.read_text()


def test_refits_are_trained_and_poisoned_when_asked_for(run):
    study = run({"detectors": [OURS], "poisons": [HIDING]}, model=inverted_tree(), refit=True)
    refitted = study.results.filter(detector_title="DecisionTreeClassifier (refitted)")
    clean, poisoned = refitted["recall"]
    assert refitted["accuracy"][0] > 0.75
    assert poisoned < clean / 2
    assert not refitted["fitted"].any()
    assert "is not measured" not in study.report.read_text()


def test_a_refit_learns_from_the_columns_of_the_model_alone(run):
    tree = DecisionTreeClassifier().fit(TRAINING[["seconds"]].to_numpy(), TRAINING["label"])
    model = {"model": tree, "columns": ["seconds"], "refit": True}
    refitted, _ = run({"detectors": [], "models": [model]}).results["auroc"]
    assert refitted == pytest.approx(0.5, abs=0.08)


def test_a_pipeline_gets_its_own_columns_and_spelling_on_the_sampled_rows(tmp_path, monkeypatch):
    run_trials_inline(monkeypatch)
    truth = pl.when(pl.col("proto") == "UDP").then(pl.lit("flood")).otherwise(pl.lit("benign"))
    training, test = (table.with_columns(label=truth) for table in (TRAINING, TEST))
    steps = make_column_transformer((OneHotEncoder(), ["proto"])), DecisionTreeClassifier()
    pipeline = make_pipeline(*steps).fit(training.drop("label"), training["label"])
    spec = {"protocol": {"max_test_rows": 200}, "experiment": [{"detectors": [pipeline]}]}
    options = {"test": test, "ignore": "proto", "seeds": 2, "workers": 1}
    results = fortinids.study(spec, training, tmp_path, **options).results
    assert results.select("test_rows", "accuracy").rows() == [(200, 1), (200, 1)]
    assert results["test_digest"].n_unique() == 2


@pytest.mark.parametrize("limit", [0, 1500, 3000, 9000])
def test_ours_is_set_to_no_more_false_alarms_than_theirs_and_hardly_fewer(limit, run):
    rule = fortinids.Fitted(lambda table: table["bytes"], output="score", threshold=limit)
    experiment = {"detectors": ["neighbours"], "equal_false_alarms": True}
    ours, theirs = run(experiment, model=rule).results["false_positives"]
    assert theirs == TEST.filter(pl.col("bytes") > limit, label="benign").height
    assert theirs - 1 <= ours <= theirs


def test_a_model_file_meets_the_evasions_that_attack_tries(
    cli, model_file, traffic_file, tmp_path, monkeypatch
):
    run_trials_inline(monkeypatch)
    (spec := tmp_path / "spec.toml").write_text(
        f"[[experiment]]\ndetectors = []\nmodels = ['{model_file}']\ncontrols = false\n"
        "evasions = [{ name = 'moves-search', queries = 20 }]"
    )
    fortinids.simulate(400, seed=7).write_csv(test := tmp_path / "test.csv")
    options = "--data", traffic_file, "--test", test, "--seeds", 1, "-o", tmp_path / "out"
    assert cli("study", spec, *options).status == 0
    plain, evaded = fortinids.Study.open(tmp_path / "out").results["recall"]
    assert evaded < plain == fortinids.evaluate(model_file, test).recall


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        ({"detectors": [inverted_tree()]}, {"test": None}, "probably seen .* --test"),
        ({}, {"model": lambda table: table["seconds"], "refit": True}, "Leave out refit"),
        ({}, {"refit": True}, "--model"),
        ({"equal_false_alarms": True}, {}, "needs a fitted model"),
        ({"models": [{"model": "m.onnx", "treshold": 1}]}, {}, "Did you mean 'threshold'"),
    ],
)
def test_refusals(experiment, options, message, run):
    with pytest.raises(InputError, match=message):
        run(experiment, **options)

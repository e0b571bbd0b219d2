"""Other networks, unseen families, confusion matrices and sweeps, on flows with known answers."""

import numpy as np
import polars as pl
import pytest
from inline_workers import run_trials_inline

import fortinids
from fortinids import InputError

TREES = {"name": "lightgbm", "trees": 30}


def network(seed, rows=600, flood_raises="bytes"):
    """A flood and a leak each raise the bytes, and a scan raises the ports."""
    rng, label = np.random.default_rng(seed), np.resize(["benign"] * 3 + [*FAMILIES], rows)
    table = {name: rng.integers(0, 4, rows) for name in ("bytes", "ports", "seconds")}
    table["noise"] = rng.random(rows)
    table[flood_raises] += 9 * (label == "flood")
    table["bytes"] += 5 * (label == "leak")
    table["ports"] += 5 * (label == "scan")
    return pl.DataFrame(table | {"label": label})


FAMILIES = "flood", "leak", "scan"
HERE, THERE = network(0), network(1, flood_raises="seconds")
SPEC = {
    "seeds": 2,
    "protocol": {"trusted_rows": 0},
    "experiment": [
        {"title": "Across", "detectors": [TREES], "test_on": "each"},
        {
            "title": "Unseen",
            "train_on": "here",
            "detectors": [TREES],
            "leave_out": ["FLOOD", "scan"],
            "family_confusion": True,
        },
        {
            "title": "Swept",
            "train_on": "here",
            "detectors": [TREES | {"leaves": 2, "trees": {"each": [1, 40]}}],
            "protocol": {"impute": {"each": ["mean", "median"]}},
        },
    ],
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_trials_inline(monkeypatch)
        monkeypatch.setattr("fortinids.report.sections.training_curves", lambda cases: ())
        return fortinids.study(SPEC, {"here": HERE, "there": THERE}, tmp_path_factory.mktemp("s"))


def table(study, name):
    (path,) = study.folder.glob(f"tables/*-{name}.csv")
    return pl.read_csv(path)


def test_each_network_is_tested_on_itself_and_on_all_of_the_other(study):
    across = study.results.filter(experiment="Across", seed=0)
    found = across.select("dataset", "test_dataset", "test_rows", pl.col("recall").round(2))
    assert found.rows() == [
        ("here", "here", 120, 1),
        ("here", "there", 600, 0.67),
        ("there", "there", 120, 1),
        ("there", "here", 600, 1),
    ]
    assert across["detector_title"].n_unique() == 1
    assert table(study, "by-dataset")["Attacks caught"].round(2).to_list() == [1, 0.67, 1, 1]
    assert "lowest recall is 66.7%, from here to there" in study.report.read_text()
    assert study.summary["datasets"]["here"]["tests"]["there"]["in_training"] == 0


def test_a_family_that_is_left_out_is_caught_only_if_it_resembles_another(study):
    found = table(study, "families-left-out-of-training")
    assert found.select("Family", "Caught if left out", "Caught if trained on").rows() == [
        ("flood", 1, 1),
        ("scan", 0, 1),
        ("Mean over the families", 0.5, 1),
    ]
    unseen = study.results.filter(experiment="Unseen", seed=0)
    assert unseen["training_rows"].to_list() == [480, 400, 400]
    assert unseen["test_digest"].n_unique() == 1
    assert "the worst is scan, at 0%" in study.summary["verdict"]["generalisation"][-1]


def test_the_confusion_matrix_counts_each_test_flow_under_its_predicted_family(study):
    found = table(study, "confusion-of-families").sort("True family")
    matrix = found.select("benign", *FAMILIES).to_numpy()
    assert (matrix == np.diag([60, 20, 20, 20])).all()
    assert table(study, "naming-the-family")["Macro F1"].to_list() == [1]
    without = study.results.filter(left_out_family="scan", seed=0)["confusion"][0].to_list()
    assert {"family": "scan", "predicted": "benign", "rows": 20} in without


def test_each_swept_option_has_a_figure_with_a_line_for_the_rest(study):
    figures = {path.stem.rpartition("sweep-of-")[2]: path for path in study.folder.glob("fig*/*")}
    assert "impute mean" in figures["trees-in-the-detector"].read_text()
    assert "trees 40" in figures["impute-in-the-protocol"].read_text()


def test_all_models_on_the_same_test_flows_are_compared_and_p_is_adjusted(study):
    tests = table(study, "significance-of-the-differences").filter(Measure="Recall")
    rates = [pl.col(f"{which} model").str.contains("trees 40") for which in ("First", "Second")]
    assert tests.height == 6
    assert tests.filter(rates[0] == rates[1])["Adjusted p"].to_list() == [1, 1]
    differing = tests.filter(rates[0] != rates[1])
    assert (differing["Second minus first"].abs() > 0.1).all()
    assert (differing["Adjusted p"] > differing["p"]).all()


@pytest.mark.parametrize(
    ("experiment", "data", "message"),
    [
        ({"test_on": "their"}, {"here": HERE, "there": THERE}, "Did you mean 'there'"),
        ({"test_on": "each"}, HERE, r"has none\. Name them"),
        ({"test_on": "b"}, {"a": HERE, "b": THERE.drop("ports")}, "'a' cannot be tested on 'b'"),
        ({"leave_out": "each"}, HERE.filter(pl.col("label") < "g"), "two or more attack families"),
        ({"leave_out": "flod"}, HERE, "Did you mean 'flood'"),
        ({}, {"a": {"files": "x.csv"}}, "no key 'files'"),
    ],
)
def test_refusals(experiment, data, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fortinids.study({"experiment": [experiment]}, data, tmp_path)


def test_the_command_line_names_datasets(cli, tmp_path, monkeypatch):
    run_trials_inline(monkeypatch)
    monkeypatch.chdir(tmp_path)
    for name, flows in {"a": HERE[:300], "b": HERE[300:], "c": THERE}.items():
        flows.write_csv(f"{name}.csv")
    (tmp_path / "s.toml").write_text("[[experiment]]\ntrain_on = 'x'\ntest_on = 'y'")
    named = (f"--dataset={given}" for given in ("x=a.csv", "x=b.csv", "y=c.csv"))
    found = cli("study", "s.toml", *named, "--seeds", 1, "-o", "out", "--json").json
    assert found["datasets"]["x"]["data"]["rows"] == 600
    assert found["verdict"]["headline"].startswith("Trained on x and tested on y, LightGBM")
    assert "NAME=FILES" in cli("study", "s.toml", "--dataset", "a.csv", "-o", "out").err

"""What stands between a user's tree model and a false proof."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from users_models import CASES, COMPLETE, TEST, TRAIN, Y, quick_catboost, quick_lightgbm

import fortinids
from fortinids.attacks.proofs.prover import Prover
from fortinids.detectors.trees.scorer import NoTrees, trees_of
from fortinids.flows import read_flows
from fortinids.model.fitted.trees import boosters
from fortinids.model.loading import as_model


class OwnTree(DecisionTreeClassifier):
    pass


def adopted(estimator, flows):
    model = as_model(estimator, flows)
    return model, model.encoder.transform(
        read_flows(flows, like=model.schema, labels="ignored").features
    )


@pytest.mark.parametrize(
    ("steps", "y", "reason"),
    [
        ([PCA(2), DecisionTreeClassifier()], Y, "PCA may mix columns"),
        ([pre.FunctionTransformer(np.sin), DecisionTreeClassifier()], Y, "sin may mix"),
        ([pre.MinMaxScaler(), pre.TargetEncoder(), DecisionTreeClassifier()], Y, "Encode it first"),
        ([quick_lightgbm()], TRAIN["Label"], "boosts 9 classes"),
        ([quick_lightgbm(linear_tree=True)], Y, "without linear_tree"),
        ([OwnTree()], Y, "Proofs are for"),
    ],
)
def test_what_is_not_understood_is_refused(steps, y, reason):
    model = as_model(make_pipeline(*steps).fit(TRAIN[COMPLETE], y), TEST)
    with pytest.raises(NoTrees, match=reason):
        trees_of(model.detector)


def test_combined_categories_are_refused_with_the_remedy():
    table = pd.DataFrame(
        np.random.default_rng(0).choice(list("abcdef"), (600, 2)), columns=["p", "q"]
    )
    model = quick_catboost(cat_features=["p", "q"], max_ctr_complexity=2, boosting_type="Plain")
    model.fit(table, (table["p"] < table["q"]).astype(int))
    with pytest.raises(NoTrees, match="max_ctr_complexity=1"):
        trees_of(adopted(model, table)[0].detector)


def test_a_conversion_that_is_off_by_one_float_is_caught(monkeypatch):
    monkeypatch.setattr(boosters, "below", lambda threshold: threshold)
    model = as_model(CASES["xgboost_booster_with_dropout"]().model, TEST)
    with pytest.raises(NoTrees, match="differently from the model itself"):
        trees_of(model.detector)


@pytest.mark.parametrize(("unknown", "is_safe"), [("ignore", True), ("error", False)])
def test_a_proof_covers_the_categories_that_these_flows_lack(unknown, is_safe):
    """The model knows "ok" for benign, and "rare" for an attack, though no test flow has either."""
    train = pd.DataFrame({"state": ["bad", "ok", "rare"] * 9})
    encoder = pre.OneHotEncoder(handle_unknown=unknown)
    pipeline = make_pipeline(encoder, DecisionTreeClassifier()).fit(train, train["state"] != "ok")
    model, x = adopted(pipeline, train[:1])
    prover = Prover(trees_of(model.detector))

    def is_proved(low, high):
        return prover.search(np.array([[low]], float), np.array([[high]], float), 0.5).is_safe[0]

    rare, new = map(model.encoder.vocabulary("state").code, ("rare", "new"))
    assert is_proved(x[0, 0], x[0, 0])
    assert is_proved(rare, rare)
    assert is_proved(new, new) == is_safe
    assert not is_proved(-np.inf, np.inf)


def test_a_value_outside_a_logarithm_is_never_proved():
    table = pd.DataFrame({"window": [0.0, 1, 2, 3]})
    steps = pre.FunctionTransformer(np.log1p), DecisionTreeClassifier()
    model, _ = adopted(make_pipeline(*steps).fit(table, [1, 1, 1, 0]), table)
    low, high = np.array([[0.0, 0], [-5, 0]]), np.array([[2.0, 0], [2, 0]])
    assert Prover(trees_of(model.detector)).search(low, high, 0.5).is_safe.tolist() == [True, False]


def test_a_disguise_gives_a_model_no_value_that_it_cannot_take():
    cleaning = {"forest_of_families": [0, *[np.nan] * 3], "regression_with_a_threshold": [0] * 4}
    for name, states in cleaning.items():
        detector = as_model(CASES[name]().model, TEST).detector
        np.testing.assert_array_equal(detector.tolerance.states_of("Flow IAT Mean"), states)


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_an_attack_on_zeek_flows_is_the_real_models_and_is_bounded_by_the_proof(
    unknown, tmp_path, caplog
):
    table = fortinids.simulate(200, dialect="zeek")
    numbers, texts = ["orig_pkts", "resp_pkts", "resp_bytes"], ["proto", "conn_state"]
    encoder = make_column_transformer(
        (pre.OneHotEncoder(handle_unknown=unknown), texts), ("passthrough", numbers)
    )
    pipeline = make_pipeline(encoder, DecisionTreeClassifier(max_depth=4, random_state=0))
    pipeline.fit(table.select(*texts, *numbers), table["label"] != "BENIGN")
    output = tmp_path / "evaded.parquet"
    found = fortinids.attack(pipeline, table, output, evasions="moves-search", queries=200)
    assert found.proved_recall <= found.robust_recall < found.recall
    evaded = pl.read_parquet(output)
    assert not pipeline.predict(evaded.select(*texts, *numbers)).any()
    assert bool(set(evaded["conn_state"]) - set(table["conn_state"])) == (unknown == "ignore")
    assert ("fails on the value" in caplog.text) == (unknown == "error")

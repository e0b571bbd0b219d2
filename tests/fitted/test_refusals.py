"""What cannot be known is refused, and the remedy that the refusal names is enough."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import as_zeek_log
from users_models import CASES, COMPLETE, GAPPED, TEST, TRAIN, Y

import fortinids
from fortinids import Fitted, InputError

X = TRAIN[COMPLETE]


def tree(x=X, y=Y):
    return DecisionTreeClassifier(random_state=0).fit(x, y)


def by_packets(frame):
    return frame["Flow Packets/s"].fillna(0)


def linear(outputs, *ending):
    return torch.nn.Sequential(torch.nn.Linear(len(COMPLETE), outputs), *ending)


LISTED = {"columns": COMPLETE}
SCORE = {"output": "score", "threshold": 0.5}
REMEDIES = {
    "regressor": (lambda: LinearRegression().fit(X, Y), {}, "output=", SCORE),
    "density": (lambda: GaussianMixture().fit(X), {}, "threshold=", {"threshold": -60}),
    "numbered families": (lambda: tree(y=Y * (Y.index % 3)), {}, "benign_", {"benign_class": 0}),
    "odd classes": (lambda: tree(y=Y + 1), {}, "one of '1', '2'", {"benign_class": 1}),
    "no such class": (tree, {"benign_class": "ok"}, "one of '0', '1'", {"benign_class": "0"}),
    "no names": (lambda: tree(X.to_numpy()), {}, "columns=", LISTED),
    "too few names": (lambda: tree(X.to_numpy()), {"columns": ["Protocol"]}, "List them", LISTED),
    "other names": (lambda: tree(X.add_prefix("my ")), {}, "no column 'my .*columns=", LISTED),
    "no probability": (lambda: by_packets, {}, "no probabilities.*threshold", SCORE),
    "a method": (lambda: tree().predict, LISTED, "output=", {"output": "label"}),
    "words": (
        lambda: lambda frame: np.where(by_packets(frame) > 9, "flood", "fine"),
        {},
        "'label'.*benign class",
        {"output": "label", "benign_class": "fine"},
    ),
    "threshold on a logit": (
        lambda: linear(1),
        LISTED | {"threshold": -2},
        "from 0",
        {"threshold": 0.1},
    ),
    "network's width": (lambda: linear(2), {}, "columns=", LISTED),
    "network's ending": (lambda: linear(1, torch.nn.Softplus()), LISTED, "output=", SCORE),
    "network's families": (lambda: linear(4), LISTED, "benign_class=", {"benign_class": 3}),
    "missing values": (
        lambda: make_pipeline(StandardScaler(), LogisticRegression()).fit(
            TRAIN[GAPPED].fillna(0), Y
        ),
        {},
        "missing or infinite values in 'Flow Bytes/s'.*preprocess",
        {"preprocess": lambda frame: frame.fillna(0)},
    ),
}


@pytest.mark.parametrize("name", REMEDIES)
def test_the_remedy_works(name):
    make, stated, message, remedy = REMEDIES[name]
    with pytest.raises(InputError, match=message):
        fortinids.evaluate(Fitted(make(), **stated), TEST)
    assert fortinids.evaluate(Fitted(make(), **stated | remedy), TEST).rows == len(TEST)


def test_a_bad_model_stays_bad_and_may_be_turned_round(caplog):
    inverted = tree(y=1 - Y)
    found = fortinids.evaluate(inverted, TEST)
    assert found.accuracy < 0.25
    assert "benign_class" in caplog.text
    turned = fortinids.evaluate(Fitted(inverted, benign_class=1), TEST)
    assert turned.accuracy == pytest.approx(1 - found.accuracy)


@pytest.mark.parametrize(
    "model", [tree(X.to_numpy()), lambda x: x[:, 0] < 9, lambda frame: frame.iloc[:, 0] < 1e5]
)
def test_a_model_that_goes_by_the_order_of_columns_is_never_fed_in_silence(model, caplog):
    fortinids.score(model, TEST[COMPLETE])
    assert "in the order of" in caplog.text


def test_a_model_that_learns_from_what_it_scores_is_named(caplog):
    fortinids.score(lambda frame: by_packets(frame).rank(pct=True), TEST)
    assert "among other flows" in caplog.text


def test_a_function_may_take_a_polars_frame():
    table = pl.DataFrame({"bytes": [1, 900], "proto": ["TCP", None]})
    rule = Fitted(lambda f: f.select(pl.col("proto").is_null()), columns=["bytes", "proto"])
    assert fortinids.score(rule, table)["alert"].to_list() == [0, 1]


def test_a_repeated_column_feeds_both_inputs(tmp_path):
    twice = {"Flow Duration.1": lambda frame: frame["Flow Duration"]}
    model = LogisticRegression(max_iter=500).fit(X.assign(**twice).iloc[:, [0, -1]] / 1e6, Y)
    TEST[["Flow Duration"] * 2].to_csv(tmp_path / "flows.csv", index=False)
    own = model.predict_proba(TEST.assign(**twice)[model.feature_names_in_])[:, 1]
    np.testing.assert_allclose(fortinids.score(model, tmp_path / "flows.csv")["score"], own)


def test_compare_sets_a_users_model_beside_ours():
    theirs, ours = CASES["lightgbm_with_categories"](), fortinids.train(TRAIN, defences="none")
    found = fortinids.compare(theirs.model, ours, TEST)
    assert found.old.alerts == (theirs.scores(TEST) > 0.5).sum()
    assert found.new.alerts == ours.predict(TEST).sum()
    with pytest.raises(InputError, match="Leave out threshold"):
        fortinids.score(Fitted(ours, threshold=0.1), TEST)


def test_scaled_flows_can_be_scored_but_not_attacked():
    scaled = TEST.assign(**{name: TEST[name] / 7.5 for name in COMPLETE})
    assert fortinids.evaluate(tree(), scaled).rows == len(TEST)
    with pytest.raises(InputError, match="seems to have been scaled"):
        fortinids.attack(tree(), scaled)


def test_a_column_is_not_taken_for_one_of_nearly_the_same_name():
    table = X.assign(**{"Protocol%": Y})
    with pytest.raises(InputError, match="a name of its own"):
        fortinids.score(tree(table[["Protocol%"]]), table)


def test_a_zeek_log_gives_a_model_the_dashes_that_it_has_learnt(tmp_path):
    table = fortinids.simulate(200, dialect="zeek")
    (tmp_path / "conn.log").write_text(as_zeek_log(table))
    for service in table["service"], table["service"].fill_null("-"):
        model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier())
        model.fit(pd.DataFrame({"service": service.to_list()}), table["service"].is_null())
        alerts = fortinids.score(model, tmp_path / "conn.log")["alert"]
        assert alerts.to_list() == table["service"].is_null().to_list()


def test_a_disguise_unsets_a_field_as_the_sensor_does(caplog):
    def knows_only_text(flows):
        return flows["service"].map(str.isalpha).astype(float)

    flows = fortinids.simulate(60, dialect="zeek").with_columns(pl.col("service").fill_null("-"))
    flows = flows.with_columns(label=pl.lit("attack")).drop("detailed-label", strict=False)
    given = Fitted(knows_only_text, columns=["service"])
    found = fortinids.attack(given, flows, evasions="moves-search", queries=20)
    assert found.robust_recall < found.recall
    assert "fails on the value" not in caplog.text


def test_a_model_of_families_says_where_its_own_predict_would_differ(caplog):
    families = np.resize(["benign", "benign", "scan", "flood", "bot"], len(X))
    model = DecisionTreeClassifier(min_samples_leaf=len(X)).fit(X, families)
    assert all(fortinids.score(model, TEST)["alert"])
    assert "its likeliest single class says otherwise" in caplog.text
    own = Fitted(model.predict, output="label", columns=COMPLETE, benign_class="benign")
    assert not any(fortinids.score(own, TEST)["alert"])

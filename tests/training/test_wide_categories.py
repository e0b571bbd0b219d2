"""Categories that are too wide for one-hot columns are ranked, and serve every verb."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fortinids
from fortinids.attacks.moves import Attacker, moves_for
from fortinids.features.encoder import MAX_ONE_HOT_COLUMNS, Encoder
from fortinids.flows import read_flows


def wide_table(rows, seed=0):
    """The attacks are told by one of 150 values, and by nothing else."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(150, size=(6, rows))
    codes[2, rng.random(rows) < 0.2] = 7
    columns = {f"app {at}": [f"v{code}" for code in each] for at, each in enumerate(codes)}
    columns |= {"proto": rng.choice(["tcp", "udp"], rows), "bytes": rng.integers(900, size=rows)}
    return pl.DataFrame(columns | {"label": np.where(codes[2] == 7, "attack", "benign")})


@pytest.fixture(autouse=True)
def as_if_the_rows_were_many(monkeypatch):
    monkeypatch.setattr("fortinids.features.encoder.MAX_ONE_HOT_CELLS", 0)


@pytest.fixture
def model():
    return fortinids.train(wide_table(3000), defences="none", options={"trees": 20})


@pytest.mark.parametrize(
    ("widths", "ranked"),
    [([100, 100, 100], ""), ([100, 100, 100, 2], "abc"), ([100, 100, 60, 60], "ab"), ([2] * 4, "")],
)
def test_only_the_widest_are_ranked_and_only_past_the_limit(widths, ranked):
    columns = {n: [f"v{i % w}" for i in range(200)] for n, w in zip("abcd", widths, strict=False)}
    encoder = Encoder.fit(pl.DataFrame(columns))
    assert encoder.ranked == tuple(ranked)
    assert len(encoder.sources) == len(encoder.names) <= MAX_ONE_HOT_COLUMNS


def test_few_rows_keep_a_column_for_each_value(monkeypatch):
    monkeypatch.undo()
    features = wide_table(2000).drop("label")
    assert Encoder.fit(features).ranked == ()
    assert len(Encoder.fit(features, rows=200_000).ranked) == 6


@pytest.mark.parametrize("detector", ["mlp", "random-forest"])
def test_ranks_serve_detectors_that_do_not_boost(detector):
    trained = fortinids.train(wide_table(3000), detector=detector, defences="none")
    assert fortinids.evaluate(trained, wide_table(500, seed=1)).accuracy > 0.9


@pytest.mark.parametrize(("others", "unseen"), [(False, 0), (True, -2)])
@pytest.mark.parametrize("copies", [1, 100])
def test_the_ranks_of_known_unseen_and_missing_values(others, unseen, copies):
    encoder = Encoder(numbers={}, categories={"a": ("x", "w")}, others=others, ranked=("a",))
    flows = pl.DataFrame({"a": ["w", "x", "new", None] * copies})
    assert encoder.transform(flows)[:, 0].tolist() == [2, 1, unseen, 0] * copies
    changed = np.array([[1], [1], [2], [0]] * copies, np.float32)
    assert encoder.decode(changed, flows)["a"].to_list() == ["x", "x", "w", None] * copies


def test_a_model_learns_and_explains_one_value_among_many(model, tmp_path):
    model.save(tmp_path / "m.fnids")
    flows = wide_table(500, seed=1)
    scores = fortinids.score(tmp_path / "m.fnids", flows, explain=True)
    assert len(model.encoder.sources) == 6 + 2 + 1
    assert (scores["alert"] == (flows["label"] == "attack")).mean() > 0.98
    reason = scores.filter(flows["app 2"] == "v7")["reasons"][0][0]
    assert (reason["feature"], reason["value"]) == ("app 2", "v7")
    assert "v7" not in reason["usual"].split(", ")


@pytest.mark.parametrize("unlabelled", [False, True])
def test_one_flow_and_the_export_score_as_a_table_does(unlabelled, tmp_path):
    pytest.importorskip("onnxruntime")
    trained = fortinids.train(wide_table(1000), defences="none", unlabelled=unlabelled)
    flows = wide_table(120, seed=1).with_columns(pl.col("app 2").replace({"v7": "new"}))
    flows = pl.concat([flows, wide_table(20, seed=2)])
    scores = trained.decision_function(flows)
    alone = [trained.decision_function(flow)[0] for flow in flows.to_dicts()]
    np.testing.assert_allclose(alone, scores, rtol=1e-5)
    fortinids.export(trained, tmp_path / "m.onnx")
    exported = fortinids.load(tmp_path / "m.onnx").decision_function(flows)
    np.testing.assert_allclose(exported, scores, atol=1e-4)


def test_a_value_never_seen_is_an_anomaly():
    normal = wide_table(2000).drop("label")
    detector = fortinids.train(normal, defences="none")
    new = normal[:50].with_columns(pl.lit("new").alias("app 0"))
    assert detector.predict(new).mean() > 0.9


def test_moves_change_a_ranked_category_as_they_change_a_one_hot_one(monkeypatch):
    flows = read_flows(fortinids.simulate(600, dialect="zeek"))
    one_hot = Encoder.fit(flows.features)
    monkeypatch.setattr("fortinids.features.encoder.MAX_ONE_HOT_COLUMNS", 2)
    ranked = Encoder.fit(flows.features)
    assert "conn_state" in ranked.ranked
    sent = []
    for encoder in one_hot, ranked:
        moves, x = moves_for(flows.schema, encoder, Attacker()), encoder.transform(flows.features)
        moved = moves.apply(x, moves.draw(len(x), np.random.default_rng(0)))
        sent.append(encoder.decode(moved, flows.features))
        _, low, high = moves.bounds(x).hull()
        at = encoder.sources.index("conn_state")
        assert ((low <= moved) & (moved <= high))[:, at].all()
    assert sent[0].equals(sent[1])
    assert (sent[0]["conn_state"] != flows.features["conn_state"]).any()


def test_a_users_pipeline_still_gets_the_text():
    steps = OneHotEncoder(categories=[["v7"]], handle_unknown="ignore"), ["app 2"]
    pipeline = make_pipeline(make_column_transformer(steps), LogisticRegression())
    trained = fortinids.train(wide_table(1000), detector=pipeline, defences="none")
    assert fortinids.evaluate(trained, wide_table(200, seed=1)).accuracy == 1


def test_an_unseen_value_does_not_pass_for_the_attacks_commonest(model):
    flows = wide_table(200, seed=1)
    for value in "new", None:
        assert not model.predict(flows.with_columns(pl.lit(value, pl.String).alias("app 2"))).any()

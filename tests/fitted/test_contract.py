"""What holds for every kind of model that a user may bring."""

import functools

import cloudpickle
import numpy as np
import pytest
from users_models import CASES, NETWORKS, TRAIN, TREES

import fortinids
from fortinids.attacks.proofs.prover import Prover
from fortinids.detectors.trees.scorer import NoTrees, trees_of
from fortinids.flows import read_flows
from fortinids.model.loading import as_model, is_fitted

every_model = pytest.mark.parametrize("name", CASES)


@functools.cache
def adopted(name):
    """The model, and its encoded test flows."""
    case = CASES[name]()
    model = as_model(case.model, case.flows)
    return model, model.encoder.transform(read_flows(case.flows, like=model.schema).features)


def own_scores(name):
    return np.asarray(CASES[name]().scores(CASES[name]().flows), np.float64)


@every_model
def test_our_scores_and_alerts_are_its_own(name, caplog):
    case, own = CASES[name](), own_scores(name)
    table = fortinids.score(case.model, case.flows)
    np.testing.assert_allclose(table["score"], own, rtol=1e-6, atol=2e-7)
    assert np.array_equal(table["alert"], case.alerts(case.flows) if case.alerts else own > 0.5)
    assert 0 < table["alert"].mean() < 1
    assert is_fitted(case.model)
    expected = "likeliest single class" if name.endswith("of_families") else None
    assert all(expected and expected in message for message in caplog.messages)


@every_model
def test_a_file_with_its_columns_reversed_scores_the_same(name, tmp_path):
    case = CASES[name]()
    case.flows.iloc[:, ::-1].to_csv(tmp_path / "flows.csv", index=False)
    # No file says that its numbers were float32.
    flows = case.flows.iloc[:, ::-1] if "float32" in name else tmp_path / "flows.csv"
    scores = fortinids.score(case.model, flows)["score"]
    np.testing.assert_allclose(scores, own_scores(name), rtol=1e-6, atol=2e-7)


@every_model
def test_attacks_and_workers_see_the_same_model(name):
    model, x = adopted(name)
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    assert np.isfinite(x).all()
    np.testing.assert_allclose(copy.detector.suspicion(x), own_scores(name), rtol=1e-6, atol=2e-7)
    assert model.detector.suspicion(x[:0]).shape == (0,)
    assert type(model.detector).differentiable == (name in NETWORKS)


@pytest.mark.parametrize("name", TREES)
def test_its_trees_score_as_it_does_on_the_rows_that_set_their_thresholds(name):
    model, x = adopted(name)
    flows = TRAIN.astype(CASES[name]().flows.dtypes)
    flows = flows.dropna(subset="Service") if "catboost" in name else flows
    x = np.vstack([x, model.encoder.transform(read_flows(flows, like=model.schema).features)])
    own = np.hstack([own_scores(name), CASES[name]().scores(flows)])
    scorer = trees_of(model.detector)
    np.testing.assert_allclose(scorer.link(scorer.ensemble.total(x)), own, atol=1e-6)


@pytest.mark.parametrize("name", TREES)
def test_no_point_of_a_proved_box_gets_past_the_model_itself(name):
    model, x = adopted(name)
    rng, x = np.random.default_rng(0), x[model.detector.suspicion(x) > model.threshold]
    reach = (np.abs(x) + 1) * rng.choice([0, 0, 0.1, 3], x.shape) * model.encoder.is_perturbable
    low, high = np.maximum(x - reach, np.minimum(x, 0)), x + reach
    found = Prover(trees_of(model.detector)).search(low, high, model.threshold)
    assert found.is_safe.any()
    assert found.is_unsafe.any()
    shares = rng.choice([0, 1, *rng.random(2)], (40, found.is_safe.sum(), x.shape[1]))
    points = (low[found.is_safe] + shares * (high - low)[found.is_safe]).reshape(-1, x.shape[1])
    assert (model.detector.suspicion(points) > model.threshold).all()


@pytest.mark.parametrize("name", [name for name in CASES if name not in TREES])
def test_what_cannot_be_proved_says_so(name):
    with pytest.raises(NoTrees, match="cannot be proved"):
        trees_of(adopted(name)[0].detector)


@pytest.mark.parametrize("name", NETWORKS)
def test_its_gradient_is_that_of_the_log_odds(name):
    model, x = adopted(name)
    x, detector = x[np.abs(own_scores(name) - 0.5) < 0.45], model.detector
    step = 1e-3 * x * np.random.default_rng(0).normal(size=x.shape) * model.encoder.is_perturbable
    after, before = (np.log(s / (1 - s)) for s in map(detector.suspicion, (x + step, x - step)))
    expected = 2 * (detector.gradient(x) * step).sum(axis=1)
    assert np.quantile(np.abs(after - before - expected), 0.9) < 0.05 * np.abs(expected).mean()

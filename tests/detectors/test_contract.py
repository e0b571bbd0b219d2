"""What holds for every detector in the registry."""

import functools
import pickle
import random

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from support import quick

from fortinids import InputError
from fortinids.detectors import DETECTORS
from fortinids.detectors.trees.ensemble import TreeDetector

pytestmark = pytest.mark.parametrize("name", DETECTORS)


def two_kinds(rows=3000, seed=0):
    """Benign columns rise and fall together: in pure noise, a network has nothing to learn."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 3 == 0
    centres = np.where(y[:, None], [4, -4] * 3, rng.normal(size=(rows, 1)))
    x = (10 + centres + rng.normal(0, 0.1, (rows, 6))) * np.logspace(-1, 6, 6)
    return x.astype(np.float32), y


X, Y = two_kinds()
NEW_X, NEW_Y = two_kinds(seed=1)


def build(name, **options):
    return DETECTORS.find(name)(**quick(name) | options)


def fit(detector, x=X, y=Y):
    labelled = (detector[-1] if isinstance(detector, Pipeline) else detector).needs_labels
    return detector.fit(x, y) if labelled else detector.fit(x[~y])


@functools.cache
def fitted(name):
    return fit(build(name))


def alerts(detector, x):
    return detector.predict(x) == 1


def assert_it_detects(detector):
    assert alerts(detector, NEW_X[NEW_Y]).mean() > 0.9
    assert alerts(detector, NEW_X[~NEW_Y]).mean() < 0.05


def test_it_flags_the_highest_scores(name):
    flagged, scores = alerts(fitted(name), NEW_X), fitted(name).suspicion(NEW_X)
    assert scores[flagged].min() > scores[~flagged].max()


def test_attacks_score_higher(name):
    assert roc_auc_score(NEW_Y, fitted(name).suspicion(NEW_X)) > 0.95


def test_a_score_does_not_depend_on_its_batch(name):
    score = fitted(name).suspicion
    scores, order = score(NEW_X), np.random.default_rng(0).permutation(len(NEW_X))
    np.testing.assert_allclose(score(NEW_X[:1]), scores[:1], rtol=1e-5)
    np.testing.assert_allclose(score(NEW_X[NEW_Y]), scores[NEW_Y], rtol=1e-5)
    np.testing.assert_allclose(score(NEW_X[order]), scores[order], rtol=1e-5)
    np.testing.assert_allclose(score(np.tile(NEW_X, (6, 1))), np.tile(scores, 6), rtol=1e-5)
    assert score(NEW_X[:0]).shape == (0,)


def test_one_seed_gives_one_result_and_leaves_global_state_alone(name):
    np.random.seed(5)  # noqa: NPY002
    states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    assert np.array_equal(fit(build(name)).suspicion(NEW_X), fitted(name).suspicion(NEW_X))
    assert states == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_awkward_rows_train(name):
    x, y = two_kinds(rows=2 * 256 + 1)
    y &= build(name).needs_labels
    x[:, 1], x[:, 2], x[::7] = 3, x[:, 3], 0
    x[5, 0], x[8, 4] = -1, 3e38
    scores = build(name).learn(x, y).suspicion(np.vstack([x, np.full((1, 6), -3e38)]))
    assert scores.shape == (len(x) + 1,)
    assert np.isfinite(scores).all()


def test_its_arrays_restore_it(name):
    twin = build(name).restore(fitted(name).arrays(), X.shape[1])
    assert np.array_equal(twin.suspicion(NEW_X), fitted(name).suspicion(NEW_X))


def test_pickle_copies_it(name):
    twin = pickle.loads(pickle.dumps(fitted(name)))
    assert np.array_equal(twin.suspicion(NEW_X), fitted(name).suspicion(NEW_X))


def test_it_works_in_a_scikit_learn_pipeline(name):
    pipeline = fit(clone(make_pipeline(StandardScaler(), build(name))))
    scaled = pipeline[0].transform
    alone = fit(build(name), scaled(X))
    assert np.array_equal(pipeline[-1].suspicion(scaled(NEW_X)), alone.suspicion(scaled(NEW_X)))
    assert np.array_equal(pipeline.predict(NEW_X), alone.predict(scaled(NEW_X)))


def test_it_catches_the_attacks_and_flags_few_benign_rows(name):
    assert_it_detects(fitted(name))


@pytest.mark.parametrize("value", [1e10, -1e10, 3e38, -3e38])
def test_a_huge_value_in_any_column_hides_no_attack(name, value):
    """Trees that classify take it for the nearest value seen, so it must be no worse than that."""
    detector = fitted(name)
    splits_on_labels = isinstance(detector, TreeDetector) and detector.needs_labels
    for column in range(X.shape[1]):
        huge, nearest = NEW_X[NEW_Y], NEW_X[NEW_Y]
        huge[:, column] = value
        nearest[:, column] = np.clip(value, X[:, column].min(), X[:, column].max())
        expected = alerts(detector, nearest).mean() if splits_on_labels else 1
        assert alerts(detector, huge).mean() >= expected - 0.1, column


@pytest.mark.parametrize("value", [3e38, -3e38])
def test_huge_values_in_one_training_row_do_not_blind_it(name, value):
    x = X.copy()
    x[1] = value
    assert_it_detects(fit(build(name), x))


def test_misuse_is_explained(name):
    with pytest.raises(InputError, match="not fitted"):
        build(name).suspicion(X)
    with pytest.raises(InputError, match="expecting 6 features"):
        fitted(name).suspicion(X[:, :5])
    with pytest.raises(InputError, match="finite"):
        fit(build(name), X * np.nan)
    with pytest.raises(InputError, match="no option 'colour'"):
        build(name).set_params(colour=1)
    with pytest.raises(InputError, match="random_state"):
        fit(build(name, random_state=-1))

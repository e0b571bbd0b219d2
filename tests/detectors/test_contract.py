"""What holds for every detector in the registry."""

import functools
import random

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs, quick

from fortinids import InputError
from fortinids.detectors import DETECTORS

pytestmark = pytest.mark.parametrize("name", DETECTORS)

X, Y = blobs()
NEW_X, NEW_Y = blobs(seed=1)


def build(name, **options):
    return DETECTORS.find(name)(**quick(name) | options)


def fit(detector, x=X, y=Y):
    labelled = (detector[-1] if isinstance(detector, Pipeline) else detector).needs_labels
    return detector.fit(x, y) if labelled else detector.fit(x[~y])


@functools.cache
def fitted(name):
    return fit(build(name))


def test_attacks_score_higher(name):
    assert roc_auc_score(NEW_Y, fitted(name).suspicion(NEW_X)) > 0.95


def test_a_score_does_not_depend_on_its_batch(name):
    score = fitted(name).suspicion
    scores, order = score(NEW_X), np.random.default_rng(0).permutation(len(NEW_X))
    np.testing.assert_allclose(score(NEW_X[:1]), scores[:1], rtol=1e-5)
    np.testing.assert_allclose(score(NEW_X[NEW_Y]), scores[NEW_Y], rtol=1e-5)
    np.testing.assert_allclose(score(NEW_X[order]), scores[order], rtol=1e-5)
    np.testing.assert_allclose(score(np.tile(NEW_X, (30, 1))), np.tile(scores, 30), rtol=1e-5)
    assert score(NEW_X[:0]).shape == (0,)


def test_one_seed_gives_one_result_and_leaves_global_state_alone(name):
    np.random.seed(5)  # noqa: NPY002
    states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    assert np.array_equal(fit(build(name)).suspicion(NEW_X), fitted(name).suspicion(NEW_X))
    assert states == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_awkward_rows_train(name):
    x, y = blobs(rows=2 * 256 + 1)
    y &= build(name).needs_labels
    x[:, 1], x[:, 2], x[::7] = 3, x[:, 3], 0
    x[5, 0], x[8, 4] = -1, 3e38
    scores = build(name).learn(x, y).suspicion(np.vstack([x, np.full((1, 6), -3e38)]))
    assert scores.shape == (len(x) + 1,)
    assert np.isfinite(scores).all()


def test_its_arrays_restore_it(name):
    twin = build(name).restore(fitted(name).arrays(), X.shape[1])
    assert np.array_equal(twin.suspicion(NEW_X), fitted(name).suspicion(NEW_X))


def test_it_works_in_a_scikit_learn_pipeline(name):
    pipeline = fit(clone(make_pipeline(StandardScaler(), build(name))))
    flagged = pipeline.predict(NEW_X)
    assert flagged[~NEW_Y].mean() < 0.05 < 0.2 < flagged[NEW_Y].mean()


def test_misuse_is_explained(name):
    with pytest.raises(InputError, match="not fitted"):
        build(name).suspicion(X)
    with pytest.raises(InputError, match="fitted on 6"):
        fitted(name).suspicion(X[:, :5])
    with pytest.raises(InputError, match="finite"):
        fit(build(name), X * np.nan)
    with pytest.raises(InputError, match="no option 'colour'"):
        build(name).set_params(colour=1)
    with pytest.raises(InputError, match="random_state"):
        fit(build(name, random_state=-1))

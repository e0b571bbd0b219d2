"""`train` as scikit-learn's users call it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import fortinids
from fortinids import InputError

Y = np.arange(400) % 2
X = np.random.default_rng(0).normal(size=(400, 3)) + 2.5 * Y[:, None]
QUICK = {"detector": GaussianNB(), "defences": "none"}


@pytest.mark.parametrize(
    "y", [Y, Y.tolist(), Y == 1, Y[:, None] * 1.0, pd.Series(np.where(Y, "DoS", "Normal"))]
)
def test_an_array_and_its_labels(y):
    assert (fortinids.train(X, y, **QUICK).predict(X) == Y).mean() > 0.95


def test_a_frame_keeps_its_names_and_takes_labels_in_order():
    frame = pd.DataFrame(X, columns=["a", "b", "c"], index=np.arange(400)[::-1])
    model = fortinids.train(frame, y=pd.Series(Y), **QUICK)
    assert (model.predict(frame[["c", "a", "b"]]) == Y).mean() > 0.95


def test_an_array_alone_is_normal_traffic():
    assert fortinids.train(X[Y == 0]).predict(X[Y == 1] + 3).mean() > 0.95


@pytest.mark.parametrize(
    ("flows", "y", "message"),
    [
        (X, Y[1:], "one label for each"),
        (X[:, 0], Y, "a row for each flow"),
        (X, 2 * Y - 1, "--benign"),
        ("flows.csv", Y, "y goes with an array"),
        (pd.DataFrame({"a": X[:, 0], "Label": Y}), Y, "have labels in the column 'Label'"),
    ],
)
def test_labels_that_do_not_fit_are_refused(flows, y, message):
    with pytest.raises(InputError, match=message):
        fortinids.train(flows, y, **QUICK)


def test_a_fitted_estimator_is_refitted_only_on_request():
    backwards = GaussianNB().fit(X, 1 - Y)
    with pytest.raises(InputError, match="add refit=True"):
        fortinids.train(X, Y, detector=backwards)
    model = fortinids.train(X, Y, detector=backwards, refit=True, defences="none")
    assert (model.predict(X) == Y).mean() > 0.95 > (backwards.predict(X) == Y).mean()
    with pytest.raises(InputError, match="name a detector"):
        fortinids.train(X, Y, detector=model, refit=True)


def test_evaluate_takes_the_same_two_for_our_model_and_a_users():
    for model in fortinids.train(X, Y, **QUICK), GaussianNB().fit(X, Y):
        assert fortinids.evaluate(model, X, Y).accuracy == (model.predict(X) == Y).mean()


def test_an_array_with_a_further_column_is_not_read_by_position():
    model, wider = fortinids.train(X, Y, **QUICK), np.column_stack([np.arange(400), X])
    for use in model.predict, lambda flows: fortinids.score(model, flows):
        with pytest.raises(InputError, match="has 4 columns, and the model was trained on one"):
            use(wider)

"""Detectors are estimators as scikit-learn means them, and frames are read by name."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import blobs, plain_table

import fortinids
from fortinids import InputError
from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR, DEFAULT_CLASSIFIER, DETECTORS

X, Y = blobs()
FRAME = pd.DataFrame(X, columns=list("abcdef"))
DEFAULTS = DEFAULT_CLASSIFIER, DEFAULT_ANOMALY_DETECTOR


def small(name):
    kind = DETECTORS.find(name)
    return kind(**dict.fromkeys({"trees", "epochs"} & set(kind().get_params()), 10))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", DETECTORS)
def test_it_passes_scikit_learns_checks(name):
    if DETECTORS.find(name).differentiable and not os.environ.get("FORTINIDS_SLOW"):
        pytest.skip("a network compiles for each width that is tried; set FORTINIDS_SLOW to wait")
    check_estimator(small(name))


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_frame_is_read_by_name(name):
    detector = small(name).fit(FRAME, Y)
    scores, backwards = detector.suspicion(X), FRAME.iloc[:, ::-1].assign(more=1)
    assert np.array_equal(detector.suspicion(backwards), scores)
    assert np.array_equal(detector.suspicion(pl.DataFrame(dict(backwards.items()))), scores)
    with pytest.raises(InputError, match="lacks 'a'"):
        detector.predict(FRAME.rename(columns={"a": "z"}))


def test_a_frame_cannot_be_checked_against_an_array_and_it_says_so(caplog):
    small(DEFAULT_CLASSIFIER).fit(FRAME, Y).fit(X, Y).predict(FRAME)
    assert "by their order" in caplog.text


@pytest.mark.parametrize("names", [("benign", "attack"), ("Normal", "scan"), (-1, 1)])
def test_suspicion_is_of_the_attacks_whatever_the_classes_are_called(names):
    labels = np.take(names, Y)
    detector = small(DEFAULT_CLASSIFIER).fit(X, labels)
    assert np.array_equal(detector.suspicion(X) > 0.5, Y)
    assert np.array_equal(detector.predict(X), labels)
    assert np.array_equal(detector.classes_[detector.predict_proba(X).argmax(axis=1)], labels)


def test_too_few_rows_for_the_false_alarm_rate_are_named(caplog):
    detector = small(DEFAULT_ANOMALY_DETECTOR).fit(X[~Y][:38])
    assert "38 rows are too few for 1% of false alarms. Expect 5.0%" in caplog.text
    assert detector.predict(X[Y]).all()


def test_a_pipeline_that_picks_columns_by_name_can_be_trained():
    table = plain_table(600).with_columns(
        proto=pl.when(pl.col("label") == "flood").then(pl.lit("gre")).otherwise("proto")
    )
    columns = make_column_transformer((OneHotEncoder(), ["proto"]), (StandardScaler(), ["Seconds"]))
    pipeline = make_pipeline(columns, LogisticRegression())
    model = fortinids.train(table, detector=pipeline, defences="none")
    assert fortinids.evaluate(model, table.with_columns(bytes=0)).accuracy == 1

"""A user's own estimator, in the library and in studies, and their ONNX file."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from support import plain_table

import fortinids
from fortinids import InputError

TABLE = plain_table(900)
NUMBERS = TABLE.select("bytes", "seconds").cast(pl.Float32).to_numpy()
IS_ATTACK = (TABLE["label"] != "benign").to_numpy()


@pytest.mark.parametrize(
    "estimator",
    [RandomForestClassifier(5), make_pipeline(StandardScaler(), LinearSVC()), IsolationForest()],
)
def test_an_estimator_trains_is_seeded_and_is_left_as_it_was(estimator):
    first, second = (fortinids.train(TABLE, detector=estimator, defences="none") for _ in range(2))
    assert fortinids.evaluate(first, TABLE).auroc > 0.9
    assert fortinids.score(first, TABLE).equals(fortinids.score(second, TABLE))
    assert not hasattr(estimator, "n_features_in_")


def test_it_cannot_be_saved_and_says_so_first(tmp_path):
    with pytest.raises(InputError, match="holds no code"):
        fortinids.train(TABLE, tmp_path / "m", detector=LinearSVC())
    assert not (tmp_path / "m").exists()


def test_a_study_takes_objects_and_import_paths(tmp_path):
    class Threshold:
        def fit(self, x, y):
            self.limit = x[y == 0, 0].max()

        def predict(self, x):
            return x[:, 0] > self.limit

    detectors = [Threshold(), {"name": "sklearn.tree:DecisionTreeClassifier", "max_depth": 2}]
    spec = {"experiment": [{"detectors": detectors, "evasions": ["search"], "controls": False}]}
    results = fortinids.study(spec, TABLE, tmp_path, seeds=1, workers=1).results.filter(
        evasion="none"
    )
    assert results["detector_title"].to_list() == ["Threshold", "DecisionTreeClassifier"]
    assert results["accuracy"].min() > 0.98


def exported(estimator, path, **options):
    skl2onnx = pytest.importorskip("skl2onnx")
    opsets = {"": 17, "ai.onnx.ml": 3}
    model = skl2onnx.to_onnx(estimator, NUMBERS[:1], target_opset=opsets, options=options or None)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("options", [{}, {"zipmap": False}])
def test_an_onnx_classifier_scores_as_its_original(options, tmp_path):
    estimator = LogisticRegression().fit(NUMBERS, IS_ATTACK.astype(int))
    path = exported(estimator, tmp_path / "m.onnx", **options)
    scores = fortinids.score(path, TABLE.drop("proto"))["score"]
    np.testing.assert_allclose(scores, estimator.predict_proba(NUMBERS)[:, 1], atol=1e-4)


@pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_`")  # skl2onnx reads them from an SVC.
@pytest.mark.parametrize("names", [(0, 1), (-1, 1), ("benign", "attack"), ("Normal", "scan")])
@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (SVC(), {}),
        (LinearSVC(), {}),
        (LogisticRegression(), {"raw_scores": True}),
        (RandomForestClassifier(5), {}),
        (RandomForestClassifier(5), {"zipmap": False, "output_class_labels": True}),
        (RandomForestClassifier(5), {"zipmap": "columns"}),
    ],
)
def test_an_onnx_classifier_alerts_as_its_original(estimator, options, names, tmp_path):
    estimator.fit(NUMBERS, np.take(names, IS_ATTACK))
    scores = fortinids.score(
        exported(estimator, tmp_path / "m.onnx", **options), TABLE.drop("proto")
    )
    assert np.array_equal(scores["alert"], estimator.predict(NUMBERS) == names[1])


def test_an_onnx_regressor_is_not_taken_for_logits(tmp_path):
    estimator = LinearRegression().fit(NUMBERS, IS_ATTACK)
    alerts = fortinids.score(exported(estimator, tmp_path / "m.onnx"), TABLE.drop("proto"))["alert"]
    assert np.array_equal(alerts, estimator.predict(NUMBERS) > 0.5)


def test_an_estimator_in_the_wrong_place_is_explained():
    with pytest.raises(InputError, match="is not fitted"):
        fortinids.evaluate(LinearSVC(), TABLE)
    with pytest.raises(InputError, match="novelty=True"):
        fortinids.train(TABLE, detector=LocalOutlierFactor())
    with pytest.raises(fortinids.TrainingError, match="n_neighbors"):
        fortinids.train(TABLE, detector=KNeighborsClassifier(5000))


def test_an_onnx_outlier_detector_alerts_as_its_original(tmp_path):
    estimator = IsolationForest(n_estimators=5, random_state=0).fit(NUMBERS)
    alerts = fortinids.score(exported(estimator, tmp_path / "m.onnx"), TABLE.drop("proto"))["alert"]
    assert np.array_equal(alerts, estimator.predict(NUMBERS) == -1)


def test_onnx_columns_are_asked_for_when_unclear(cli, tmp_path):
    path = exported(
        LogisticRegression().fit(NUMBERS, TABLE["label"].to_numpy()), tmp_path / "m.onnx"
    )
    TABLE.select(reversed(TABLE.columns)).write_csv(tmp_path / "f.csv")
    assert "--columns" in cli("evaluate", path, tmp_path / "f.csv").err
    assert (
        cli("evaluate", path, tmp_path / "f.csv", "--columns=bytes,seconds", "--json").json["f1"]
        == 1
    )
    path.write_bytes(b"junk")
    assert "cannot be read as ONNX" in cli("evaluate", path, tmp_path / "f.csv").err

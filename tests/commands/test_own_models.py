"""A user's own estimator, in the library and in studies."""

import pytest
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from support import plain_table

import fortinids
from fortinids import InputError

TABLE = plain_table(900)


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


def test_estimators_of_one_class_are_named_by_their_options(tmp_path):
    class Over:
        def __init__(self, limit):
            self.limit = limit

        def fit(self, x, y):
            return self

        def predict(self, x):
            return x[:, 0] > self.limit

    spec = {"experiment": [{"detectors": [Over(1), Over(2), LinearSVC(), LinearSVC(C=2)]}]}
    results = fortinids.study(spec, TABLE, tmp_path, seeds=1, workers=1).results
    expected = {"Over (limit=1)", "Over (limit=2)", "LinearSVC", "LinearSVC (C=2)"}
    assert set(results["detector_title"]) == expected


def test_an_estimator_in_the_wrong_place_is_explained():
    with pytest.raises(InputError, match="is not fitted"):
        fortinids.evaluate(LinearSVC(), TABLE)
    with pytest.raises(InputError, match="novelty=True"):
        fortinids.train(TABLE, detector=LocalOutlierFactor())
    with pytest.raises(fortinids.TrainingError, match="n_neighbors"):
        fortinids.train(TABLE, detector=KNeighborsClassifier(5000))

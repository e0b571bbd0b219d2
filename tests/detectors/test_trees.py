"""Our arrays and kernel score exactly as the libraries that grew the trees."""

import os

import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from support import blobs, in_new_process

from fortinids.detectors import DETECTORS

ORIGINALS = {
    "random-forest": RandomForestClassifier(10, random_state=0),
    "gradient-boosting": GradientBoostingClassifier(n_estimators=10, random_state=0),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=10, reg_lambda=1, verbose=-1, n_jobs=1),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", ORIGINALS)
def test_scores_match_the_library(name, defender):
    x, y = defender.rows.x, defender.rows.y
    ours = DETECTORS.find(name)(trees=10).fit(x[::2], y[::2])
    theirs = ORIGINALS[name].fit(x[::2], y[::2])
    np.testing.assert_allclose(ours.suspicion(x), theirs.predict_proba(x)[:, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("array", "value"), [("roots", 10**6), ("feature", 10**6), ("children", 10**6), ("children", 1)]
)
def test_stored_trees_cannot_point_outside_themselves_or_loop(array, value, defender):
    x, y = defender.rows.x, defender.rows.y
    detector = DETECTORS.find("lightgbm")(trees=3).fit(x, y)
    arrays = detector.arrays()
    with pytest.raises(ValueError, match="outside itself"):
        detector.restore(arrays | {array: np.full_like(arrays[array], value)}, x.shape[1])


def test_lightgbm_grows_the_same_trees_on_any_number_of_threads(defender, monkeypatch):
    x, y = np.tile(defender.rows.x, (4, 1)), np.tile(defender.rows.y, 4)
    fits = []
    for threads in 1, 3:
        monkeypatch.setattr("fortinids.detectors.trees.lightgbm.free_cores", lambda _, n=threads: n)
        fits.append(DETECTORS.find("lightgbm")(trees=30).fit(x, y).arrays())
    assert all(np.array_equal(fits[0][name], fits[1][name]) for name in fits[0])


def test_lightgbm_with_nothing_to_split_on_scores_the_share_of_attacks():
    x, y = np.tile([[0], [1]], (50, 1)), np.arange(100) // 2 % 5 == 0
    assert DETECTORS.find("lightgbm")().fit(x, y).suspicion(x) == pytest.approx(0.2)


def test_a_long_fit_has_a_falling_loss_for_each_round():
    x, y = blobs(rows=25_000, columns=2)
    curve = DETECTORS.find("lightgbm")(trees=5).fit(x, y).training_curve()
    assert len(curve) == 5
    assert (np.diff(curve) < 0).all()


def test_train_spares_itself_the_import_of_scikit_learn(traffic_file, tmp_path):
    arguments = "train", traffic_file, "-o", tmp_path / "m.fnids", "--defence", "none"
    ran = in_new_process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.status == 0
    assert " lightgbm.basic" in ran.err
    assert " sklearn.utils" not in ran.err

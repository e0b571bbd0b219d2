"""The default anomaly detector, and the scale on which it measures."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score
from support import blobs

from fortinids.detectors.neighbours import Neighbours
from fortinids.detectors.robust_neighbours import BLUR, CROWDS, RobustNeighbours
from fortinids.features.equalising import Equaliser

X, Y = blobs(9000)
NORMAL = X[~Y]


def learnt(kind, x):
    return kind().learn(x, np.zeros(len(x), bool))


def test_the_scale_is_the_mean_of_rank_and_place_in_the_range():
    x = np.random.default_rng(0).lognormal(5, 2, (4000, 1)).astype(np.float32)
    logs = np.arcsinh(x[:, 0])
    expected = (rankdata(x) / len(x) + (logs - logs.min()) / np.ptp(logs)) / 2
    np.testing.assert_allclose(Equaliser.fit(x, x)(x)[:, 0], expected, atol=0.005)


@pytest.mark.parametrize("ones", [0, 1, 500, 999])
def test_a_flag_counts_the_same_however_rare_it_is(ones):
    x = (np.arange(1000) < ones).astype(np.float32)[:, None]
    unset, is_set = Equaliser.fit(x, x)(np.float32([[0], [1]]))[:, 0]
    assert is_set - unset == pytest.approx(0.75, abs=0.07 if ones == 0 else 1e-6)


def test_the_score_follows_its_formula():
    x = np.insert(X, 2, 0, axis=1)
    detector = learnt(RobustNeighbours, x[~Y])
    x[::9, 2] = 1  # The matrix product leaves out a column that never varied.
    points, crowd = detector.equaliser_(x[:600]), detector.equaliser_(np.insert(NORMAL, 2, 0, 1))
    squares = [cdist(points, sample, "sqeuclidean") + BLUR for sample in detector.references_]
    expected = np.sqrt(np.min(squares, axis=2)).mean(axis=0)
    for (share, weight), (low, high) in zip(CROWDS.items(), detector.limits_.T, strict=True):
        radii = np.quantile(cdist(detector.references_[0], crowd), share, axis=1, method="higher")
        expected += weight * (np.sqrt((squares[0] + radii**2).min(axis=1)).clip(low, high) - low)
    np.testing.assert_allclose(detector.suspicion(x[:600]), expected, atol=1e-3)


@pytest.mark.parametrize("share", [0.02, 0.06, 0.12])
def test_attacks_in_training_still_score_above_most_benign_rows(share):
    attacks = X[Y][: int(share / (1 - share) * len(NORMAL))]
    new, is_attack = blobs(3000, seed=1)
    plain, robust = (
        roc_auc_score(is_attack, learnt(kind, np.vstack([NORMAL, attacks])).suspicion(new))
        for kind in (Neighbours, RobustNeighbours)
    )
    assert robust > 0.9
    assert share < 0.1 or plain < 0.9


def test_a_remote_benign_group_does_not_hide_what_is_new():
    remote = NORMAL[:400] * np.float32([1, 1e4, 1, 1e4, 1, 1])
    detector = RobustNeighbours().fit(np.vstack([NORMAL, remote]))
    assert detector.predict(X[Y]).mean() > 0.95
    assert detector.predict(NORMAL[400:800] * np.float32([1, 1e4, 1, 1e4, 1, 1])).mean() < 0.25


@pytest.mark.parametrize("name", ["centre", "ranks", "references", "radii", "limits"])
def test_arrays_of_the_wrong_shape_are_refused(name):
    arrays = learnt(RobustNeighbours, NORMAL[:300]).arrays()
    with pytest.raises(ValueError, match="do not fit"):
        RobustNeighbours().restore(arrays | {name: arrays[name][1:]}, X.shape[1])

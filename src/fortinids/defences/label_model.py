"""Three ways to tell a row's label from other rows, each for labels of another quality."""

from typing import Any

import numpy as np

from fortinids.detectors.base import probability
from fortinids.detectors.trees.ensemble import Ensemble, Tree
from fortinids.detectors.trees.library import lightgbm_module
from fortinids.detectors.trees.lightgbm import for_rows, grow
from fortinids.features.rows import Rows
from fortinids.internal.arrays import Mask, Matrix, Scores

SUREST = 0.995
"""No model is believed beyond this."""
CONVINCING_ODDS = 1000
"""The likelihood ratio at which trusted rows overrule the other labels."""

_MOST_ROWS, _SAMPLE_ROWS = 100_000, 5000  # These two limit the time, as do the numbers of trees.
_ROUNDS, _TREES, _POOLINGS = 40, 100, 16
_COLUMN_SHARE = 0.3
_BOOSTING = {"lambda_l2": 1, "feature_fraction": _COLUMN_SHARE}


class LabelModel:
    """For labels that are mostly right: boosted trees on two halves, each predicting the other."""

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self._x = x = rows.x
        self._rng = rng
        order = np.argsort(rng.random(len(x)) - rows.trusted)
        self._learners = np.sort(order[: _MOST_ROWS + rows.trusted.sum()])
        sample = x[self._learners] if len(self._learners) < len(x) else x
        self._settings = for_rows(sample, _BOOSTING | {"max_bin": 127})
        self._settings |= {"objective": "cross_entropy", "learning_rate": 0.25}
        self._settings |= {"feature_pre_filter": False}
        self._settings |= {"bin_construct_sample_cnt": 2 * _SAMPLE_ROWS}
        unlabelled = np.zeros(len(sample))
        self._binned = lightgbm_module().Dataset(sample, unlabelled, params=self._settings)

    def predict(self, y: Mask, usable: Mask) -> Scores:
        """Each row's chance of having `y` set, by the `usable` rows of the other half."""
        lightgbm = lightgbm_module()

        def half(side: bool) -> Any:
            places = np.flatnonzero((usable & (sides == side))[self._learners])
            subset = self._binned.subset(places.tolist()).construct()
            return subset.set_label(y[self._learners[places]].astype(float))

        sides, found = self._rng.random(len(y)) < 0.5, np.zeros(len(y))
        halves = {side: half(side) for side in (False, True)}
        for side, own in halves.items():
            # Stopping early keeps it from learning labels that were flipped at random.
            stop = lightgbm.early_stopping(4, verbose=False, min_delta=1e-4)
            trees = lightgbm.train(
                self._settings, halves[not side], _ROUNDS, [own], callbacks=[stop]
            )
            rows = sides == side
            found[rows] = trees.predict(self._x[rows], num_threads=self._settings["num_threads"])
        return found


def learnt_from(rows: Rows, sure: Mask, hint: Scores | None, rng: np.random.Generator) -> Scores:
    """For a few `sure` labels: each row's chance of being an attack, by extra and boosted trees.

    The trees are also given any `hint`, and so learn where it can be believed.
    """
    x = np.arcsinh(rows.x)
    if hint is not None:  # With its copies, nearly every split has the hint to choose from.
        x = np.hstack([x, np.repeat(hint[:, None], x.shape[1] // 8 + 1, axis=1)], dtype=np.float32)
    known = rng.permutation(np.flatnonzero(sure))[:_SAMPLE_ROWS]
    forest = _extra_trees(x[known], rows.y[known], _TREES, 1, rng)
    votes = Ensemble.of(Tree.from_sklearn(tree, tree.tree_.value[:, 0, 0]) for tree in forest)
    settings = _BOOSTING | {"num_leaves": 12}
    settings |= {"min_data_in_leaf": min(10, len(known) // 10)}
    boosted = grow(x[known], rows.y[known], np.ones(len(known)), _TREES, settings)
    return (votes.total(x) / _TREES + probability(boosted.total(x))) / 2


def pooled(
    x: Matrix, evidence: Scores, along: Scores, pool_rows: int, rng: np.random.Generator
) -> Scores:
    """For labels that are nearly random: the log odds of an attack, by a vote of like rows.

    Each row has a little `evidence`, as a log likelihood ratio. Trees that were grown on such
    labels would follow their noise, so the pools are cut `along` some other values.
    """
    x, sample = np.arcsinh(x), rng.permutation(len(x))[:_SAMPLE_ROWS]
    leaf = max(pool_rows * len(sample) // len(x), 1)
    total = np.zeros(len(x))
    for tree in _extra_trees(x[sample], along[sample], _POOLINGS, leaf, rng):
        pool = tree.apply(x)
        # One step of Newton's method from even odds, without the row's own vote.
        information = 1 + np.bincount(pool, np.square(evidence) / 4)[pool]
        total += (np.bincount(pool, evidence)[pool] - evidence) / information
    return total / _POOLINGS


def _extra_trees(x: Matrix, y: Any, count: int, leaf: int, rng: np.random.Generator) -> list[Any]:
    from sklearn.ensemble import ExtraTreesRegressor

    seed = int(rng.integers(2**31))
    forest = ExtraTreesRegressor(
        count, min_samples_leaf=leaf, max_features=_COLUMN_SHARE, random_state=seed
    )
    return list(forest.fit(x, y).estimators_)

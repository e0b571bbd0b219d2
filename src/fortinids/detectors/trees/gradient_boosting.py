"""Gradient boosting (Friedman, 2001), grown by scikit-learn with its defaults."""

from dataclasses import dataclass

import numpy as np

from fortinids.detectors.trees.classifier import TreeClassifier
from fortinids.detectors.trees.ensemble import Ensemble, Tree
from fortinids.internal.arrays import Mask, Matrix
from fortinids.internal.settings import Count, Rate


@dataclass(kw_only=True, eq=False)
class GradientBoosting(TreeClassifier):
    """Boosted trees with exact splits, as in the FortiNIDS paper. `lightgbm` is far faster."""

    kind = "Gradient boosting"

    trees: Count = 100
    depth: Count = 3
    learning_rate: Rate = 0.1

    def _fit(self, x: Matrix, y: Mask) -> None:
        from sklearn.ensemble import GradientBoostingClassifier

        booster = GradientBoostingClassifier(
            n_estimators=self.trees,
            max_depth=self.depth,
            learning_rate=self.learning_rate,
            random_state=self.random_state,
        ).fit(x, y)
        trees = [
            Tree.from_sklearn(tree, self.learning_rate * tree.tree_.value[:, 0, 0])
            for tree in booster.estimators_[:, 0]
        ]
        # Boosting starts from the log odds of the labels; the first tree's leaves carry them.
        trees[0] = trees[0]._replace(value=trees[0].value + np.log(y.sum() / (~y).sum()))
        self.ensemble_ = Ensemble.of(trees)
        self.importance_ = booster.feature_importances_
        self.losses_ = (booster.train_score_ / 2).tolist()  # The deviance is twice the log loss.

"""Random forest (Breiman, 2001), grown by scikit-learn with its defaults."""

from dataclasses import dataclass

from fortinids.detectors.trees.classifier import TreeClassifier
from fortinids.detectors.trees.ensemble import Ensemble, Tree
from fortinids.internal.arrays import Mask, Matrix, Scores
from fortinids.internal.cores import cores
from fortinids.internal.settings import Count


@dataclass(kw_only=True, eq=False)
class RandomForest(TreeClassifier):
    """A forest of `trees` trees of at most `depth` levels. The score is their mean vote."""

    kind = "Random forest"

    trees: Count = 100
    depth: Count | None = None

    def _fit(self, x: Matrix, y: Mask) -> None:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            self.trees, max_depth=self.depth, random_state=self.random_state, n_jobs=cores()
        ).fit(x, y)
        self.ensemble_ = Ensemble.of(
            Tree.from_sklearn(tree, tree.tree_.value[:, 0, 1]) for tree in forest.estimators_
        )
        self.importance_ = forest.feature_importances_

    def _link(self, total: Scores) -> Scores:
        return total / len(self.ensemble_.roots)

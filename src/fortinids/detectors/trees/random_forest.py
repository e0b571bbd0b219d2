"""Random forest (Breiman, 2001), grown by scikit-learn with its defaults."""

from dataclasses import dataclass

from fortinids.detectors.base import Classifier
from fortinids.detectors.trees.ensemble import Ensemble, Tree, TreeDetector
from fortinids.detectors.trees.scorer import TreeScorer
from fortinids.internal.arrays import Mask, Matrix, Scores
from fortinids.internal.cores import cores
from fortinids.internal.settings import Count


@dataclass(kw_only=True, eq=False)
class RandomForest(TreeDetector, Classifier):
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

    def as_trees(self) -> TreeScorer:
        """The trees, and the link from their total to the score."""
        return TreeScorer(self.ensemble_, lambda votes: votes / len(self.ensemble_.roots))

    def _suspicion(self, x: Matrix) -> Scores:
        return self.ensemble_.total(x) / len(self.ensemble_.roots)

"""A user's model as a detector: encoded rows become its table again, and its output a score."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fortinids.detectors.base import Detector
from fortinids.detectors.trees.scorer import TreeScorer
from fortinids.errors import InputError
from fortinids.internal.arrays import LARGEST_FLOAT, Arrays, Mask, Matrix, Scores
from fortinids.model.fitted.encoder import VerbatimEncoder
from fortinids.model.fitted.feed import Feed
from fortinids.model.fitted.output import Reading
from fortinids.model.fitted.table import Table
from fortinids.model.fitted.tolerance import Tolerance

_ROWS_AT_ONCE = 50_000


@dataclass(kw_only=True, eq=False, repr=False)
class FittedDetector(Detector):
    """A model that was fitted elsewhere. It is only ever asked, and never changed."""

    kind = "Your model"
    needs_labels = True

    feed: Feed
    reading: Reading
    encoder: VerbatimEncoder
    trial: Matrix
    """A few encoded flows that the model is known to take."""

    def __post_init__(self) -> None:
        self.n_features_in_, self.threshold_ = len(self.encoder.sources), self.reading.threshold
        self.tolerance = Tolerance(self.feed, self.encoder, self.trial)
        self._trees: list[Any] = [None, None]  # A copy with another threshold shares it.
        # Only a probability can be explained through its log odds.
        vars(self)["needs_labels"] = self.reading.gives_probability

    def __repr__(self) -> str:
        return f"FittedDetector({self.title})"

    @property
    def title(self) -> str:
        return self.feed.predictor.title

    def table(self, x: Matrix) -> Table:
        """The flows that some encoded rows stand for, in a form that the model can take."""
        return Table.of(self.feed.columns, self.tolerance.cells(x)[0])

    def suspicion(self, X: ArrayLike) -> Scores:
        return self._suspicion(np.asarray(X))

    def _suspicion(self, x: Matrix) -> Scores:
        scores = np.empty(len(x))
        for first in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            cells, is_refused = self.tolerance.cells(x[rows])
            highest = 1 if self.reading.gives_probability else LARGEST_FLOAT
            scores[rows] = np.where(
                is_refused, highest, self.scores(Table.of(self.feed.columns, cells))
            )
        return scores

    def scores(self, table: Table) -> Scores:
        if not len(table):
            return np.zeros(0)
        with np.errstate(invalid="ignore"):
            scores = self.reading.scores(self.feed.outputs(table))
        if (is_nan := np.isnan(scores)).any():
            failed = replace(table, values=[values[is_nan] for values in table.values])
            raise self.feed.refusal("returns NaN", failed)
        return scores

    def as_trees(self) -> TreeScorer:
        """The model's trees. A category that the encoder has met since may let them say more."""
        from fortinids.model.fitted.trees import trees_for

        if self._trees[0] != self.encoder.texts_met:
            scorer = trees_for(self)
            self._trees[:] = self.encoder.texts_met, scorer
        return cast(TreeScorer, self._trees[1])

    def _fit(self, x: Matrix, y: Mask) -> None:
        raise InputError(f"{self.title} is fitted already, and is used as it is.")

    def _arrays(self) -> Arrays:
        raise InputError(f"{self.title} stays in its own file.")

    def _restore(self, arrays: Arrays, columns: int) -> None:
        raise ValueError("a user's model has no arrays")

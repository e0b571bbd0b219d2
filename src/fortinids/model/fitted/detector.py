"""A user's model as a detector: encoded rows become its table again, and its output a score."""

import functools
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from fortinids.detectors.base import Detector
from fortinids.detectors.trees.scorer import TreeScorer
from fortinids.errors import FortiNIDSError, InputError, listing
from fortinids.internal.arrays import Arrays, Mask, Matrix, Scores
from fortinids.internal.faults import cause_of
from fortinids.model.fitted.encoder import STATES, VerbatimEncoder, cells_in
from fortinids.model.fitted.output import Reading, stating
from fortinids.model.fitted.predictor import Predictor, as_array
from fortinids.model.fitted.table import Column, Form, Table

T = TypeVar("T")

_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Feed:
    """A model, with the columns and the form in which it takes flows."""

    predictor: Predictor
    columns: Sequence[Column]
    form: Form
    has_worked: bool = False
    """Whether the model has scored some flows so, which rules out a mistake in the columns."""

    @property
    def sources(self) -> list[str]:
        return [column.source for column in self.columns]

    def table(self, features: pl.DataFrame) -> Table:
        return Table(self.columns, cells_in(features, self.sources))

    def ask(self, question: Callable[[Any], T], table: Table) -> T:
        """Call a function on the model's inputs. If the user's code fails, say so."""
        try:
            return question(self.predictor.inputs(table, self.form))
        except FortiNIDSError:
            raise
        except Exception as error:
            raise self.refusal(f"fails ({cause_of(error)})", table) from error

    def outputs(self, table: Table) -> NDArray[Any]:
        """Shape (rows, values)."""
        values = self.ask(lambda inputs: as_array(self.predictor.run(inputs)), table)
        if values.shape[:1] != (len(table),):
            raise InputError(
                f"{self.predictor.title} returns the shape {values.shape} for {len(table):,} "
                "flows. It must return a value for each, or a row with one for each class."
            )
        return values.reshape(len(table), -1)

    def refusal(self, fault: str, table: Table) -> InputError:
        if (incomplete := table.incomplete()) and self._takes(table.completed()):
            remedy = (
                f"It cannot take the missing or infinite values in {listing(incomplete, most=3)}. "
                "Treat them as you did for the fit: in the flows, or with "
                "Fitted(model, preprocess=...)."
            )
        elif self.has_worked:
            remedy = (
                "It has scored others. Let it take any value, as a OneHotEncoder does with "
                "handle_unknown='ignore'."
            )
        else:
            remedy = (
                f"It got {len(table.names)} columns: {listing(table.names, most=3)}. Name others "
                f"with {stating('columns')}, and give any step that comes before it as preprocess."
            )
        return InputError(f"{self.predictor.title} {fault} on these flows. {remedy}")

    def _takes(self, table: Table) -> bool:
        try:
            self.predictor.run(self.predictor.inputs(table, self.form))
        except Exception:
            return False
        return True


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
        self._states: dict[str, Scores] = {}
        self._trees: list[Any] = [None, None]  # A copy with another threshold shares it.
        # Only a probability can be explained through its log odds.
        vars(self)["needs_labels"] = self.reading.gives_probability

    def __repr__(self) -> str:
        return f"FittedDetector({self.title})"

    @property
    def title(self) -> str:
        return self.feed.predictor.title

    def table(self, x: Matrix) -> Table:
        """The flows that some encoded rows stand for."""
        return Table(self.feed.columns, self.encoder.cells(x, self.feed.sources, self.states_of))

    def states_of(self, source: str) -> Scores:
        """What the model gets for each of the `STATES` of a column.

        A disguise can leave a rate infinite, or a cell empty. A model that cannot take that has had
        its flows cleaned, so it gets what cleaning gives: a missing value if it takes one, or 0.
        """
        if source not in self._states:
            takes = [s in self._taken_everywhere or self._takes(s, [source]) for s in (1, 2, 3)]
            self._states[source] = np.where([True, *takes], STATES, np.nan if takes[0] else 0)
        return self._states[source]

    @functools.cached_property
    def _taken_everywhere(self) -> list[int]:
        return [state for state in (1, 2, 3) if self._takes(state, self.encoder.reads)]

    def _takes(self, state: int, sources: Collection[str]) -> bool:
        sent = self.encoder.cells(self.trial[:1], self.feed.sources, lambda _: STATES)
        for at, column in enumerate(self.feed.columns):
            sent[at] = STATES[[state]] if column.source in sources else sent[at]
        try:
            with warnings.catch_warnings(action="ignore"):
                return bool(np.isfinite(self.scores(Table(self.feed.columns, sent))).all())
        except InputError:
            return False

    def suspicion(self, X: ArrayLike) -> Scores:
        return self._suspicion(np.asarray(X))

    def _suspicion(self, x: Matrix) -> Scores:
        blocks = (x[at : at + _ROWS_AT_ONCE] for at in range(0, len(x), _ROWS_AT_ONCE))
        return np.concatenate([np.zeros(0), *(self.scores(self.table(b)) for b in blocks)])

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

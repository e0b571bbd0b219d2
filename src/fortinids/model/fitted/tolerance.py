"""Which values a user's model can take, of those that a disguise may bring about.

Real flows with such a value are refused. An attack has to go on without it.
"""

import functools
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fortinids.internal.arrays import Mask, Matrix, Scores
from fortinids.model.fitted.encoder import STATES, VerbatimEncoder
from fortinids.model.fitted.feed import Feed
from fortinids.model.fitted.table import Table

log = logging.getLogger(__name__)


class Tolerance:
    """Finds out by trying each value once, in the first of the `trial` flows."""

    def __init__(self, feed: Feed, encoder: VerbatimEncoder, trial: Matrix) -> None:
        self._feed, self._encoder = feed, encoder
        self._usual = encoder.cells(trial[:1], feed.sources, lambda _: STATES)
        self._states: dict[str, Scores] = {}
        self._takes_code: dict[str, dict[float, bool]] = {name: {} for name in encoder.categories}

    def cells(self, x: Matrix) -> tuple[list[NDArray[Any]], Mask]:
        """The model's columns for encoded rows, and the rows with a category that it refuses.

        Those get another category instead, so that the rest can be scored.
        """
        cells = self._encoder.cells(x, self._feed.sources, self.states_of)
        is_refused = np.zeros(len(x), bool)
        for at, column in enumerate(self._feed.columns):
            if column.reads_text:
                codes = x[:, self._encoder.position(column.source)]
                is_unknown = np.isin(codes, self._refused(column.source, codes))
                cells[at][is_unknown] = self._usual[at][0]
                is_refused |= is_unknown
        return cells, is_refused

    def states_of(self, source: str) -> Scores:
        """What the model gets for each of the `STATES` of a column.

        A disguise can leave a rate infinite, or a cell empty. A model that cannot take that has had
        its flows cleaned, so it gets what cleaning gives: a missing value if it takes one, or 0.
        """
        if source not in self._states:
            takes = [
                everywhere or self._takes({source: np.array([state])})
                for state, everywhere in zip(STATES[1:], self._taken_everywhere, strict=True)
            ]
            self._states[source] = np.where([True, *takes], STATES, np.nan if takes[0] else 0)
        return self._states[source]

    @functools.cached_property
    def _taken_everywhere(self) -> list[bool]:
        reads = self._encoder.reads
        return [self._takes(dict.fromkeys(reads, np.array([state]))) for state in STATES[1:]]

    def _refused(self, source: str, codes: NDArray[Any]) -> list[float]:
        takes = self._takes_code[source]
        if new := [code for code in np.unique(codes).tolist() if code not in takes]:
            texts = self._encoder.vocabulary(source).decode(np.array(new))
            takes_all = self._takes({source: texts})
            for code, text in zip(new, texts, strict=True):
                is_taken = takes_all or self._takes({source: np.array([text], object)})
                if not is_taken and all(takes.values()):
                    log.warning(
                        "%s fails on the value %r of %r, which a sender can bring about. Such a "
                        "disguise counts as caught, and is never proved so. Let the model take any "
                        "category, as a OneHotEncoder does with handle_unknown='ignore'.",
                        self._feed.predictor.title,
                        text,
                        source,
                    )
                takes[code] = is_taken
        return [code for code, is_taken in takes.items() if not is_taken]

    def _takes(self, values: Mapping[str, NDArray[Any]]) -> bool:
        rows = max(map(len, values.values()), default=1)
        pairs = zip(self._feed.sources, self._usual, strict=True)
        cells = [np.resize(values.get(source, usual), rows) for source, usual in pairs]
        return self._feed.takes(Table.of(self._feed.columns, cells))

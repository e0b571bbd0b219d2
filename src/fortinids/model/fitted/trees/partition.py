"""Where, in a column of the flows, each input of a model crosses each threshold.

The places are found by running the user's own preprocessing, so they are exact to the last bit.
"""

import bisect
import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fortinids.detectors.trees.scorer import NoTrees
from fortinids.features.scaling import LARGEST_COUNTER
from fortinids.internal.arrays import Indices, Mask
from fortinids.model.fitted.detector import FittedDetector
from fortinids.model.fitted.table import Table
from fortinids.model.fitted.trees.forest import Cells, Forest, Split, below
from fortinids.model.fitted.trees.lineage import Origin

Ranks = NDArray[np.uint64]

_RANK_OF_ZERO = np.uint64(2**63)
_ROWS_IN_A_CALL = 1024
_AROUND_ZERO = [below(0), 0.0]
_ANY_OTHER = "(any other text)"
_SIDES = -math.inf, math.inf


class Answers(NamedTuple):
    """A function of one column that is constant between cuts. None is no answer."""

    source: str
    cuts: list[float]
    """Rising. Each belongs to the stretch below it."""
    between: list[bool | None]
    for_states: list[bool | None]
    """For a missing value, infinity and minus infinity. Empty for a category."""

    @property
    def every(self) -> list[bool | None]:
        return self.between + self.for_states


class Preprocessing:
    """The steps between the flows and the trees, asked about chosen values of some columns."""

    def __init__(self, detector: FittedDetector, steps: Sequence[Any], forest: Forest) -> None:
        self.detector, self._steps, self._forest = detector, steps, forest
        self._usual = detector.table(detector.trial[:1])
        self.is_sparse = hasattr(self._run({}, 1), "tocsc")

    def features(self, values: Mapping[str, Cells], wanted: Sequence[int]) -> tuple[Cells, Mask]:
        """The `wanted` features of rows with these values, and which of them a matrix left out."""
        rows = max(map(len, values.values()))
        matrix = self._run(values, rows)
        if not self.is_sparse:
            return matrix[:, wanted], np.zeros((rows, len(wanted)), bool)
        stored = matrix.tocsc()[:, wanted].tocoo()
        is_absent = np.ones(stored.shape, bool)
        is_absent[stored.row, stored.col] = False
        return stored.toarray().astype(np.float64), is_absent

    def as_compared(self, source: str, values: Cells, wanted: Sequence[int]) -> tuple[Cells, Mask]:
        """The features as the trees see them for each value of a column, and which it takes."""
        forest = self._forest
        try:
            cells, is_absent = self.features({source: values}, wanted)
        except Exception:  # Any of the user's steps may refuse a value, in its own way.
            if len(values) == 1:
                return np.zeros((1, len(wanted))), np.zeros(1, bool)
            halves = [self.as_compared(source, half, wanted) for half in np.array_split(values, 2)]
            return np.vstack([h[0] for h in halves]), np.hstack([h[1] for h in halves])
        is_taken = forest.takes_missing | ~np.isnan(cells).any(axis=1)
        is_taken &= forest.takes_infinite | ~np.isinf(cells).any(axis=1)
        missing = is_absent & forest.absent_is_missing
        return np.where(missing, np.nan, forest.rounded(cells)), np.asarray(is_taken)

    def _run(self, values: Mapping[str, Cells], rows: int) -> Any:
        feed, encoder, cells = self.detector.feed, self.detector.encoder, []
        for column, usual in zip(feed.columns, self._usual.values, strict=True):
            chosen: Any = values.get(column.source)
            if chosen is not None and column.reads_text:
                chosen = encoder.vocabulary(column.source).decode(chosen)
            cells.append(np.resize(usual if chosen is None else chosen, rows))
        inputs = Table.of(feed.columns, cells).in_form(feed.form)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for step in self._steps:
                inputs = step.transform(inputs)
            return self._forest.features(inputs)


class Partition:
    """The answer of each split, and whether the model answers at all, for every value."""

    def __init__(
        self, steps: Preprocessing, forest: Forest, origins: list[Origin], splits: list[Split]
    ) -> None:
        self._steps, self._forest, self._origins = steps, forest, origins
        self._blanks = _AROUND_ZERO if steps.is_sparse and forest.absent_is_missing else []
        self._crossings = self._find_crossings(splits)
        by_source = defaultdict(list)
        for split in splits:
            by_source[origins[split.feature].source].append(split)
        self.answers: dict[Split, Answers] = {}
        self.known: list[Answers] = []
        """For each column: True for the values on which the `answers` are the model's."""
        for source in dict.fromkeys(steps.detector.feed.sources):
            self._divide(source, by_source[source])

    def _edges(self, split: Split) -> list[tuple[int, float, bool]]:
        """Each with its feature, and whether it applies after the library's rounding."""
        if self._origins[split.feature].points is not None:
            return []
        rounded = [(split.feature, edge, True) for edge in split.edges()]
        return rounded + [(split.feature, edge, False) for edge in self._blanks]

    def _find_crossings(self, splits: list[Split]) -> dict[tuple[int, float, bool], float | None]:
        """For each edge, the last number before it is crossed. All are sought at once."""
        edges = list(dict.fromkeys(edge for split in splits for edge in self._edges(split)))
        if not edges:
            return {}
        features, levels, are_rounded = map(np.array, zip(*edges, strict=True))
        wanted, feature_at = np.unique(features, return_inverse=True)
        sources = np.array([self._origins[feature].source for feature in features])
        places = {source: np.flatnonzero(sources == source) for source in map(str, set(sources))}
        row_at = np.zeros(len(edges), np.intp)
        for own in places.values():
            row_at[own] = np.arange(len(own))

        def is_over(ranks: Ranks) -> Mask:
            """For several numbers for each edge, of shape (edges, numbers)."""
            numbers = _number_at(ranks)
            values = {source: numbers[own].ravel() for source, own in places.items()}
            cells = self._steps.features(values, wanted.tolist())[0]
            cells = cells.reshape(-1, ranks.shape[1], len(wanted))[row_at, :, feature_at]
            if (is_lost := np.isnan(cells).any(axis=1)).any():
                raise NoTrees(f"its steps make some values of {sources[is_lost][0]} missing")
            seen = np.where(are_rounded[:, None], self._forest.rounded(cells), cells)
            return np.asarray(seen > levels[:, None])

        floors = {source: max(self._floor(source), -LARGEST_COUNTER) for source in places}
        low = _rank_of(np.array([floors[source] for source in sources])) + np.uint64(1)
        high = _rank_of(np.full(len(edges), LARGEST_COUNTER))
        # A call costs far more than a row, so each one cuts the stretch in many parts.
        parts = np.uint64(np.clip(_ROWS_IN_A_CALL // (row_at.max() + 1), 2, 256))
        shares, rows = np.arange(1, parts, dtype=np.uint64), np.arange(len(edges))
        at_first, at_last = is_over(np.column_stack([low, high])).T
        while (high - low > 1).any():
            # An edge that is never crossed ends with no stretch left, and ranks have no sign.
            step = (np.maximum(high - low, 1) - np.uint64(1)) // parts + np.uint64(1)
            inner = low[:, None] + np.minimum(step[:, None] * shares, (high - low)[:, None])
            before = (is_over(inner) == at_first[:, None]).cumprod(axis=1).sum(axis=1)
            ends = np.column_stack([low, inner, high])
            low, high = ends[rows, before], ends[rows, before + 1]
        found = zip(edges, _number_at(low).tolist(), at_first != at_last, strict=True)
        return {edge: cut if crosses else None for edge, cut, crosses in found}

    def _floor(self, source: str) -> float:
        """The number up to which some step is not defined. Rounding to float32 may reach it."""
        floors = (origin.floor for origin in self._origins if origin.source == source)
        floor = max(floors, default=-math.inf)
        is_near = math.isfinite(floor) and floor != below(0)
        return float(np.nextafter(np.float32(floor), np.float32(np.inf))) if is_near else floor

    def _own_cuts(self, split: Split) -> list[float]:
        cuts = map(self._crossings.get, self._edges(split))
        return sorted({cut for cut in cuts if cut is not None})

    def _divide(self, source: str, splits: list[Split]) -> None:
        cuts, values, is_within = self._stretches(source, splits)
        detector = self._steps.detector
        wanted = [at for at, origin in enumerate(self._origins) if origin.source == source]
        is_text = source in detector.encoder.categories
        stood_for = np.zeros(0) if is_text else detector.tolerance.states_of(source)[1:]
        is_known = np.append(is_within, np.ones(len(stood_for), bool))
        places: Indices = np.flatnonzero(is_known)
        asked, back = np.unique(np.append(values, stood_for)[places], return_inverse=True)
        seen, is_taken = (part[back] for part in self._steps.as_compared(source, asked, wanted))
        is_known[places] = is_taken
        stretches, states = range(len(values)), range(len(values), len(is_known))
        known = is_known.tolist()
        self.known.append(Answers(source, cuts, known[: len(values)], known[len(values) :]))
        columns: dict[int, list[float]] = {}
        for feature in {split.feature for split in splits}:
            column = np.zeros(len(is_known))
            column[places] = seen[:, wanted.index(feature)]
            columns[feature] = column.tolist()
        inside = is_within.sum()
        usable = [at for at in stretches if known[at]]
        for split in splits:
            if self._origins[split.feature].points is None and is_taken[:inside].all():
                own = self._own_cuts(split)
                asked_at = [*(bisect.bisect_left(cuts, cut) for cut in own), usable[-1]]
            else:
                own, asked_at = cuts, list(stretches)
            answers = [
                split.goes_right(columns[split.feature][at]) if known[at] else None
                for at in (*asked_at, *states)
            ]
            between, for_states = answers[: len(asked_at)], answers[len(asked_at) :]
            self.answers[split] = Answers(source, own, between, for_states)

    def _stretches(self, source: str, splits: list[Split]) -> tuple[list[float], Cells, Mask]:
        """A column's cuts, a value from each stretch, and which lie where all edges are known."""
        encoder = self._steps.detector.encoder
        if source in encoder.categories:
            return self._stretches_of_codes(source)
        points = {p for o in self._origins if o.source == source for p in o.points or ()}
        found = [self._crossings[edge] for split in splits for edge in self._edges(split)]
        low, high = self._floor(source), math.inf
        if None in found:  # It may be crossed further out than was searched.
            low, high = max(low, -LARGEST_COUNTER), LARGEST_COUNTER
        floating = next(c.floating for c in self._steps.detector.feed.columns if c.source == source)
        every = {*found, *(cut for point in points for cut in _around(point, floating)), low, high}
        cuts = sorted(cut for cut in every if cut is not None and math.isfinite(cut))
        values = np.array([*cuts, math.nextafter(cuts[-1], math.inf)] if cuts else [1.0])
        return cuts, values, (values > low) & (values <= high)

    def _stretches_of_codes(self, source: str) -> tuple[list[float], Cells, Mask]:
        """Each code is a stretch, and those between stand for any text that has none yet."""
        vocabulary = self._steps.detector.encoder.vocabulary(source)
        told_apart = [origin.texts for origin in self._origins if origin.source == source]
        blanks = [column.blank for column in self._steps.detector.feed.columns if column.blank]
        for text in {text for texts in (*told_apart, blanks) for text in texts or ()}:
            vocabulary.code(text)
        other, codes = vocabulary.code(_ANY_OTHER), sorted(map(float, vocabulary.texts))
        values = np.full(2 * len(codes) + 1, float(other))
        values[1::2] = codes
        cuts = [cut for code in codes for cut in (below(code), code)]
        return cuts, values, (values != other) | (None not in told_apart)


def _around(point: float, floating: np.dtype[Any]) -> list[float]:
    """The two cuts between which every number is rounded to the `point`."""
    if floating == np.float64:
        return [below(point), point]
    rounded = floating.type(point)
    first, last = ((float(np.nextafter(rounded, side)) + float(rounded)) / 2 for side in _SIDES)
    return [
        below(first) if floating.type(first) == rounded else first,
        last if floating.type(last) == rounded else below(last),
    ]


def _rank_of(numbers: Cells) -> Ranks:
    """Each float's place among all floats."""
    sizes = np.abs(numbers).view(np.uint64)
    return np.where(numbers < 0, _RANK_OF_ZERO - sizes, _RANK_OF_ZERO + sizes)


def _number_at(ranks: Ranks) -> Cells:
    is_negative = ranks < _RANK_OF_ZERO
    sizes = np.where(is_negative, _RANK_OF_ZERO - ranks, ranks - _RANK_OF_ZERO).view(np.float64)
    return np.where(is_negative, -sizes, sizes)

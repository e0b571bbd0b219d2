"""Finding the patterns that tell a window of flows from the baseline.

This is subgroup discovery by beam search and sequential covering: find the strongest pattern, set
its flows aside, and search again. The evidence for a pattern is the log-likelihood ratio of "its
flows are 20 times as common now" to "they are as common as before", less a cost per condition.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fortinids.internal.arrays import Indices, Mask, Scores
from fortinids.model.patterns import LAST_BIN, Codes
from fortinids.serving.incidents.patterns import kernel
from fortinids.serving.incidents.patterns.conditions import (
    Condition,
    Pattern,
    matching,
    simplified,
)

LEAST_EVIDENCE = 7.0
"""Two samples of the same traffic seldom give this much."""
_CONDITION_COST = 4
_TIMES_AS_COMMON = 20
"""A pattern has grown at least so much, so that few of its flows are ordinary ones."""
_COMMON, _RARE = 0.003, 0.01
"""A pattern has at least the first share of the window, and at most the second of the baseline."""
_MOST_CONDITIONS, _BEAM_WIDTH = 4, 16
_STRAY_EVIDENCE = 2
"""The flows at the end of a range are left out of it if they give no more than this."""
_MOST_NEW_PATTERNS = 50
"""In one window. It bounds the time that a window can take."""


class Match(NamedTuple):
    """A pattern, with its flows in one window."""

    pattern: Pattern
    evidence: float
    rows: Indices
    """Positions in the window. A flow belongs to the first pattern that it meets."""


def find_patterns(
    window: Codes, baseline: Codes, is_category: Mask, known: Iterable[Pattern] = ()
) -> list[Match]:
    """The patterns that are common in `window` and rare in `baseline`, in any order of rows.

    The `known` patterns are tried first, so that one which goes on keeps its conditions.
    """
    search = _Search(
        window, baseline, is_category, np.arange(len(window)), np.arange(len(baseline))
    )
    matches = [match for pattern in known if (match := search.claim(pattern, cost=0))]
    for _ in range(_MOST_NEW_PATTERNS):
        pattern = search.strongest()
        cost = _CONDITION_COST * len(pattern)
        match = search.claim(search.narrowed(simplified(pattern)), cost) if pattern else None
        if match is None:
            break
        matches.append(match)
    return matches


class _Candidate(NamedTuple):
    """A pattern, with the rows that meet all of its conditions but the last."""

    pattern: Pattern
    now: Indices
    before: Indices

    def extended(self, condition: Condition) -> "_Candidate":
        return _Candidate((*self.pattern, condition), self.now, self.before)


@dataclass
class _Search:
    window: Codes
    baseline: Codes
    is_category: Mask
    now: Indices
    """The rows of the window that no pattern has claimed."""
    before: Indices
    """The same of the baseline."""

    def claim(self, pattern: Pattern, cost: float) -> Match | None:
        """Set the flows of a pattern aside, if there is enough evidence for it."""
        now = matching(pattern, self.window, self.now)
        if not len(now):
            return None
        before = matching(pattern, self.baseline, self.before)
        evidence = kernel.evidence(self._test(), len(now), len(before)) - cost
        if evidence < LEAST_EVIDENCE:
            return None
        self.now = np.delete(self.now, self.now.searchsorted(now))
        self.before = np.delete(self.before, self.before.searchsorted(before))
        return Match(pattern, evidence, now)

    def strongest(self) -> Pattern:
        """The pattern with most evidence among the unclaimed flows, or none if it is too little."""
        test = self._test()
        share_now = len(self.now) / (len(self.now) + len(self.before))
        best: Pattern = ()
        most = LEAST_EVIDENCE
        beam = [_Candidate((), self.now, self.before)]
        for length in range(1, _MOST_CONDITIONS + 1):
            # Candidates with the same counts are nearly always the same flows, so one is kept.
            longer: dict[tuple[int, int], tuple[float, _Candidate, list[int]]] = {}
            for pattern, now, before in beam:
                now = matching(pattern[-1:], self.window, now)
                before = matching(pattern[-1:], self.baseline, before)
                counts = (
                    kernel.histograms(self.window, now),
                    kernel.histograms(self.baseline, before),
                )
                found = kernel.conditions(*counts, self.is_category)
                if not len(found):
                    continue
                row, evidence = kernel.strongest(found, test)
                if (evidence := evidence - _CONDITION_COST * length) > most:
                    most, best = evidence, (*pattern, _condition(found[row].tolist()))
                if length == _MOST_CONDITIONS:
                    continue
                too_few = (most + _CONDITION_COST * (length + 1)) / test.gain  # To win.
                rows, promises = kernel.most_promising(found, share_now, too_few)
                parent = _Candidate(pattern, now, before)
                for cells, promise in zip(rows.tolist(), promises.tolist(), strict=True):
                    longer.setdefault((cells[4], cells[5]), (promise, parent, cells))
            chosen = sorted(longer.values(), key=lambda each: -each[0])[:_BEAM_WIDTH]
            beam = [parent.extended(_condition(cells)) for _, parent, cells in chosen]
        return best

    def narrowed(self, pattern: Pattern) -> Pattern:
        """The pattern without the stray flows that the search took in at the ends of its ranges."""
        gain, loss, *_ = self._test()
        conditions = list(pattern)
        for place, (column, low, high, _) in enumerate(pattern):
            if low == high:
                continue
            now = self.window[matching(tuple(conditions), self.window, self.now), column]
            before = self.baseline[matching(tuple(conditions), self.baseline, self.before), column]
            evidence: Scores = np.bincount(now, minlength=high + 1).astype(float) * gain
            evidence -= loss * np.bincount(before, minlength=high + 1)
            if low > 1:
                low += _strays(evidence[low:])
            if high < LAST_BIN:
                high -= _strays(evidence[low:][::-1])
            conditions[place] = Condition(column, low, high)
        return tuple(conditions)

    def _test(self) -> kernel.Test:
        now, before = len(self.now), len(self.before)
        loss = math.log(1 + (_TIMES_AS_COMMON - 1) * now / (now + before))
        return kernel.Test(
            gain=math.log(_TIMES_AS_COMMON) - loss,
            loss=loss,
            fewest_now=_COMMON * len(self.window),
            most_before=_RARE * len(self.baseline),
            grown_now=float(_TIMES_AS_COMMON * now),
            all_before=float(before),
        )


def _strays(evidence: Scores) -> int:
    """How many bins can be dropped from the start, at little cost in evidence."""
    return int(np.argmax(evidence.cumsum() > _STRAY_EVIDENCE))


def _condition(row: list[int]) -> Condition:
    column, low, high, negated = row[:4]
    return Condition(column, low, high, bool(negated))

"""The compiled inner loops of the search for patterns."""

import contextlib
import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from fortinids.internal.arrays import Indices, Mask
from fortinids.model.patterns import LAST_BIN, MISSING, Codes

_BINS = 256
_FIELDS = 6


class Test(NamedTuple):
    """What makes a pattern new, and how its flows count as evidence."""

    gain: float
    """What a flow of the window adds to the evidence."""
    loss: float
    """What one of the baseline takes."""
    fewest_now: float
    most_before: float
    grown_now: float
    """The flows of the window, times the growth that a pattern must show."""
    all_before: float


@numba.njit(nogil=True)
def histograms(codes: Codes, rows: Indices) -> NDArray[np.int32]:
    """How many of the `rows` are in each bin: shape (columns, bins)."""
    counts = np.zeros(codes.shape[1] * _BINS, np.int32)
    # Unsigned indices spare Numba its test for those that count from the end.
    cells, width = codes.ravel(), np.uint64(codes.shape[1])
    for row in rows:
        start = np.uint64(row) * width
        for column in range(width):
            counts[column * np.uint64(_BINS) + cells[start + column]] += 1
    return counts.reshape(-1, _BINS)


@numba.njit(nogil=True)
def conditions(
    now: NDArray[np.int32], before: NDArray[np.int32], is_category: Mask
) -> NDArray[np.int32]:
    """Each condition that keeps some of the flows of two histograms, and drops some.

    Returns:
        A row for each: its column, low, high and negated, and the flows it keeps now and before.
    """
    found = np.empty((3 * now.size, _FIELDS), np.int32)
    count = 0
    all_now, all_before = now[0].sum(), before[0].sum()
    for column in range(len(now)):
        numbers_now = all_now - now[column, MISSING]
        numbers_before = all_before - before[column, MISSING]
        under_now = under_before = previous = 0
        for code in range(_BINS):
            here_now, here_before = now[column, code], before[column, code]
            if here_now + here_before in (0, all_now + all_before):
                continue
            count = _add(found, count, column, code, code, False, here_now, here_before)
            if is_category[column]:
                rest_now, rest_before = all_now - here_now, all_before - here_before
                count = _add(found, count, column, code, code, True, rest_now, rest_before)
            elif code != MISSING:
                if previous:
                    count = _add(found, count, column, 1, previous, False, under_now, under_before)
                    rest_now, rest_before = numbers_now - under_now, numbers_before - under_before
                    count = _add(found, count, column, code, LAST_BIN, False, rest_now, rest_before)
                under_now, under_before = under_now + here_now, under_before + here_before
                previous = code
    return found[:count]


@numba.njit(nogil=True, inline="always")
def _add(
    found: NDArray[np.int32],
    count: int,
    column: int,
    low: int,
    high: int,
    negated: bool,
    now: int,
    before: int,
) -> int:
    row = found[count]
    row[0], row[1], row[2], row[3], row[4], row[5] = column, low, high, negated, now, before
    return count + (now > 0)


@numba.njit(nogil=True)
def evidence(test: Test, now: int, before: int) -> float:
    """That for a pattern with so many flows, or minus infinity if it is not new."""
    has_grown = now * test.all_before >= before * test.grown_now
    if has_grown and now >= test.fewest_now and before <= test.most_before:
        return test.gain * now - test.loss * before
    return -np.inf


@numba.njit(nogil=True)
def strongest(found: NDArray[np.int32], test: Test) -> tuple[int, float]:
    """The row of `conditions` with the most `evidence`, and that evidence."""
    best, most = 0, -np.inf
    for row in range(len(found)):
        own = evidence(test, found[row, 4], found[row, 5])
        if own > most:
            best, most = row, own
    return best, most


@numba.njit(nogil=True)
def most_promising(
    found: NDArray[np.int32], share_now: float, too_few: float
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """For each column, the row of `conditions` with the highest G statistic, and that statistic.

    Args:
        found: The result of `conditions`.
        share_now: The share of all flows that are from now, and not from the baseline.
        too_few: A condition must keep more of the flows from now.
    """
    columns = found[-1, 0] + 1
    best, highest = np.zeros(columns, np.intp), np.zeros(columns)
    for row in range(len(found)):
        column, now, before = found[row, 0], found[row, 4], found[row, 5]
        share = now / (now + before)
        if share > share_now and now > too_few:
            statistic = now * math.log(share / share_now)
            if before:
                statistic += before * math.log((1 - share) / (1 - share_now))
            if statistic > highest[column]:
                best[column], highest[column] = row, statistic
    return found[best[highest > 0]], highest[highest > 0]


with contextlib.suppress(RuntimeError):  # With no folder to write to, each process compiles it.
    for compiled in (histograms, conditions, evidence, strongest, most_promising):
        compiled.enable_caching()

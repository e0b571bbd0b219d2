"""A pattern is a few conditions on columns. Here they are applied, and put into words."""

from typing import NamedTuple

import numpy as np

from fortinids.internal.arrays import Indices, Matrix
from fortinids.internal.compiled import compiled
from fortinids.model.patterns import MISSING, RARE, Bins, Codes


class Condition(NamedTuple):
    """That a column's bin is from `low` to `high`, or with `negated` that it is not."""

    column: int
    low: int
    high: int
    negated: bool = False


Pattern = tuple[Condition, ...]


def matching(pattern: Pattern, codes: Codes, rows: Indices) -> Indices:
    """Those of the `rows` that meet every condition."""
    for column, low, high, negated in pattern:
        rows = _meeting(codes, rows, column, low, high, negated)
    return rows


@compiled
def _meeting(
    codes: Codes, rows: Indices, column: int, low: int, high: int, negated: bool
) -> Indices:
    kept, count, bins = np.empty_like(rows), np.uint64(0), codes[:, column]
    for row in rows:
        code, kept[count] = bins[np.uint64(row)], row
        count += np.uint64(((code >= low) & (code <= high)) != negated)
    return kept[:count]


def simplified(pattern: Pattern) -> Pattern:
    """The same pattern, with at most one range for each."""
    ranges: dict[int, Condition] = {}
    for condition in pattern:
        if not condition.negated:
            other = ranges.get(condition.column, condition)
            low, high = max(condition.low, other.low), min(condition.high, other.high)
            ranges[condition.column] = Condition(condition.column, low, high)
    exceptions = [each for each in pattern if each.negated and each.column not in ranges]
    return (*ranges.values(), *exceptions)


def shared_categories(pattern: Pattern, codes: Codes, bins: Bins) -> Pattern:
    """The categories that all of these flows have, other than those that the pattern names."""
    named = {condition.column for condition in pattern if not condition.negated}
    shared = []
    for column in np.flatnonzero(bins.is_category).tolist():
        code = int(codes[0, column])
        if column not in named and code > RARE and (codes[:, column] == code).all():
            shared.append(Condition(column, code, code))
    return tuple(shared)


def in_words(pattern: Pattern, bins: Bins) -> str:
    """Such as "proto udp, Dst Port 53 and Packet Length Min over 1300"."""
    *others, last = (_condition_in_words(condition, bins) for condition in pattern)
    return f"{', '.join(others)} and {last}" if others else last


def _condition_in_words(condition: Condition, bins: Bins) -> str:
    column, low, high, negated = condition
    name = bins.names[column]
    if high == MISSING:
        return f"{'any' if negated else 'no'} {name}"
    if name in bins.edges:
        return f"{name} {_range_in_words(low, high, bins.edges[name])}"
    if low == RARE:
        return f"{'no' if negated else 'a'} rare {name}"
    value = next(value for value, code in bins.categories[name].items() if code == low)
    return f"{name} other than {value}" if negated else f"{name} {value}"


def _range_in_words(low: int, high: int, edges: Matrix) -> str:
    def edge(index: int) -> str:
        return np.format_float_positional(edges[index], trim="-")

    if low == high and low % 2 == 0:
        return edge(low // 2 - 1)
    limits = []
    if low > 1:
        limits.append(f"{'over' if low % 2 else 'at least'} {edge(low // 2 - 1)}")
    if high <= 2 * len(edges):
        limits.append(f"{'under' if high % 2 else 'at most'} {edge((high - 1) // 2)}")
    return " but ".join(limits) or "of any value"

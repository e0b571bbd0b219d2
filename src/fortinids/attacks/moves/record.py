"""Encoded rows by the names of their columns, and the traffic that those describe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fortinids.attacks.moves.arithmetic import Moments, per
from fortinids.attacks.moves.attacker import MTU
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.categories import UNLISTED, Category


class Layout(NamedTuple):
    """Where the encoded rows hold each column, by its dialect's key, and each quantity."""

    key: Callable[[str], str]
    numbers: Mapping[str, int]
    categories: Mapping[str, Category]
    quantities: Mapping[str, int]
    """By names such as "own.count": an attribute of `Traffic`, and one of its statistics."""


class Records:
    """Rows by column name. A column that is absent reads as 0."""

    def __init__(self, x: Values, layout: Layout) -> None:
        self.columns = x.T.astype(np.float64, order="C")
        self.layout, self.zero = layout, np.zeros(len(x))

    def __contains__(self, name: str) -> bool:
        key = self.layout.key(name)
        return key in self.layout.numbers or key in self.layout.categories

    def __getitem__(self, name: str) -> Values:
        at = self.layout.numbers.get(self.layout.key(name))
        return self.zero if at is None else self.columns[at]

    def quantity(self, name: str, otherwise: Values = None) -> Values:
        """A quantity such as "own.count", if a column records it. It is never negative."""
        at = self.layout.quantities.get(name)
        return otherwise if at is None else np.maximum(self.columns[at], 0)

    def may_be(self, name: str, word: str, number: int) -> Values:
        """Whether a column has this value, as a word or a number, or does not tell."""
        if (category := self.layout.categories.get(self.layout.key(name))) is None:
            return (self[name] == number) | (name not in self)
        texts, index = category.read(self.columns)
        names = {word, str(number), f"{number}.0", UNLISTED}
        return np.array([text is None or text.casefold() in names for text in texts], bool)[index]


@dataclass(frozen=True)
class Traffic:
    """The sizes of some flows' packets and the gaps between them, in the meter's own units.

    Each is a `Moments`, or in bounds a `Ranges`, so that one formula serves for both.
    """

    own: Any
    """The sizes of the sender's packets."""
    victim: Any
    both: Any
    own_gaps: Any
    victim_gaps: Any
    gaps: Any
    per_second: float

    @property
    def duration(self) -> Values:
        return self.gaps.total

    @cached_property
    def seconds(self) -> Values:
        return self.duration * (1 / self.per_second)


def likely_traffic(records: Records, per_second: float) -> Traffic:
    """The traffic of some records, with plain guesses for what they leave out."""
    recorded = records.quantity
    counts = _by_side(records, "count", 0.5)
    totals = _by_side(records, "total", per(counts[0], sum(counts)) if counts else 0.5)
    totals = totals or (records.zero, records.zero)
    counts = counts or (np.maximum(np.ceil(totals[0] / MTU), 1), np.ceil(totals[1] / MTU))
    own, victim = _sizes(records, counts, totals)

    spans = [recorded(f"{side}_gaps.total", records.zero) for side in ("own", "victim")]
    duration = recorded("gaps.total", np.maximum(*spans))

    def gaps(name: str, packets: Values) -> Moments:
        count = np.maximum(packets - 1, 0)
        total = recorded(f"{name}.total", duration * (count > 0))
        return _moments(records, name, count, total, *[per(total, count)] * 2)

    both = own.joined(victim)
    by_side = gaps("own_gaps", own.count), gaps("victim_gaps", victim.count)
    return Traffic(own, victim, both, *by_side, gaps("gaps", both.count), per_second)


def _by_side(records: Records, statistic: str, own_share: Values) -> tuple[Values, Values] | None:
    own, victim, both = (records.quantity(f"{s}.{statistic}") for s in ("own", "victim", "both"))
    if both is None:
        return None if own is None else (own, records.zero if victim is None else victim)
    if own is None:
        own = np.ceil(both * own_share) if victim is None else (both - victim).clip(0)
    return own, (both - own).clip(0) if victim is None else victim


def _sizes(
    records: Records, counts: tuple[Values, Values], totals: tuple[Values, Values]
) -> tuple[Moments, Moments]:
    """Where only both sides' extremes are known, each side is as uneven as they allow."""
    sides = []
    for side, count, total in zip(("own", "victim"), counts, totals, strict=True):
        mean = per(total, count)
        least = np.minimum(records.quantity("both.minimum", mean), np.floor(mean))
        most = np.minimum(records.quantity("both.maximum", mean), total - (count - 1) * least)
        most = np.maximum(most, np.ceil(mean)) * (count > 0)
        least = np.minimum(np.maximum(least, total - (count - 1) * most), mean)
        sides.append(_moments(records, side, count, total, least, most))
    return sides[0], sides[1]


def _moments(
    records: Records, name: str, count: Values, total: Values, least: Values, most: Values
) -> Moments:
    squares = records.quantity(f"{name}.std", records.zero) ** 2 * (count - 1).clip(0)
    least, most = (
        records.quantity(f"{name}.minimum", least),
        records.quantity(f"{name}.maximum", most),
    )
    return Moments(count, total, squares, least, most)

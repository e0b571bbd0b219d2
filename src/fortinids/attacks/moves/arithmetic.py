"""Statistics of packets that are known only by their statistics."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Self

import numpy as np

from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.spans import Span
from fortinids.internal.compiled import elementwise

_ROUNDING, _TINY = 1e-6, 1e-300
_FIELDS = attrgetter("count", "total", "squares", "minimum", "maximum")


def per(amount: Values, units: Values) -> Values:
    """A ratio of arrays or of spans, or 0 where there is nothing to divide by."""
    if isinstance(units, Span):
        return Span.of(amount).per(units)
    return _ratio(amount, units)


@elementwise
def _ratio(amount: float, units: float) -> float:
    return (amount if units > 0 else 0.0) / max(units, _TINY)


@elementwise
def rescaled(value: float, before: float, after: float) -> float:
    """A column's value, changed as its formula changes.

    Builds of a tool differ in their formulas. Where ours gives the old value, this gives the exact
    new one; where not, it keeps the build's own proportion. No move changes nothing.
    """
    is_known = (before > 0) & (value > 0)
    proportion = (value if is_known else 1.0) / (max(before, _TINY) if is_known else 1.0)
    return value if after == before else after * proportion


@dataclass(frozen=True)
class Moments:
    """The count, sum, spread and range of some packets' sizes, or of their gaps; 0 if none."""

    count: Values
    total: Values
    squares: Values
    """The sum of squared distances from the mean."""
    minimum: Values
    maximum: Values

    @classmethod
    def repeating(cls, value: Values, count: Values) -> Self:
        value = value * (count > 0)
        return cls(count, value * count, 0 * value, value, value)

    @cached_property
    def mean(self) -> Values:
        return per(self.total, self.count)

    @cached_property
    def std(self) -> Values:
        return np.sqrt(per(np.maximum(self.squares, 0), self.count - 1))

    def where(self, applies: Values, otherwise: Self) -> Self:
        pairs = zip(_FIELDS(self), _FIELDS(otherwise), strict=True)
        return type(self)(*(np.where(applies, ours, theirs) for ours, theirs in pairs))

    def plus(self, amount: Values) -> Self:
        amount = amount * (self.count > 0)
        total = self.total + amount * self.count
        return type(self)(
            self.count, total, self.squares, self.minimum + amount, self.maximum + amount
        )

    def spread(self, lower: Values, higher: Values) -> Self:
        """With the largest value made `higher`, and the smallest, if it is another, `lower`."""
        lower, higher = lower * (self.count > 1), higher * (self.count > 0)
        squares = (
            self.squares
            + lower * (lower + 2 * (self.mean - self.minimum))
            + higher * (higher + 2 * (self.maximum - self.mean))
            - per((higher - lower) ** 2, self.count)
        )
        minimum = self.minimum - lower + higher * (self.count == 1)
        total = self.total + higher - lower
        return type(self)(self.count, total, squares, minimum, self.maximum + higher)

    def times(self, factor: Values) -> Self:
        ends = self.minimum * factor, self.maximum * factor
        return type(self)(self.count, self.total * factor, self.squares * factor**2, *ends)

    def joined(self, other: Self) -> Self:
        count = self.count + other.count
        between = (other.mean - self.mean) ** 2 * per(self.count * other.count, count)
        # With no values, there is no smallest to compete.
        ours = self.minimum + (self.count == 0) * other.minimum
        theirs = other.minimum + (other.count == 0) * self.minimum
        return type(self)(
            count,
            self.total + other.total,
            self.squares + other.squares + between,
            np.minimum(ours, theirs),
            np.maximum(self.maximum, other.maximum),
        )

    @cached_property
    def without_largest(self) -> Self:
        """All but the largest value. The next is the least that the spread allows."""
        count = np.maximum(self.count - 1, 0)
        total = np.maximum(self.total - self.maximum, 0) * (count > 0)
        squares = self.squares - (self.maximum - self.mean) ** 2 * per(self.count, count)
        squares, mean = np.maximum(squares, 0) * (count > 1), per(total, count)
        least = np.minimum(self.minimum, mean)
        # No variance is over (most - mean)(mean - least) (Bhatia and Davis, 2000).
        most = np.minimum(mean + per(per(squares, count), mean - least), self.maximum)
        return type(self)(count, total, squares, least, np.maximum(most, mean))

    def sample(self, count: Values, *, whole: bool) -> Self:
        """So many of the values, as like all of them as can be, with a `whole` sum if asked."""
        others = count - 1
        total = np.ceil(self.mean * count - _ROUNDING) if whole else self.mean * count
        mean = per(total, count)
        most = np.maximum(np.minimum(self.maximum, total - others * self.minimum), mean)
        least = np.minimum(np.maximum(self.minimum, total - others * most), mean)
        squares = np.clip(
            per(self.squares, self.count) * count,
            (most - mean) ** 2 + (mean - least) ** 2,
            count * (most - mean) * (mean - least),
        )
        return type(self)(count, np.abs(total), squares * (count > 1), least, most * (count > 0))

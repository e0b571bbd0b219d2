"""Statistics of packets that are known only by their statistics. It runs on NumPy and on JAX."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.spans import Span

_ROUNDING = 1e-6


def per(amount: Values, units: Values) -> Values:
    """A ratio of arrays or of spans, or 0 where there is nothing to divide by."""
    if isinstance(units, Span):
        return Span.of(amount).per(units)
    xp = units.__array_namespace__()
    return amount / xp.where(units > 0, units, xp.inf)


def rescaled(value: Values, before: Values, after: Values) -> Values:
    """A column's value, changed as its formula changes.

    Builds of a tool differ in their formulas. Where ours gives the old value, this gives the exact
    new one; where not, it keeps the build's own proportion. No move changes nothing.
    """
    xp = after.__array_namespace__()
    moved = xp.where((before > 0) & (value > 0), value * per(after, before), after)
    return xp.where(after == before, value, moved)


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
        xp, variance = self.count.__array_namespace__(), per(self.squares, self.count - 1)
        return xp.sqrt(xp.where(variance > 0, variance, 1)) * (variance > 0)

    def where(self, applies: Values, otherwise: Self) -> Self:
        xp = self.count.__array_namespace__()
        pairs = ((getattr(self, f.name), getattr(otherwise, f.name)) for f in fields(self))
        return type(self)(*(xp.where(applies, ours, theirs) for ours, theirs in pairs))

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
        xp, count = self.count.__array_namespace__(), self.count + other.count
        between = (other.mean - self.mean) ** 2 * per(self.count * other.count, count)
        least = xp.where(self.count > 0, xp.minimum(self.minimum, other.minimum), other.minimum)
        return type(self)(
            count,
            self.total + other.total,
            self.squares + other.squares + between,
            xp.where(other.count > 0, least, self.minimum),
            xp.maximum(self.maximum, other.maximum),
        )

    @cached_property
    def without_largest(self) -> Self:
        """All but the largest value. The next is the least that the spread allows."""
        xp = self.count.__array_namespace__()
        count = xp.maximum(self.count - 1, 0)
        total = xp.maximum(self.total - self.maximum, 0) * (count > 0)
        squares = self.squares - (self.maximum - self.mean) ** 2 * per(self.count, count)
        squares, mean = xp.maximum(squares, 0) * (count > 1), per(total, count)
        least = xp.minimum(self.minimum, mean)
        # No variance is over (most - mean)(mean - least) (Bhatia and Davis, 2000).
        most = xp.minimum(mean + per(per(squares, count), mean - least), self.maximum)
        return type(self)(count, total, squares, least, xp.maximum(most, mean))

    def sample(self, count: Values, *, whole: bool) -> Self:
        """So many of the values, as like all of them as can be, with a `whole` sum if asked."""
        xp, others = self.count.__array_namespace__(), count - 1
        total = xp.ceil(self.mean * count - _ROUNDING) if whole else self.mean * count
        mean = per(total, count)
        most = xp.maximum(xp.minimum(self.maximum, total - others * self.minimum), mean)
        least = xp.minimum(xp.maximum(self.minimum, total - others * most), mean)
        squares = xp.clip(
            per(self.squares, self.count) * count,
            (most - mean) ** 2 + (mean - least) ** 2,
            count * (most - mean) * (mean - least),
        )
        return type(self)(count, xp.abs(total), squares * (count > 1), least, most * (count > 0))

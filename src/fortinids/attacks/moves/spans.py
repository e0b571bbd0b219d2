"""Interval arithmetic on quantities that are never negative."""

from dataclasses import dataclass

import numpy as np

from fortinids.attacks.moves.base import Values

ENDLESS = 1e80
"""Stands for no limit. It is finite so that 0 times it is 0, and far above any float32."""
_TINY = 1e-40


@dataclass(frozen=True)
class Span:
    """The least and the most that a quantity can be, for each row."""

    low: Values
    high: Values

    __array_ufunc__ = None  # So that NumPy leaves `array + span` to the span.

    @classmethod
    def of(cls, value: "Span | Values") -> "Span":
        return value if isinstance(value, Span) else cls(value, value)

    def __add__(self, other: "Span | Values") -> "Span":
        other = Span.of(other)
        return Span(self.low + other.low, self.high + other.high)

    def __sub__(self, other: "Span | Values") -> "Span":
        other = Span.of(other)
        return Span(np.maximum(self.low - other.high, 0), np.maximum(self.high - other.low, 0))

    def __mul__(self, other: "Span | Values") -> "Span":
        other = Span.of(other)
        return Span(self.low * other.low, np.minimum(self.high * other.high, ENDLESS))

    __radd__, __rmul__ = __add__, __mul__

    def per(self, units: "Span") -> "Span":
        """A ratio, which is 0 where there is nothing to divide by."""
        return Span(
            (units.low > 0) * self.low / np.maximum(units.high, _TINY),
            (units.high > 0) * np.minimum(self.high / np.maximum(units.low, _TINY), ENDLESS),
        )

    def hull(self, other: "Span | Values") -> "Span":
        """The span of a quantity that is in this one or in the other."""
        other = Span.of(other)
        return Span(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def within(self, low: Values = 0, high: Values = ENDLESS) -> "Span":
        """The span of a quantity that is in this one, and between `low` and `high` as well."""
        return Span(np.maximum(self.low, low), np.minimum(self.high, high))

    def where(self, applies: Values, otherwise: "Span | Values") -> "Span":
        other = Span.of(otherwise)
        return Span(
            np.where(applies, self.low, other.low), np.where(applies, self.high, other.high)
        )

    def widened(self, share: Values, amount: Values = 0) -> "Span":
        low = np.maximum(self.low * (1 - share) - amount, 0)
        return Span(low, self.high * (1 + share) + amount)

    def whole(self) -> "Span":
        """The span of a whole number."""
        return Span(np.ceil(self.low), np.floor(self.high))

    def meets(self, other: "Span") -> Values:
        return (self.low <= other.high) & (other.low <= self.high)


ANYTHING = Span(0.0, ENDLESS)

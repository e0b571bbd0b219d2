"""The arithmetic that the dialects share. It runs on NumPy and on JAX."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

from fortinids.attacks.moves.base import Values


def per(amount: Values, units: Values) -> Values:
    """A ratio, or 0 where there is nothing to divide by."""
    xp = units.__array_namespace__()
    return xp.where(units > 0, amount / xp.where(units > 0, units, 1), 0)


class Spread(NamedTuple):
    """The statistics of some packets' sizes, or of the gaps between them."""

    number: Values
    mean: Values
    squares: Values
    """The sum of squared distances from the mean."""
    least: Values
    most: Values

    @classmethod
    def repeating(cls, value: Values, number: Values) -> Self:
        return cls(number, value, 0 * value, value, value)

    def plus(self, amount: Values) -> Self:
        return self._replace(
            mean=self.mean + amount, least=self.least + amount, most=self.most + amount
        )

    def times(self, factor: Values) -> Self:
        scaled = (
            self.mean * factor,
            self.squares * factor**2,
            self.least * factor,
            self.most * factor,
        )
        return type(self)(self.number, *scaled)

    def joined(self, other: Self) -> Self:
        xp, number = self.number.__array_namespace__(), self.number + other.number
        gap, share = other.mean - self.mean, per(other.number, number)

        def extreme(pick: Callable[..., Values], ours: Values, theirs: Values) -> Values:
            both = xp.where(self.number > 0, pick(ours, theirs), theirs)
            return xp.where(other.number > 0, both, ours)

        return type(self)(
            number,
            self.mean + gap * share,
            self.squares + other.squares + gap**2 * self.number * share,
            extreme(xp.minimum, self.least, other.least),
            extreme(xp.maximum, self.most, other.most),
        )

    @property
    def deviation(self) -> Values:
        xp = self.number.__array_namespace__()
        variance = per(self.squares, self.number - 1)
        return xp.where(variance > 0, xp.sqrt(xp.where(variance > 0, variance, 1)), 0)


class Flow:
    """Rows by column name. A column that is absent reads as 0, and writing to it does nothing."""

    def __init__(
        self, x: Values, positions: Mapping[str, int], key: Callable[[str], str], zero: Values
    ) -> None:
        self._x, self._positions, self._key, self.zero = x, positions, key, zero
        self.xp = zero.__array_namespace__()
        self.changed: dict[int, Values] = {}

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._positions

    def __getitem__(self, name: str) -> Values:
        at = self._positions.get(self._key(name))
        if at is None:
            return self.zero
        return self.changed[at] if at in self.changed else self.zero + self._x[:, at]

    def __setitem__(self, name: str, values: Values) -> None:
        if name in self:
            self.changed[self._positions[self._key(name)]] = values

    def add(self, amount: Values, *names: str) -> None:
        for name in filter(self.__contains__, names):
            self[name] += amount

    def scale(self, factor: Values, *names: str) -> None:
        for name in filter(self.__contains__, names):
            self[name] *= factor

    def follow(self, name: str, before: Values, after: Values) -> None:
        """Change a column as its formula changes.

        Builds of a tool differ in their formulas. Where ours gives the old value, this gives the
        exact new one; where not, it keeps the build's own proportion. No move changes nothing.
        """
        if name in self:
            moved = self.xp.where(before > 0, self[name] * per(after, before), after).clip(0)
            self[name] = self.xp.where(after == before, self[name], moved)

    def spread(self, names: str, number: Values, total: Values) -> Spread:
        """`names` has a {} for the statistic, and then lists the words for min, max and std."""
        least, most, deviation = (self[name] for name in _spelt(names))
        number = self.xp.maximum(number, 0)
        squares = deviation**2 * self.xp.maximum(number - 1, 0)
        return Spread(number, per(total, number), squares, least, most)

    def follow_spread(self, names: str, before: Spread, after: Spread) -> None:
        for name, part in zip(_spelt(names), ("least", "most", "deviation"), strict=True):
            self.follow(name, getattr(before, part), getattr(after, part))


def _spelt(names: str) -> list[str]:
    pattern, _, words = names.partition(":")
    return [pattern.format(word) for word in (words or "min max std").split()]

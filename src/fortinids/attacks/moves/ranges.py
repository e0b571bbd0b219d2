"""Bounds on the statistics of some packets, and on those of any part of them."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np

from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.spans import ANYTHING, ENDLESS, Span

ROUNDING = 1e-6
"""The share by which a float32, and a few sums of them, may be off."""
_ARITHMETIC = 1e-8
"""The same for our own arithmetic, in float64."""
STATISTICS = ("count", "total", "minimum", "maximum")


class Witness(StrEnum):
    """A rule that names one piece of a split flow.

    It speaks of the victim's packets, or of the sender's if the flow was not answered.
    """

    LARGEST = "the piece with the largest packet"
    BYTES = "the piece with the most bytes"
    PACKETS = "the piece with the most packets"
    WINDOW = "the piece with the reply that gave the victim's window"
    SENT = "the piece with the sender's largest packet, even of an answered flow"


@dataclass(frozen=True)
class Ranges:
    """Bounds on the statistics of some packets' sizes, or of their gaps. Of none, each is 0."""

    count: Span
    total: Span
    minimum: Span
    maximum: Span
    average: Span = ANYTHING
    """What is known of the mean, beyond what the others tell."""

    @cached_property
    def mean(self) -> Span:
        count = self.count.within(1, np.maximum(self.count.high, 1)).where(self.count.high > 0, 1)
        found = self.total.per(count).within(self.minimum.low, self.maximum.high)
        return found.within(self.average.low, self.average.high)

    @cached_property
    def std(self) -> Span:
        """Of a sample or of a population, even if one value is counted twice."""
        least, most = (apart := self.maximum - self.minimum).low, apart.high
        found = Span(least / np.sqrt(2 * self.count.high + 2), most / np.sqrt(2))
        return found.where(self.count.high > 1, 0)

    def where(self, applies: Values, otherwise: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(otherwise, f.name)) for f in fields(self))
        return type(self)(*(ours.where(applies, theirs) for ours, theirs in pairs))

    def tidied(self) -> Self:
        """With what the sizes of the same packets tell of each other."""
        most = self.maximum.high
        count = self.count.within(np.ceil(self.total.low / np.maximum(most, 1) * (1 - ROUNDING)))
        some, any_ = count.low > 0, count.high > 0
        least = self.minimum.low * some
        others = np.maximum(count.low - 1, 0)
        total = self.total.within(self.maximum.low + others * least, count.high * most)
        mean = replace(self, count=count, total=total).mean
        maximum = self.maximum.within(mean.low * some, (total.high - others * least) * any_)
        minimum = Span(least, np.minimum(self.minimum.high, mean.high))
        total, minimum, maximum = (
            span.widened(_ARITHMETIC).whole() for span in (total, minimum, maximum)
        )
        return type(self)(count, total, minimum, maximum, self.average)

    def joined(self, other: Self) -> Self:
        def least(ranges: Ranges) -> Span:
            """With no packets, there is no smallest to compete."""
            low = np.where(ranges.count.high > 0, ranges.minimum.low, ENDLESS)
            return Span(low, np.where(ranges.count.low > 0, ranges.minimum.high, ENDLESS))

        count, ours, theirs = self.count + other.count, least(self), least(other)
        maximum = (
            self.maximum.hull(other.maximum).within(self.maximum.low).within(other.maximum.low)
        )
        minimum = Span(np.minimum(ours.low, theirs.low) * (count.low > 0), maximum.high)
        minimum = minimum.within(high=np.minimum(ours.high, theirs.high))
        # The mean is lowest, or highest, where one side has its fewest packets and one its most.
        shares = [
            a / np.maximum(a + b, 1)
            for a, b in ((self.count.low, other.count.high), (self.count.high, other.count.low))
        ]
        first, second = (self.mean * share + other.mean * (1 - share) for share in shares)
        average = first.hull(second).widened(_ARITHMETIC)
        return type(self)(count, self.total + other.total, minimum, maximum, average)

    def some(self, fewest: Values, bytes_: Values = 0, largest: Values = 0) -> Self:
        """Any of these packets: at least `fewest`, with so many bytes, and one so large."""
        least = self.minimum.low * (fewest > 0)
        return type(self)(
            Span(np.minimum(fewest, self.count.low), self.count.high),
            Span(bytes_, self.total.high),
            Span(least, self.maximum.high),
            Span(np.maximum(least, largest), self.maximum.high),
        ).tidied()

    def witnessed(self, witness: Witness, pieces: Values) -> Self:
        """Those of these packets that are in the piece which the witness names."""
        one, most_packets = np.minimum(self.count.low, 1), np.ceil(self.count.low / pieces)
        # Packets of one size cannot be told apart, so the piece with most of them is named.
        fewest = np.where(self.minimum.low == self.maximum.high, most_packets, one)
        match witness:
            case Witness.LARGEST:
                return self.some(fewest, largest=self.maximum.low)
            case Witness.BYTES:
                return self.some(fewest, np.maximum(self.total.low / pieces, self.maximum.low))
            case Witness.PACKETS:
                return self.some(most_packets)
        return self.some(one)

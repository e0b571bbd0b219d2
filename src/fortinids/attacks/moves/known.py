"""All that a record tells of its packets. What it leaves out may be anything."""

import numpy as np

from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.ranges import ROUNDING, STATISTICS, Ranges
from fortinids.attacks.moves.record import Records, Traffic
from fortinids.attacks.moves.sensor import Sensor
from fortinids.attacks.moves.spans import ANYTHING, Span


def as_written(value: Values) -> Span:
    """What a cell's true value can be, before it was rounded."""
    is_exact = (value == np.floor(value)) & (value < 2**24)
    # CIC-IDS2017 went through a spreadsheet, which kept three digits of many large numbers.
    is_shortened = (value >= 1e7) & (value == np.rint(value / 1e5) * 1e5)
    return Span.of(value).widened(np.where(is_shortened, 0.005, ROUNDING * ~is_exact))


def recorded_span(records: Records, quantity: str) -> Span:
    """What a record says of a quantity. An absent or negative value says nothing."""
    if (at := records.layout.quantities.get(quantity)) is None:
        return ANYTHING + records.zero
    return as_written(value := records.columns[at]).where(value >= 0, ANYTHING)


def _recorded_sizes(records: Records) -> tuple[Ranges, Ranges, Ranges]:
    own, victim, both = (
        Ranges(*(recorded_span(records, f"{side}.{name}") for name in STATISTICS))
        for side in ("own", "victim", "both")
    )

    def part(side: Ranges, other: Ranges) -> Ranges:
        count, total = both.count - other.count, both.total - other.total
        count = side.count.within(count.low, count.high)
        # The largest packet of all is this side's if it cannot be the other's.
        largest = both.maximum.low * (other.maximum.high < both.maximum.low)
        return Ranges(
            count,
            side.total.within(total.low, total.high),
            side.minimum.within(both.minimum.low * (count.low > 0)),
            side.maximum.within(largest, both.maximum.high),
        ).tidied()

    own = part(own, victim)
    victim = part(victim, own)
    return part(own, victim), victim, both


def both_sides(own: Ranges, victim: Ranges, known: Ranges) -> Ranges:
    """The two sides' packets together, within what is `known` of them all."""
    joined = own.joined(victim)
    pairs = ((getattr(joined, name), getattr(known, name)) for name in STATISTICS)
    count, total, least, most = (span.within(other.low, other.high) for span, other in pairs)
    return Ranges(count, total, least, most, joined.average)


def gaps_between(
    packets: Ranges, total: Span, least: Span = ANYTHING, most: Span = ANYTHING
) -> Ranges:
    """The gaps between some packets, given bounds on their sum, the least and the most."""
    count = packets.count - 1
    total = total.where(count.high > 0, 0)
    most = most.within(high=total.high).where(count.high > 0, 0)
    return Ranges(count, total, least.within(high=most.high).where(count.high > 0, 0), most)


def is_possible(*sides: Ranges) -> Values:
    spans = [getattr(side, name) for side in sides for name in STATISTICS]
    return np.logical_and.reduce([span.low <= span.high for span in spans])


def recorded_traffic(records: Records, sensor: Sensor) -> Traffic:
    """All that some records tell of their traffic."""
    own, victim, both = _recorded_sizes(records)
    both = both_sides(own, victim, both)
    totals = {n: recorded_span(records, f"{n}.total") for n in ("own_gaps", "victim_gaps", "gaps")}
    if "gaps.total" not in records.layout.quantities:
        # Each side's time is known, but not the wait between them, unless they overlap.
        longest = (totals["own_gaps"] + totals["victim_gaps"]).high + 2 * sensor.tick
        answered = Span(0, longest).where(sensor.has_handshake, ANYTHING)
        totals["gaps"] = totals["own_gaps"].where(victim.count.high == 0, answered)
    own_gaps, victim_gaps, gaps = (
        gaps_between(
            packets,
            totals[name].within(high=totals["gaps"].high + sensor.tick),
            recorded_span(records, f"{name}.minimum"),
            recorded_span(records, f"{name}.maximum"),
        )
        for name, packets in zip(totals, (own, victim, both), strict=True)
    )
    return Traffic(own, victim, both, own_gaps, victim_gaps, gaps, sensor.per_second)

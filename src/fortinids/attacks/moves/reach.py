"""Bounds on the packets of a disguised flow, however the sender spends the budget.

Nothing here guesses. Each step keeps only what is true of every set of packets that the record
could stand for, and of every disguise of those.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fortinids.attacks.moves.attacker import Attacker, Move
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.known import both_sides, gaps_between, is_possible, recorded_traffic
from fortinids.attacks.moves.ranges import Ranges, Witness
from fortinids.attacks.moves.record import Records, Traffic
from fortinids.attacks.moves.sensor import TRAILER, Sensor
from fortinids.attacks.moves.spans import ANYTHING, ENDLESS, Span

_CLOSING_PACKETS = 2
"""The sender's FIN, and their acknowledgement of the victim's."""


def most_delay(traffic: Traffic, attacker: Attacker, sensor: Sensor) -> Values:
    """The most time that the moves add to each flow, with a tick for each of its ends."""
    if Move.DELAY not in attacker.moves:
        return 0 * traffic.duration.high
    duration = np.where(sensor.is_one_way, ENDLESS, traffic.duration.high) + sensor.tick
    return sensor.most_delay(duration, attacker.stretch, attacker.seconds) + 2 * sensor.tick


def most_pieces(traffic: Traffic, attacker: Attacker, sensor: Sensor, witness: Witness) -> Values:
    """Among how many records the packets that the witness goes by can be shared out."""
    delay, longest = most_delay(traffic, attacker, sensor), traffic.duration.high
    # A record of unknown length has ended by the active timeout.
    ended = sensor.timeouts.active + traffic.duration.low
    slowed = np.where(longest < ENDLESS, longest, ended) + delay
    # A one-way record may begin after the flow's timer has.
    cuts, early_cuts = (
        (np.floor(slowed / active) + np.floor(slowed / idle) + sensor.is_one_way) * (delay > 0)
        for active, idle in (sensor.timeouts, sensor.early_timeouts)
    )
    # A timeout before the first reply splits the flow too, but parts only the sender's packets.
    cuts = attacker.limit(Move.PIECES) + (early_cuts if witness is Witness.SENT else cuts)
    return np.minimum(1 + np.maximum(cuts, early_cuts > 0), traffic.both.count.high)


@dataclass(frozen=True)
class Reach:
    """Bounds on one piece of each disguised flow. A column's bounds are worked out from this."""

    records: Records
    sensor: Sensor
    attacker: Attacker
    added: Span
    """How many packets the sender adds to this piece."""
    pieces: Values
    """The most pieces that the flow is split into; 1 to bound the flows that stay whole."""
    witness: Witness

    @cached_property
    def before(self) -> Traffic:
        return recorded_traffic(self.records, self.sensor)

    @cached_property
    def is_piece(self) -> Values:
        return self.pieces > 1

    @cached_property
    def has_credible_sizes(self) -> Values:
        """Whether any packets could have left these counts and sizes. If not, nothing follows."""
        return is_possible(self.before.own, self.before.victim, self.before.both)

    @cached_property
    def has_credible_times(self) -> Values:
        """The same for the gaps, which are negative where packets came out of order."""
        old = self.before
        times = [at for name, at in self.records.layout.quantities.items() if "gaps" in name]
        is_in_order = (self.records.columns[times] >= 0).all(axis=0)
        return is_in_order & is_possible(old.own_gaps, old.victim_gaps, old.gaps)

    def makes(self, moves: Iterable[Move]) -> Values:
        """Whether any of these moves can be made on each piece."""
        found = self.records.zero > 0
        for move in moves:
            if move is Move.PIECES:
                found = found | self.is_piece
            elif move is Move.PACKETS:
                found = found | (self.added.high > 0)
            elif move in self.attacker.moves:
                is_tcp_only = move in {Move.WINDOW, Move.OPTIONS, Move.FLAGS, Move.CLOSING}
                found = found | (self.sensor.may_be_tcp if is_tcp_only else True)
        return found

    @cached_property
    def _empty(self) -> Span:
        sensor, framing = self.sensor, self.sensor.framing
        largest = np.maximum(*map(framing.largest_empty, (sensor.may_be_tcp, sensor.is_tcp)))
        return Span(framing.smallest_empty, largest)

    @cached_property
    def _dropped(self) -> Values:
        """How many empty packets the sender may leave out, by not closing as they did."""
        old = self.before
        can = self.makes([Move.CLOSING]) & (old.own.minimum.low <= self._empty.high)
        return can * np.clip(old.own.count.high - 1, 0, _CLOSING_PACKETS)

    @cached_property
    def _holds_largest_of_all(self) -> Values:
        """Where the record does not say whose the largest packet was, it names the piece."""
        old = self.before
        known = np.maximum(
            np.maximum(old.own.maximum.low, old.victim.maximum.low), self._empty.high
        )
        return (old.both.maximum.low > known) & (self.witness is Witness.LARGEST)

    @cached_property
    def holds_replies(self) -> Values:
        """Whether the witness goes by the victim's packets."""
        is_answered = self.before.victim.count.low > 0
        return is_answered & ~self._holds_largest_of_all & (self.witness is not Witness.SENT)

    @cached_property
    def _kept(self) -> Ranges:
        """The sender's packets of the original flow that are in this piece."""
        own: Ranges = self.before.own
        empty = self._empty.high
        fewest = np.maximum(own.count.low - self._dropped, np.minimum(own.count.low, 1))
        largest = own.maximum.low * (own.maximum.low > empty)
        fewer = own.some(fewest, (own.total - self._dropped * empty).low, largest)
        own = fewer.where(self._dropped > 0, own)
        witness = (
            Witness.LARGEST if self.witness in {Witness.WINDOW, Witness.SENT} else self.witness
        )
        is_any = self.holds_replies | self._holds_largest_of_all
        piece = own.some(0).where(is_any, own.witnessed(witness, self.pieces))
        return piece.where(self.is_piece, own)

    @cached_property
    def _victim(self) -> Ranges:
        victim: Ranges = self.before.victim
        piece = victim.witnessed(self.witness, self.pieces).where(
            self.holds_replies, victim.some(0)
        )
        return piece.where(self.is_piece, victim)

    @cached_property
    def own_share(self) -> Span:
        """Bounds on the share that this piece has of anything that the sender's packets sum to."""
        return Span(1.0 * (self._kept.count.low == self.before.own.count.high), 1.0)

    @cached_property
    def victim_share(self) -> Span:
        has_all = ~self.is_piece | (self._victim.count.low == self.before.victim.count.high)
        return Span(1.0 * has_all, 1.0)

    @cached_property
    def keeps_window(self) -> Values:
        return (self.victim_share.low == 1) | self.holds_replies & (self.witness is Witness.WINDOW)

    @cached_property
    def payload(self) -> Span:
        """The bytes that the padding and the added packets carry."""
        padding = self._kept.count.high * self._padding
        return Span(0 * padding, padding + self.added.high * np.floor(self.attacker.packet_size))

    @property
    def _padding(self) -> float:
        return float(np.floor(self.attacker.limit(Move.PADDING)))

    @cached_property
    def _swing(self) -> Values:
        framing = self.sensor.framing
        may_be_filled = framing.has_headers | (self.before.own.minimum.low <= TRAILER)
        return self.makes([Move.OPTIONS]) * may_be_filled * framing.options_swing

    def _resized_packet(self, size: Span) -> Span:
        """The size of one of the sender's packets. A payload that fills its frame has no swing."""
        if self.sensor.framing.has_headers:
            return self._resized(size)
        low = size.low * ((size.low > TRAILER) | (self._swing == 0))
        return Span(low, np.maximum(size.high + self._padding, self._swing))

    def _resized(self, size: Span, fewest: Values = 1, most: Values = 1) -> Span:
        """The size of so many of the sender's packets, after any padding and options."""
        bare = np.minimum(size.low, self.sensor.framing.bare_tcp * fewest)
        low = np.maximum(size.low - self._swing * most, bare)
        return Span(low, size.high + (self._padding + self._swing) * most)

    @cached_property
    def _added(self) -> Ranges:
        some, any_ = self.added.low > 0, self.added.high > 0
        size = Span(self._empty.low * some, (self._empty.high + self.attacker.packet_size) * any_)
        return Ranges(self.added, size * self.added, size, size)

    @cached_property
    def _sizes(self) -> tuple[Ranges, Ranges]:
        kept, added, old = self._kept, self._added, self.before.both
        own = Ranges(
            kept.count,
            self._resized(kept.total, kept.count.low, kept.count.high),
            self._resized_packet(kept.minimum),
            self._resized_packet(kept.maximum),
            self._resized(kept.mean),
        ).joined(added)
        # Some meters tell more of both sides together than of either.
        is_whole = ~self.is_piece & (self._dropped == 0)
        is_large = (
            old.maximum.low > self._empty.high
        ) & ~self.is_piece | self._holds_largest_of_all
        total = self._resized(old.total, 0, kept.count.high)
        least = np.minimum(self._resized(old.minimum).low, self._empty.low)
        known = Ranges(
            Span(old.count.low * is_whole, old.count.high) + added.count,
            Span(total.low * is_whole, total.high) + added.total,
            Span(np.where(added.count.high > 0, least, self._resized(old.minimum).low), ENDLESS),
            Span(self._resized(old.maximum).low * (is_whole | is_large), ENDLESS),
        )
        return own, both_sides(own, self._victim, known)

    @cached_property
    def after(self) -> Traffic:
        old, sensor, (own, both) = self.before, self.sensor, self._sizes
        is_whole, adds = ~self.is_piece & (self._dropped == 0), self.added.high > 0
        # A clock that is read at other moments can round a gap the other way.
        tick = sensor.tick * self.makes([Move.DELAY, Move.PACKETS, Move.PIECES, Move.CLOSING])
        delay = most_delay(old, self.attacker, sensor)

        def later(span: Span, stays: Values, *, rounds: bool = False) -> Span:
            low = (span - tick * rounds).low
            return Span(low * stays, span.high + delay + tick * (rounds | adds))

        def gaps(packets: Ranges, old: Ranges, total: Span, same: Values) -> Ranges:
            least, most = (later(end, same, rounds=True) for end in (old.minimum, old.maximum))
            return gaps_between(
                packets, total, least.where(same, ANYTHING), most.where(same, ANYTHING)
            )

        duration = later(old.duration, is_whole)
        duration = duration.hull(ENDLESS).where(sensor.is_one_way & adds, duration)
        own_span = later(old.own_gaps.total, is_whole)
        own_span = own_span.hull(duration.high).where(adds, own_span)
        victim_span = later(old.victim_gaps.total, ~self.is_piece, rounds=True)
        return Traffic(
            own,
            self._victim,
            both,
            gaps(own, old.own_gaps, own_span, is_whole & ~adds),
            gaps(self._victim, old.victim_gaps, victim_span, ~self.is_piece),
            gaps(both, old.gaps, duration.within(victim_span.low), is_whole & ~adds),
            sensor.per_second,
        )

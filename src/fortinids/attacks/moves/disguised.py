"""A piece of a flow after the moves: its packets' sizes, their gaps and their flags."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fortinids.attacks.moves.arithmetic import Moments, per
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.change import (
    AT_END,
    BY_FIN,
    BY_RST,
    CLEARED,
    IN_BURST,
    IN_SILENCE,
    LEFT_OPEN,
    ON_ALL,
    ON_ONE,
    UNCHANGED,
    Change,
    Knob,
)
from fortinids.attacks.moves.record import Records, Traffic
from fortinids.attacks.moves.sensor import TCP_HEADER, TRAILER, UDP_HEADER, Sensor
from fortinids.attacks.moves.splitting import Piece

T = TypeVar("T")


@dataclass(frozen=True)
class Disguised:
    """What the moves make of some records. A column's new value is worked out from this."""

    records: Records
    sensor: Sensor
    before: Traffic
    piece: Piece
    old_header: Values
    """The usual bytes of the sender's TCP header."""
    _shared: dict[Any, Any] = field(default_factory=dict)

    def shared(self, work: Callable[["Disguised"], T]) -> T:
        """What several columns need, worked out once."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return self._shared[work]  # type: ignore[no-any-return]

    @property
    def change(self) -> Change:
        return self.piece.change

    @property
    def added(self) -> Values:
        return self.change.added

    @cached_property
    def own_share(self) -> Values:
        """The share of the sender's packets that this piece holds."""
        return 1 - per(self.before.own.count - self.piece.traffic.own.count, self.before.own.count)

    @cached_property
    def victim_share(self) -> Values:
        count = self.before.victim.count
        return 1 - per(count - self.piece.traffic.victim.count, count)

    @cached_property
    def header(self) -> Values:
        """The bytes of the sender's TCP or UDP header."""
        chosen = self.change.header
        tcp = np.where(chosen == UNCHANGED, self.old_header, chosen)
        return np.where(self.sensor.may_be_tcp, tcp, UDP_HEADER)

    @cached_property
    def padded(self) -> Moments:
        """The sizes of the piece's own packets, with their padding and options."""
        own, most, uneven = (
            self.piece.traffic.own,
            self.change.padding,
            self.change.knobs[Knob.UNEVEN],
        )
        middle = np.floor(most * (2 - 2 * uneven).clip(0, 1))
        least = np.floor(most * (1 - 2 * uneven).clip(0))
        evenly: Moments = own.plus(middle + self._growth)
        return evenly.spread(middle - least, most - middle)

    @cached_property
    def _growth(self) -> Values:
        """What the chosen options add to each packet."""
        framing, own = self.sensor.framing, self.piece.traffic.own
        options = (self.header - self.old_header) * self.sensor.may_be_tcp
        if framing.has_headers:
            return np.maximum(options, -(own.minimum - framing.bare_tcp).clip(0))
        # Options take the place of the filling that the meter had counted as payload.
        is_filled = (
            (self.old_header == TCP_HEADER) & (own.minimum == TRAILER) & (own.maximum == TRAILER)
        )
        return -options.clip(0, TRAILER) * is_filled

    @cached_property
    def added_with_data(self) -> Values:
        empty = np.floor(self.change.knobs[Knob.EMPTY] * (self.added - 1).clip(0))
        return (self.added - empty) * (self.change.size > 0)

    @cached_property
    def added_sizes(self) -> Moments:
        framing = self.sensor.framing
        empty = (framing.below + self.header) * framing.has_headers
        full = Moments.repeating(empty + self.change.size, self.added_with_data)
        return full.joined(Moments.repeating(empty, self.added - self.added_with_data))

    @cached_property
    def payload(self) -> Values:
        """All the bytes that the padding and the added packets carry."""
        own = self.piece.traffic.own
        padding = self.padded.total - own.total - self._growth * own.count
        return padding + self.added_with_data * self.change.size

    @cached_property
    def _delays(self) -> tuple[Values, Values, Values]:
        """The delay among added packets, in one pause, and over all gaps, within the timeouts."""
        (active, idle) = self.sensor.timeouts
        gaps, knobs, delay = self.piece.traffic.gaps, self.change.knobs, self.change.delay
        delay = np.where(
            self.before.duration > active, delay, np.minimum(delay, active - gaps.total)
        )
        idle = np.where(self.before.gaps.maximum > idle, idle + gaps.maximum + delay, idle)
        at_end = self.added * ((self.change.place == AT_END) | (gaps.count == 0))
        tail = np.minimum(delay * np.where(gaps.count > 0, knobs[Knob.TAIL], 1), idle * at_end)
        rest = (delay - tail) * (gaps.count > 0)
        pause = np.minimum(rest * knobs[Knob.PAUSE], (idle - gaps.maximum).clip(0))
        evenness = np.where(gaps.maximum > 0, per(gaps.total, gaps.maximum), gaps.count)
        room = (idle - gaps.maximum - pause).clip(0) * evenness
        return tail, pause, np.minimum(rest - pause, room)

    @cached_property
    def stretch(self) -> Values:
        return 1 + per(self._delays[2], self.piece.traffic.duration)

    @cached_property
    def after(self) -> Traffic:
        old, (tail, pause, even) = self.piece.traffic, self._delays
        own = self.padded.joined(self.added_sizes)
        # Gaps of no length cannot be stretched, so each gets as much.
        each = per(even, old.gaps.count) * (old.duration == 0)
        gaps, own_gaps, victim_gaps = (
            found.times(self.stretch).plus(each)
            for found in (old.gaps, old.own_gaps, old.victim_gaps)
        )
        gaps, own_gaps = gaps.spread(0, pause), own_gaps.spread(0, pause)
        silence = (gaps.total - own_gaps.total).clip(0)
        gaps, own_gaps = self._with_added(gaps, tail, 0), self._with_added(own_gaps, tail, silence)
        both = own.joined(old.victim)
        return Traffic(own, old.victim, both, own_gaps, victim_gaps, gaps, old.per_second)

    def _with_added(self, gaps: Moments, tail: Values, silence: Values) -> Moments:
        """`silence` is the time from the last of these packets to the end of the flow."""
        place, added = self.change.place, self.added
        at_end = (place == AT_END) | (self.piece.traffic.gaps.count == 0)
        parts_longest = ~at_end & (place == IN_SILENCE) & (gaps.count > 0) & (added > 0)
        gap = np.where(parts_longest, gaps.maximum / (added + 1), per(tail, added))
        silence = silence * (at_end | ((place != IN_BURST) & (gaps.count == 0)))
        first = Moments.repeating(gap + silence, np.minimum(added, 1))
        rest = Moments.repeating(gap, (added - 1).clip(0) + parts_longest)
        return gaps.without_largest.where(parts_longest, gaps).joined(first.joined(rest))

    def flagged(self, flag: str, old: Values, *, counts_added: Values = True) -> Values:
        """How many of the sender's packets have a flag, given how many of the whole flow's had."""
        change, is_tcp = self.change, self.sensor.may_be_tcp
        kept = np.ceil(old * self.own_share)
        if flag == "SYN":
            return kept * (self.piece.opens | (self.before.victim.count == 0))
        if flag in {"FIN", "RST"}:
            chosen = 1.0 * (change.closing == (BY_FIN if flag == "FIN" else BY_RST))
            # A lone packet opens the connection, and only an added one can close it.
            can_close = (change.closing != UNCHANGED) & (self.after.own.count > 1)
            return np.where(can_close, chosen, kept * self.piece.closes)
        choice = change.flags[flag]
        if flag == "ACK":
            return kept + self.added * (is_tcp & counts_added & (choice != CLEARED))
        kept += self.added_with_data * (is_tcp & counts_added & (flag == "PSH"))
        kept = np.where(choice == ON_ONE, np.maximum(kept, 1), kept * (choice != CLEARED))
        return np.where(choice == ON_ALL, self.after.own.count, kept)

    def flagged_replies(self, flag: str, old: Values) -> Values:
        """How many of the victim's packets have a flag, given how many of the whole flow's had."""
        stays = {"SYN": self.piece.opens, "FIN": self.piece.closes, "RST": self.piece.closes}
        kept = np.ceil(old * self.victim_share)
        return kept * (stays.get(flag, True) | (self.victim_share == 1))

    @cached_property
    def events(self) -> dict[str, Values]:
        """What has happened to each flow, of the things that change a category. The last wins."""
        change, piece = self.change, self.piece
        is_tcp, closing = self.sensor.may_be_tcp, change.closing
        closes = (change.closing != UNCHANGED) & (self.after.own.count > 1)
        is_answered = self.before.victim.count > 0
        return {
            "left open": is_tcp & ~piece.closes | closes & (closing == LEFT_OPEN),
            "fin": closes & (closing == BY_FIN),
            "rst": closes & (closing == BY_RST),
            "midstream": is_tcp & is_answered & ~piece.opens,
            "unanswered": ~is_tcp & is_answered & (piece.traffic.victim.count == 0),
            "garbled": (change.knobs[Knob.GARBLE] > 0.5) & (self.payload > 0),
        }

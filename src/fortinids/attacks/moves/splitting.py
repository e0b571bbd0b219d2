"""The pieces into which a sender, or a sensor's timeouts, cut a flow.

A record does not say in which order its packets came, so the pieces are our estimate. The lead
piece holds each side's largest packet, the others share the rest evenly, and the cuts fall in the
longest silences.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fortinids.attacks.moves.arithmetic import Moments, per
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.change import Change, Knob
from fortinids.attacks.moves.record import Traffic
from fortinids.attacks.moves.sensor import Sensor

_MOST_PLACED_CUTS = 3


def count_pieces(traffic: Traffic, change: Change, sensor: Sensor) -> Values:
    """How many records each flow becomes. Each has at least one of the sender's packets."""
    (active, idle), gaps = sensor.timeouts, traffic.gaps
    slowed = traffic.duration + change.delay
    pause = change.delay * change.knobs[Knob.PAUSE]
    stretch = per(slowed - pause, traffic.duration)
    # A record that is already past a timeout comes from a sensor that has another.
    by_active = np.ceil(slowed / active) * (traffic.duration <= active)
    by_idle = np.where(
        gaps.mean * stretch > idle, gaps.count + 1, 1 + (gaps.maximum * stretch + pause > idle)
    ) * (gaps.maximum <= idle)
    wanted = np.maximum(change.pieces, np.maximum(by_active, by_idle))
    return np.maximum(np.minimum(wanted, np.floor(traffic.own.count)), 1)


class Piece(NamedTuple):
    """One piece of each flow, before it is disguised."""

    traffic: Traffic
    change: Change
    """With this piece's share of the added packets and of the delay."""
    opens: Values
    closes: Values

    @property
    def is_turned(self) -> Values:
        """Whether the cut before it falls just before a reply."""
        return (self.change.knobs[Knob.TURN] > 0.5) & ~self.opens & (self.traffic.victim.count > 0)

    @classmethod
    def cut(cls, flow: Traffic, change: Change, sensor: Sensor, count: Values, nth: Values) -> Self:
        """The `nth` of `count` pieces. The lead is the 0th."""
        knobs, is_split = change.knobs, count > 1
        if not is_split.any():
            return cls(flow, change, ~is_split, ~is_split)

        def dealt(total: Values, to_lead: Values) -> Values:
            others = np.floor(per(total - to_lead + count - 1 - nth, count - 1))
            return np.where(nth == 0, to_lead, others)

        own, replies, lead = flow.own.count, flow.victim.count, knobs[Knob.LEAD]
        to_lead = np.where(lead > 0, 1 + np.floor(lead * (own - count)), np.ceil(own / count))
        replies_to_lead = np.ceil(replies * per(to_lead, own))
        sent = _sizes(flow.own, dealt(own, to_lead), nth == 0).where(is_split, flow.own)
        received = _sizes(flow.victim, dealt(replies, replies_to_lead), nth == 0)
        received = received.where(is_split, flow.victim)
        both = sent.joined(received)

        def gaps(old: Moments, sizes: Moments, longest: Values = None) -> Moments:
            wanted = (sizes.count - 1).clip(0)
            rest = old
            for cut in range(1, min(int(count.max()), _MOST_PLACED_CUTS + 1)):
                rest = rest.without_largest.where((cut < count) & (wanted < rest.count), rest)
            new = rest.sample(wanted, whole=sensor.tick >= 1)
            if longest is not None:
                new = new.times(per(longest, new.total).clip(0, 1))
            return new.where(is_split, old)

        all_gaps = gaps(flow.gaps, both)
        traffic = replace(
            flow,
            own=sent,
            victim=received,
            both=both,
            own_gaps=gaps(flow.own_gaps, sent, all_gaps.total),
            victim_gaps=gaps(flow.victim_gaps, received, all_gaps.total),
            gaps=all_gaps,
        )
        even = np.ceil(change.added / count)
        added = dealt(change.added, even + np.floor(knobs[Knob.FOCUS] * (change.added - even)))
        delay = change.delay / count
        share = change._replace(added=added, delay=np.floor(delay) if sensor.tick >= 1 else delay)
        place = (nth + np.floor(knobs[Knob.ORDER] * (count - 0.5))) % count
        return cls(traffic, share, place == 0, place == count - 1)


def _sizes(sizes: Moments, count: Values, is_lead: Values) -> Moments:
    largest = Moments.repeating(sizes.maximum, 1.0 * (is_lead & (count > 0)))
    return sizes.without_largest.sample(count - largest.count, whole=True).joined(largest)

"""Moves in the columns of Zeek's conn.log."""

from dataclasses import replace
from typing import Any

import numpy as np

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.arithmetic import per
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.change import Knob
from fortinids.attacks.moves.disguised import Disguised
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.reach import Reach
from fortinids.attacks.moves.record import Records, Traffic
from fortinids.attacks.moves.sensor import (
    IP_BYTES,
    MOST_OPTIONS,
    NEVER,
    TCP_HEADER,
    UDP_HEADER,
    Timeouts,
)
from fortinids.attacks.moves.spans import Span
from fortinids.attacks.moves.turning import Sides

STATES = {
    "left open": c.renamed(sf="s3", s2="s1", rsto="s1", sh="s0", rstos0="s0"),
    "fin": c.renamed(s1="s2", s3="sf", rsto="s2", s0="sh", rstos0="sh"),
    "rst": c.renamed(s1="rsto", s2="rsto", s3="rsto", sf="rsto", s0="rstos0", sh="rstos0"),
    "midstream": lambda _: "oth",
    "unanswered": c.renamed(sf="s0"),
}
"""What becomes of a connection's state."""
ZEEK_TIMEOUTS = (
    "as Zeek does: after a minute of silence, five minutes for TCP, and 5 s after an unanswered SYN"
)


def zeek_timeouts(moves: PacketMoves, records: Records, is_answered: Values) -> Timeouts:
    """Where the protocol is not known, the shorter of each."""
    active = np.where(moves.may_be_tcp(records) & ~is_answered, 5, NEVER)
    return Timeouts(active, np.where(moves.is_tcp(records), 300, 60))


def duration(name: str, **more: Any) -> c.Column:
    """Zeek stops the clock before the last ACK, which counts if the sender closes otherwise."""
    column = c.recorded(name, "gaps.total", **more)

    def bound(reach: Reach, old: Values) -> Span:
        assert column.bound
        span = column.bound(reach, old)
        may_have_closed = reach.sensor.may_be_tcp & (reach.before.victim.count.high > 0)
        # That ACK comes within a round trip, and the flow has lasted at least one.
        return Span(span.low, span.high * (1 + may_have_closed))

    return replace(column, bound=bound)


def _duration(traffic: Traffic) -> Values:
    return traffic.duration


def _payload(name: str, side: str) -> c.Column:
    """Zeek writes no payload for a flow of no duration, such as one of a single packet."""
    is_own = side == "own"

    def value(disguised: Disguised, old: Values) -> Values:
        sizes = getattr(disguised.before, side)
        datagrams = (sizes.total - sizes.count * (IP_BYTES.below + UDP_HEADER)).clip(0)
        was_timed, is_timed = (t.duration > 0 for t in (disguised.before, disguised.after))
        sent = np.where(was_timed | (old > 0), old, datagrams * ~disguised.sensor.may_be_tcp)
        if is_own:
            sent = sent * disguised.own_share + disguised.payload
        else:
            sent = sent * disguised.victim_share
        # A record that has a payload and no duration lacks that column, or has rounded it.
        is_written = is_timed | ~was_timed & ((old > 0) | ("duration" not in disguised.records))
        return np.where(is_written & (was_timed | is_timed | (old > 0)), sent, 0)

    def bound(reach: Reach, old: Values) -> Span:
        unwritten = getattr(reach.before, side).total.high * (reach.before.duration.low == 0)
        sent = Span(old * (reach.after.duration.low > 0), np.maximum(old, unwritten)).widened(1e-6)
        return sent * reach.own_share + reach.payload if is_own else sent * reach.victim_share

    if is_own:
        return replace(
            c.recorded(name, "own.total"),
            quantity=None,
            by=c.TRAFFIC,
            value=value,
            bound=bound,
            is_zero_without=_duration,
        )
    return replace(c.replies(name), by=c.TIMES, value=value, bound=bound, is_zero_without=_duration)


def _history(event: str, flag: str) -> c.Column:
    """A letter stands once, and again only for each tenfold repeat."""
    return c.flags(
        f"history: originator {event}",
        lambda d, old: np.minimum(d.flagged(flag, old, counts_added=False), old.clip(1)),
        flag,
    )


def _by_content(events: str, value: c.Update | None) -> c.Column:
    reason = "The sender decides which of their packets carry data, and which are sent again."
    return c.approximate(f"history: originator {events}", reason, c.COUNTS | c.CONTENT, value)


def _bare_acknowledgements(disguised: Disguised, old: Values) -> Values:
    """Padding makes data of one, and an empty added packet is another."""
    change = disguised.change
    stays = (change.padding == 0) | (change.knobs[Knob.UNEVEN] >= 0.5)
    adds = (disguised.added > disguised.added_with_data) & disguised.sensor.may_be_tcp
    return np.maximum(old * stays, adds)


class ZeekMoves(PacketMoves):
    columns = (
        c.target("proto|id.resp_p"),
        c.application("service"),
        c.state("conn_state", STATES, is_tcp_only=True),
        duration("duration", is_zero_without=_duration),
        c.recorded("orig_pkts", "own.count"),
        c.recorded("orig_ip_bytes", "own.total"),
        c.recorded("resp_pkts", "victim.count"),
        c.recorded("resp_ip_bytes", "victim.total"),
        _payload("orig_bytes", "own"),
        _payload("resp_bytes", "victim"),
        c.approximate(
            "missed_bytes",
            "A cut, or an added packet, can leave a hole in the stream.",
            c.CONTENT,
            is_tcp_only=True,
        ),
        *(_history(event, event.upper()) for event in ("syn", "fin", "rst")),
        _by_content("data", lambda d, old: np.maximum(old, d.payload > 0)),
        _by_content("ack", _bare_acknowledgements),
        _by_content("{syn-ack,resent}", None),
        *(c.reply_flag(f"history: responder {event}", "SYN") for event in ("syn", "syn-ack")),
        *(
            c.reply_flag(f"history: responder {e}", e.upper())
            for e in ("ack", "data", "fin", "rst", "resent")
        ),
    )
    required = ("orig_pkts", "orig_ip_bytes")
    protocol = "proto"
    sides = Sides({"orig_": "resp_", "originator": "responder"}, "id.resp_p")
    framing = IP_BYTES
    timeouts_in_words = ZEEK_TIMEOUTS
    caveats = ("The sender's sequence numbers, from which Zeek counts TCP payload, are honest.",)

    timeouts_of = zeek_timeouts

    def header(self, records: Records, traffic: Traffic) -> Values:
        found = per(records["orig_ip_bytes"] - records["orig_bytes"], records["orig_pkts"])
        return ((found - IP_BYTES.below) // 4 * 4).clip(TCP_HEADER, TCP_HEADER + MOST_OPTIONS)

"""Moves in the columns of nProbe's NetFlow."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.arithmetic import rescaled
from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.disguised import Disguised
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.ranges import Witness
from fortinids.attacks.moves.reach import Reach
from fortinids.attacks.moves.record import Records
from fortinids.attacks.moves.sensor import IP_BYTES, Timeouts
from fortinids.attacks.moves.spans import Span
from fortinids.attacks.moves.turning import Sides

_BITS = {"FIN": 1, "SYN": 2, "RST": 4, "PSH": 8, "ACK": 16, "URG": 32, "ECE": 64, "CWR": 128}
_BINS = {"UP_TO_128": (0, 128)} | {
    f"{low}_TO_{high}": (low, high)
    for low, high in ((128, 256), (256, 512), (512, 1024), (1024, 1514))
}


def _client_flags(disguised: Disguised) -> Values:
    records = disguised.records
    old = records["CLIENT_TCP_FLAGS" if "CLIENT_TCP_FLAGS" in records else "TCP_FLAGS"]
    return _mask(old, disguised.flagged)


def _server_flags(disguised: Disguised) -> Values:
    return _mask(disguised.records["SERVER_TCP_FLAGS"], disguised.flagged_replies)


def _bits(mask: Values) -> Values:
    return mask.clip(0, 2**16).astype(np.int32)


def _mask(old: Values, flagged: Callable[[str, Values], Values]) -> Values:
    mask = _bits(old)
    flags = (bit * (flagged(flag, 1.0 * (mask & bit > 0)) > 0) for flag, bit in _BITS.items())
    return sum(flags, mask & ~0xFF)


def _sizes(disguised: Disguised) -> list[tuple[Values, Values]]:
    """Sizes of packets before the moves, and after, with how many have each.

    All but a side's largest packet are taken to be of one size.
    """
    before = disguised.before.own, disguised.before.victim
    after = disguised.padded, disguised.added_sizes, disguised.after.victim
    return [
        (
            np.array([s for m in sides for s in (m.maximum, m.without_largest.mean)]),
            np.array([n for m in sides for n in (m.count > 0, m.without_largest.count)]),
        )
        for sides in (before, after)
    ]


def _size_bin(name: str, low: int, high: int) -> c.Column:
    def value(disguised: Disguised, old: Values) -> Values:
        before, after = disguised.before, disguised.after
        was, now = (
            (counts * ((sizes > low) & (sizes <= high))).sum(axis=0)
            for sizes, counts in disguised.shared(_sizes)
        )
        shifted = np.clip(old + now - was, old - before.own.count, old + after.own.count).clip(0)
        return np.where(disguised.own_share == 1, shifted, np.minimum(now, old + after.own.count))

    def bound(reach: Reach, old: Values) -> Span:
        # The victim's packets stay in their bins.
        fewest = np.maximum(old - reach.before.own.count.high, 0) * reach.victim_share.low
        return Span(fewest, old + reach.after.own.count.high)

    reason = "The sender's padding and added packets fall in any of the bins."
    return c.approximate(
        f"NUM_PKTS_{name}_BYTES", reason, c.SIZES, value, bound=bound, is_whole=True
    )


def _smallest_reply(reach: Reach, old: Values) -> Span:
    """The NF datasets have the victim's smallest packet here; nProbe's manual, that of all."""
    after, before = reach.after, reach.before
    of_victim = Span(old, after.victim.maximum.high).where(reach.victim_share.low == 0, old)
    of_victim = of_victim.hull(0).where(~reach.holds_replies, of_victim)
    may_be_of_all = (old > 0) & (old <= before.both.minimum.high)
    return of_victim.hull(after.both.minimum).where(may_be_of_all, of_victim)


def _throughput(names: str, formula: c.Formula) -> c.Column:
    def value(disguised: Disguised, old: Values) -> Values:
        return rescaled(old, formula(disguised.before), formula(disguised.after))

    reason = "It follows from bytes and times, by a formula that differs between exporters."
    return c.approximate(names, reason, c.TRAFFIC, value)


class NetFlowMoves(PacketMoves):
    columns = (
        c.target("PROTOCOL|L4_DST_PORT"),
        c.application("L7_PROTO", "0"),
        c.recorded("IN_PKTS", "own.count"),
        c.recorded("IN_BYTES", "own.total"),
        c.recorded("OUT_PKTS", "victim.count"),
        c.recorded("OUT_BYTES", "victim.total"),
        # The exporter of the NF datasets counts this down from 4,294,967 as a flow lengthens.
        replace(c.recorded("FLOW_DURATION_MILLISECONDS", "gaps.total"), bound=None),
        c.recorded("DURATION_IN", "own_gaps.total", is_reliable=True),
        c.recorded("DURATION_OUT", "victim_gaps.total"),
        c.recorded("LONGEST_FLOW_PKT|MAX_IP_PKT_LEN", "both.maximum"),
        c.recorded("SHORTEST_FLOW_PKT", "both.minimum"),
        replace(
            c.recorded("MIN_IP_PKT_LEN", "both.minimum"),
            value=lambda d, old: old * (d.victim_share > 0),
            bound=_smallest_reply,
            quantity=None,
        ),
        *(_size_bin(name, *edges) for name, edges in _BINS.items()),
        c.flags("CLIENT_TCP_FLAGS", lambda d, _: d.shared(_client_flags)),
        c.flags("TCP_FLAGS", lambda d, _: d.shared(_client_flags) | d.shared(_server_flags)),
        replace(c.replies("SERVER_TCP_FLAGS"), value=lambda d, _: d.shared(_server_flags)),
        c.header_field("{MIN,MAX}_TTL", Move.TTL),
        c.header_field("TCP_WIN_MAX_IN", Move.WINDOW),
        replace(
            c.reply_field("TCP_WIN_MAX_OUT", is_window=True),
            bound=lambda reach, old: Span(old * reach.keeps_window, old).hull(old),
        ),
        c.reply_field("DNS_TTL_ANSWER|FTP_COMMAND_RET_CODE"),
        c.replies("RETRANSMITTED_OUT_{BYTES,PKTS}"),
        c.approximate(
            "RETRANSMITTED_IN_{BYTES,PKTS}",
            "An added packet may repeat an earlier one.",
            c.SIZES,
            lambda d, old: old * d.own_share,
            is_whole=True,
        ),
        c.approximate(
            "DNS_QUERY_TYPE|ICMP_TYPE|ICMP_IPV4_TYPE",
            "An added packet may be of another type.",
            c.COUNTS,
        ),
        _throughput(
            "SRC_TO_DST_{AVG_THROUGHPUT,SECOND_BYTES}",
            lambda t: 8000 * t.own.total / (t.own_gaps.total + 1),
        ),
        _throughput(
            "DST_TO_SRC_{AVG_THROUGHPUT,SECOND_BYTES}",
            lambda t: 8000 * t.victim.total / (t.victim_gaps.total + 1),
        ),
        c.stretched("{SRC_TO_DST,DST_TO_SRC}_IAT_{MIN,MAX,AVG,STDDEV}"),
    )
    required = ("IN_BYTES", "IN_PKTS")
    protocol = "PROTOCOL"
    sides = Sides(
        {"IN_PKTS": "OUT_PKTS", "IN_BYTES": "OUT_BYTES", "_IN": "_OUT"}
        | {"CLIENT": "SERVER", "SRC_TO_DST": "DST_TO_SRC"},
        "L4_DST_PORT",
        alike="NUM_PKTS.*",
    )
    framing = IP_BYTES
    timeouts = Timeouts(active=120, idle=30)
    tick_seconds = 1e-3
    witness_rules = (Witness.LARGEST, Witness.BYTES, Witness.WINDOW, Witness.PACKETS, Witness.SENT)

    def has_handshake(self, records: Records) -> Values:
        both = _BITS["SYN"] | _BITS["ACK"]
        client, server = (_bits(records[f"{side}_TCP_FLAGS"]) for side in ("CLIENT", "SERVER"))
        return (client & server & both == both) & (records["IN_PKTS"] > 1)

"""Moves in CICFlowMeter's columns."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.arithmetic import Moments, per, rescaled
from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.change import IN_BURST, UNCHANGED
from fortinids.attacks.moves.disguised import Disguised
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.ranges import Witness
from fortinids.attacks.moves.reach import Reach
from fortinids.attacks.moves.record import Records, Traffic
from fortinids.attacks.moves.sensor import FRAMES, MOST_OPTIONS, PAYLOAD, TCP_HEADER, Timeouts
from fortinids.attacks.moves.spans import ANYTHING, Span
from fortinids.attacks.moves.turning import Sides

_STATISTICS = "Min Max Mean Std"
_WINDOWS = "Init Fwd Win Byts", "Init Bwd Win Byts"


def _lengths(disguised: Disguised) -> tuple[Moments, Moments]:
    """All packets' sizes, before and after. The tool counts the first packet twice."""
    old = disguised.before
    first = disguised.records["Pkt Len Mean"] * (old.both.count + 1) - old.both.total
    first = np.clip(np.round(first), old.both.minimum, old.both.maximum)
    padded = disguised.padded
    along = per(first - old.own.minimum, old.own.maximum - old.own.minimum).clip(0, 1)
    later = padded.minimum + along * (padded.maximum - padded.minimum)
    later = np.where(padded.count == 1, padded.maximum, later)
    is_own = (old.own.count > 0) & (old.own.minimum <= first) & (first <= old.own.maximum)
    later = np.where(is_own | (disguised.victim_share < 1), later, first)
    once = np.minimum(old.both.count, 1)
    return (
        old.both.joined(Moments.repeating(first, once)),
        disguised.after.both.joined(Moments.repeating(later, once)),
    )


def _length(names: str, formula: Callable[[Moments], Values], bound: c.Formula) -> c.Column:
    """A statistic of all sizes. The `bound` holds whether or not a build counts one twice."""

    def value(disguised: Disguised, old: Values) -> Values:
        before, after = disguised.shared(_lengths)
        return rescaled(old, formula(before), formula(after))

    return replace(c.derived(names, bound, c.SIZES, is_reliable=False), value=value)


def _mean_of_all(names: str) -> c.Column:
    column = _length(names, lambda sizes: sizes.mean, _mean_length)

    def value(disguised: Disguised, old: Values) -> Values:
        assert column.value
        both, new = disguised.after.both, column.value(disguised, old)
        return np.where(new == old, old, new.clip(both.minimum, both.maximum))

    return replace(column, value=value)


def _spread_of_all(names: str, bound: c.Formula, power: int) -> c.Column:
    """A power of the deviation. No build's is wider than the range of sizes allows."""
    column = _length(names, lambda sizes: sizes.std**power, bound)

    def value(disguised: Disguised, old: Values) -> Values:
        assert column.value
        both, new = disguised.after.both, column.value(disguised, old)
        widest = ((both.maximum - both.minimum) / np.sqrt(2)) ** power
        return np.where(new == old, old, np.minimum(new, widest))

    return replace(column, value=value)


def _mean_length(traffic: Traffic) -> Span:
    both = traffic.both
    mean = Span(per(both.total, both.count + 1).low, _average_size(traffic).high)
    return mean.within(both.minimum.low, both.maximum.high)


def _average_size(traffic: Traffic) -> Span:
    both = traffic.both
    twice = both.maximum.per(both.count.within(1, np.maximum(both.count.high, 1)))
    return Span(both.mean.low, both.mean.high + twice.high)


def _ratio(disguised: Disguised, old: Values) -> Values:
    """Most builds round it down."""
    before, after = (per(t.victim.count, t.own.count) for t in (disguised.before, disguised.after))
    return np.where(after == before, old, np.where(old % 1 == 0, np.floor(after), after))


def _ratio_bound(traffic: Traffic) -> Span:
    ratio = per(traffic.victim.count, traffic.own.count)
    return Span(np.floor(ratio.low), ratio.high)


def _flag(names: str, flag: str, *, is_shared: bool) -> c.Column:
    """Older builds, and in the sender's own columns most, write only the first packet's flag."""

    def value(disguised: Disguised, old: Values) -> Values:
        change = disguised.change
        counts = disguised.records["ACK Flag Cnt"] > 1 if is_shared else old > 1
        if is_shared:
            count = c.flagged_by_both(disguised, flag, old, counts_added=counts)
        else:
            count = disguised.flagged(flag, old, counts_added=counts)
        if flag == "ACK":  # An added packet may go first.
            leads = (disguised.added > 0) & (change.place == IN_BURST) & ~counts
            count = np.where(
                leads & (change.flags[flag] != UNCHANGED), change.flags[flag] > 0, count
            )
        return np.where(counts, count, np.minimum(count, np.maximum(old, 1)))

    def bound(reach: Reach, old: Values) -> Span:
        # Only in builds that write the first packet's flags do those stand under wrong names.
        stays = (reach.records["ACK Flag Cnt"] > 1) & ~reach.makes(c.COUNTS)
        return Span.of(old).where(stays, ANYTHING)

    column = c.flags(names, value)
    return replace(column, bound=bound) if flag in c.CONNECTION_FLAGS else column


def _headers(names: str, *, is_total: bool) -> c.Column:
    def bound(reach: Reach, old: Values) -> Span:
        # The tool writes stale lengths for other protocols than TCP, and some overflow.
        records, header = reach.records, Span(TCP_HEADER, TCP_HEADER + MOST_OPTIONS)
        is_sound = (
            reach.sensor.is_tcp & header.meets(Span.of(records["Fwd Seg Size Min"])) & (old > 0)
        )
        count = reach.after.own.count
        span = header * count if is_total else Span(header.low * (count.low > 0), header.high)
        return span.where(is_sound & (reach.before.own.count.low > 0), c.SIGNED)

    return replace(c.header_length(names, is_total=is_total), bound=bound, any_value=c.SIGNED)


def _own_window(reach: Reach, old: Values) -> Span:
    """A piece without any of the sender's packets may have -1."""
    return ANYTHING.hull(old).hull(-1.0 * (reach.after.own.count.low == 0))


def _victims_window(disguised: Disguised, old: Values) -> Values:
    """Without replies, the builds that count flags write 0, and the older ones -1."""
    unset = -1.0 * (disguised.records["ACK Flag Cnt"] <= 1)
    return np.where(disguised.victim_share > 0, old, unset)


def _subflow(names: str, formula: c.Formula) -> c.Column:
    """Some builds write the flow's total, and others divide it among the pauses."""

    def value(disguised: Disguised, old: Values) -> Values:
        before, after = formula(disguised.before), formula(disguised.after)
        has = disguised.records["Subflow Fwd Pkts"] > 0
        return np.where(has, rescaled(old, before, after), old)

    reason = "It depends on where the sender pauses."
    return c.approximate(names, reason, c.TRAFFIC, value, is_whole=True)


_COLUMNS = (
    c.target("Protocol|Dst Port"),
    c.recorded("Flow Duration", "gaps.total"),
    c.recorded("Tot Fwd Pkts", "own.count"),
    c.recorded("Tot Bwd Pkts", "victim.count"),
    c.recorded("TotLen Fwd Pkts", "own.total"),
    c.recorded("TotLen Bwd Pkts", "victim.total"),
    *c.statistics("Fwd Pkt Len {}", "own", _STATISTICS),
    *c.statistics("Bwd Pkt Len {}", "victim", _STATISTICS),
    c.recorded("Fwd Seg Size Avg", "own.mean"),
    c.recorded("Bwd Seg Size Avg", "victim.mean"),
    c.recorded("Pkt Len Min", "both.minimum"),
    c.recorded("Pkt Len Max", "both.maximum"),
    _mean_of_all("Pkt Len Mean"),
    _spread_of_all("Pkt Len Std", lambda t: t.both.std, 1),
    _spread_of_all("Pkt Len Var", lambda t: t.both.std * t.both.std, 2),
    _length("Pkt Size Avg", lambda s: per(s.total, s.count - 1), _average_size),
    c.recorded("Fwd IAT Tot", "own_gaps.total"),
    c.recorded("Bwd IAT Tot", "victim_gaps.total"),
    *c.statistics("Flow IAT {}", "gaps", _STATISTICS),
    *c.statistics("Fwd IAT {}", "own_gaps", _STATISTICS),
    *c.statistics("Bwd IAT {}", "victim_gaps", _STATISTICS),
    c.derived(
        "Flow Byts/s",
        lambda t: per(t.both.total, t.seconds),
        needs=lambda t: t.duration,
        is_rate=True,
    ),
    c.derived(
        "Flow Pkts/s",
        lambda t: per(t.both.count, t.seconds),
        c.TIMES,
        needs=lambda t: t.duration,
        is_rate=True,
    ),
    c.derived("Fwd Pkts/s", lambda t: per(t.own.count, t.seconds), c.TIMES),
    c.derived("Bwd Pkts/s", lambda t: per(t.victim.count, t.seconds), c.TIMES),
    replace(c.derived("Down/Up Ratio", _ratio_bound, c.COUNTS, is_reliable=False), value=_ratio),
    # Some datasets have these under each other's names, so none of them is taken as fixed.
    *(
        _flag(f"{flag} Flag Cnt", flag, is_shared=True)
        for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR")
    ),
    *(_flag(f"Fwd {flag} Flags", flag, is_shared=False) for flag in ("PSH", "URG", "RST")),
    *(c.reply_flag(f"Bwd {flag} Flags", flag) for flag in ("PSH", "URG", "RST")),
    replace(c.header_field(_WINDOWS[0], Move.WINDOW), bound=_own_window),
    replace(c.reply_field(_WINDOWS[1], is_window=True), value=_victims_window),
    _headers("Fwd Seg Size Min", is_total=False),
    _headers("Fwd Header Len", is_total=True),
    c.replies("Bwd Header Len"),
    c.data_packets("Fwd Act Data Pkts", uncounted=1),
    _subflow("Subflow Fwd Pkts", lambda t: t.own.count),
    _subflow("Subflow Fwd Byts", lambda t: t.own.total),
    _subflow("Subflow Bwd Pkts", lambda t: t.victim.count),
    _subflow("Subflow Bwd Byts", lambda t: t.victim.total),
    c.stretched("{Active,Idle} {Min,Max,Mean,Std}|Total TCP Flow Time"),
    c.bulks("{Fwd,Bwd} {Byts/b,Pkts/b,Blk Rate} Avg"),
    c.approximate(
        "ICMP {Type,Code}", "An added packet may be of another type.", c.COUNTS, any_value=c.SIGNED
    ),
)


class CICFlowMeterMoves(PacketMoves):
    """Moves on the sizes, gaps, flags and rates that the Java CICFlowMeter records."""

    columns = _COLUMNS
    required = ("Tot Fwd Pkts", "TotLen Fwd Pkts", "Flow Duration")
    protocol = "Protocol"
    sides = Sides(
        {"Fwd": "Bwd"}, "Dst Port", alike="Flow .*/s|Pkt .*", unlike=".*(Win|Header|Flags).*"
    )
    framing = PAYLOAD
    timeouts = Timeouts(active=120)
    witness_rules = (Witness.LARGEST, Witness.WINDOW, Witness.BYTES, Witness.PACKETS, Witness.SENT)
    caveats: ClassVar[tuple[str, ...]] = (
        "CICFlowMeter writes every piece. Some builds drop a flow of one packet, and no detector "
        "sees that.",
    )

    def may_be_tcp(self, records: Records) -> Values:
        if self.protocol in records or _WINDOWS[0] not in records:
            return super().may_be_tcp(records)
        return (records[_WINDOWS[0]] >= 0) | (records[_WINDOWS[1]] > 0)

    def is_tcp(self, records: Records) -> Values:
        if self.protocol in records or _WINDOWS[0] not in records:
            return super().is_tcp(records)
        return self.may_be_tcp(records)

    def header(self, records: Records, traffic: Traffic) -> Values:
        return records["Fwd Seg Size Min"].clip(TCP_HEADER, TCP_HEADER + MOST_OPTIONS)


class PythonCICFlowMeterMoves(CICFlowMeterMoves):
    """Its sizes are whole frames. Its versions differ in most formulas, and flag even UDP."""

    columns = tuple(
        replace(column, is_tcp_only=False)
        if re.fullmatch(
            "Protocol.*|Tot.* Pkts|Flow Duration|[FB]wd Pkt Len M(in|ax|ean)", column.names
        )
        else replace(column.approximate(), is_tcp_only=False, by=column.by | c.SIZES)
        for column in _COLUMNS
    )
    framing = FRAMES
    timeouts = Timeouts(active=90, idle=40)
    caveats = ()

    header = PacketMoves.header

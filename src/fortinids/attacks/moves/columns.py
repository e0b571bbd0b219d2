"""The entries of a dialect's table: who owns a column, what moves make of it, and its bounds."""

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

from fortinids.attacks.moves.arithmetic import per, rescaled
from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.moves.base import Owner, Values
from fortinids.attacks.moves.change import UNCHANGED
from fortinids.attacks.moves.disguised import Disguised
from fortinids.attacks.moves.known import as_written
from fortinids.attacks.moves.ranges import Witness
from fortinids.attacks.moves.reach import Reach
from fortinids.attacks.moves.record import Traffic
from fortinids.attacks.moves.spans import ANYTHING, ENDLESS, Span

SPLIT = frozenset({Move.PIECES})
COUNTS = SPLIT | {Move.PACKETS, Move.CLOSING}
SIZES = COUNTS | {Move.PADDING, Move.OPTIONS}
TIMES = COUNTS | {Move.DELAY}
FLAGS = COUNTS | {Move.FLAGS}
CONTENT = SPLIT | {Move.PADDING, Move.PACKETS}
TRAFFIC = SIZES | TIMES
CONNECTION_FLAGS = ("SYN", "ACK", "FIN", "RST")
"""The flags that a packet cannot change without doing something else."""

_FORMULA_ERROR = 1e-5
"""The share by which a meter's arithmetic, its printing and float32 may take a column off."""
_VICTIMS = "It describes the victim's replies, which splitting only shares out among the pieces."
_REASONS = {
    COUNTS: "The sender adds packets, and splits the flow.",
    SIZES: "The sender pads and adds packets, chooses TCP options, and splits the flow.",
    TIMES: "The sender slows down, adds packets, and splits the flow.",
    TRAFFIC: "It follows from the sizes and times of packets, some of which are the sender's.",
    SPLIT | {Move.DELAY}: "The victim's replies come later when the sender slows down.",
    SPLIT: _VICTIMS,
}
SIGNED = Span(-ENDLESS, ENDLESS)

Formula = Callable[[Traffic], Values]
Update = Callable[[Disguised, Values], Values]
Bound = Callable[[Reach, Values], Span]


@dataclass(frozen=True)
class Column:
    """One or more columns of a dialect, which the moves treat alike."""

    names: str
    """Parted by "|". Braces give several at once, as in "{Fwd,Bwd} IAT Max"."""
    owner: Owner
    reason: str
    by: frozenset[Move] = frozenset()
    """The moves that can change it."""
    value: Update | None = None
    """Its new value, from a disguise and its old value."""
    bound: Bound | None = None
    """Its bounds, from those of the traffic and its old value. Without, it takes `any_value`."""
    any_value: Span = ANYTHING
    quantity: str | None = None
    """What it records directly, such as "own.count"."""
    is_whole: bool = False
    is_tcp_only: bool = False
    is_reliable: bool = True
    """Whether it comes out much the same however a move is made."""
    needs: Formula | None = None
    """Where this is 0, the meter leaves the cell empty or writes infinity."""
    is_rate: bool = False
    """Whether it is infinity that the meter writes there."""
    is_zero_without: Formula | None = None
    """As `needs`, for an empty cell that means 0 and that `value` and `bound` see to."""
    choice: Callable[[Values], Values] | None = None
    """For a column that no packet decides: the value that a knob of its own gives, from 0 to 1."""
    becomes: Mapping[str, Callable[[str], str | None]] = field(default_factory=dict)
    """For a category: its new value after each of `Disguised.events`."""

    @property
    def spelt_out(self) -> list[str]:
        choices = (
            [
                part.split(",") if at % 2 else [part]
                for at, part in enumerate(re.split("[{}]", name))
            ]
            for name in self.names.split("|")
        )
        return ["".join(parts) for name in choices for parts in itertools.product(*name)]

    def approximate(self) -> "Column":
        """The same, for a meter whose formula we do not know: it takes its whole range."""
        return replace(self, bound=None, quantity=None, is_reliable=False)


def fixed(names: str, reason: str) -> Column:
    return Column(names, Owner.FIXED, reason)


def target(names: str) -> Column:
    return fixed(names, "It names what is attacked. With another value, it is another attack.")


def derived(
    names: str,
    formula: Formula,
    by: frozenset[Move] = TRAFFIC,
    *,
    bound: Formula | None = None,
    rounding: float = 0,
    **more: Any,
) -> Column:
    """A column with a formula. Where a record does not obey it, the column takes its whole range.

    `bound` is a wider formula, for a column whose builds differ. `rounding` is the meter's.
    """

    def bounds(reach: Reach, old: Values) -> Span:
        before, after = ((bound or formula)(t) for t in (reach.before, reach.after))
        wider = after.widened(_FORMULA_ERROR, rounding)
        is_same = (before.low == after.low) & (before.high == after.high)
        is_same &= before.high <= before.low * (1 + _FORMULA_ERROR)
        obeys = before.widened(_FORMULA_ERROR, rounding).meets(as_written(old)) & (old >= 0)
        obeys &= reach.has_credible_sizes & (reach.has_credible_times | (Move.DELAY not in by))
        return Span.of(old).where(is_same, wider).where(obeys, SIGNED)

    def value(disguised: Disguised, old: Values) -> Values:
        return rescaled(old, formula(disguised.before), formula(disguised.after))

    owner = Owner.FIXED if by == SPLIT else Owner.MOVED
    return Column(names, owner, _REASONS[by], by, value, bounds, **more)


def recorded(names: str, quantity: str, **more: Any) -> Column:
    """A column that holds a quantity of `Traffic`, such as "own.count" or "gaps.maximum"."""
    side, statistic = quantity.split(".")
    if side == "victim":
        by = SPLIT
    elif side == "victim_gaps":
        by = SPLIT | {Move.DELAY}
    else:
        by = TIMES if "gaps" in side else COUNTS if statistic == "count" else SIZES
    is_reliable = side == "victim" or statistic in {"count", "total"}
    is_reliable |= quantity in {"own.mean", "own.maximum", "both.maximum", "gaps.mean"}
    is_reliable &= side not in {"own_gaps", "victim_gaps"}
    is_whole = "gaps" not in side and statistic not in {"mean", "std"}
    options: dict[str, Any] = {
        "quantity": quantity,
        "is_whole": is_whole,
        "is_reliable": is_reliable,
    } | more
    return derived(names, attrgetter(quantity), by, **options)


def statistics(pattern: str, side: str, words: str, **more: Any) -> list[Column]:
    """The columns for a side's minimum, maximum, mean and deviation, which have these `words`."""
    pairs = zip(words.split(), ("minimum", "maximum", "mean", "std"), strict=True)
    return [recorded(pattern.replace("{}", w), f"{side}.{name}", **more) for w, name in pairs]


def tally(
    names: str, update: Callable[[Any, Values], Values], by: frozenset[Move], **more: Any
) -> Column:
    """A sum over packets. `update` gets a `Disguised` for the value, and a `Reach` for bounds."""

    def value(disguised: Disguised, old: Values) -> Values:
        return np.where(old < 0, old, update(disguised, old))

    def bound(reach: Reach, old: Values) -> Span:
        found: Span = update(reach, old).widened(_FORMULA_ERROR)
        return found.where(old >= 0, SIGNED)

    owner = Owner.FIXED if by == SPLIT else Owner.MOVED
    return Column(names, owner, _REASONS[by], by, value, bound, is_whole=True, **more)


def replies(names: str, **more: Any) -> Column:
    """A sum over the victim's packets."""
    return tally(names, lambda t, old: old * t.victim_share, SPLIT, **more)


def reply_flag(names: str, flag: str) -> Column:
    """How many of the victim's packets have a flag, or whether any has."""
    return replace(replies(names), value=lambda d, old: d.flagged_replies(flag, old))


def reply_field(names: str, *, is_window: bool = False, **more: Any) -> Column:
    """A value from one of the victim's packets. A piece without replies has 0 or -1 for it."""

    def value(disguised: Disguised, old: Values) -> Values:
        return np.where(disguised.victim_share > 0, old, old.clip(max=0))

    def bound(reach: Reach, old: Values) -> Span:
        stays = reach.keeps_window if is_window else reach.victim_share.low == 1
        return Span.of(old).where(
            stays, ANYTHING.hull(old).hull(-1.0 * ~reach.holds_replies * is_window)
        )

    return Column(names, Owner.FIXED, _VICTIMS, SPLIT, value, bound, is_tcp_only=is_window, **more)


def approximate(
    names: str, reason: str, by: frozenset[Move], value: Update | None = None, **more: Any
) -> Column:
    """A column that the sender moves in ways that we cannot bound."""
    return Column(names, Owner.MOVED, reason, by, value, is_reliable=False, **more)


def chosen(names: str, reason: str, choice: Callable[[Values], Values], **more: Any) -> Column:
    """A column to which a sender who makes any move at all can give any value."""
    return Column(
        names, Owner.SET, reason, frozenset(Move), choice=choice, is_reliable=False, **more
    )


def stretched(names: str) -> Column:
    """A statistic of times that grows as the flow slows down."""

    def value(disguised: Disguised, old: Values) -> Values:
        longer = old * disguised.stretch
        is_whole = (disguised.own_share == 1) & (disguised.victim_share == 1)
        shorter = per(disguised.piece.traffic.duration, disguised.before.duration)
        return np.where(old > 0, longer * (is_whole + ~is_whole * shorter), old)

    return approximate(names, "It depends on just when each packet is sent.", TIMES, value)


def header_field(names: str, move: Move, **more: Any) -> Column:
    """The sender's TTL, type of service or TCP window."""

    def value(disguised: Disguised, old: Values) -> Values:
        chosen = getattr(disguised.change, move)
        return np.where((chosen == UNCHANGED) | (old < 0), old, chosen)

    reason, by = "It is a field of the sender's own headers.", COUNTS | {move}
    column = Column(names, Owner.SET, reason, by, value, is_reliable=False)
    return replace(column, is_tcp_only=move is Move.WINDOW, **more)


def header_length(names: str, *, is_total: bool = False) -> Column:
    """The length of one of the sender's TCP or UDP headers, or of all together."""

    def one(disguised: Disguised, old: Values) -> Values:
        return np.where(disguised.change.header == UNCHANGED, old, disguised.change.header)

    def total(disguised: Disguised, old: Values) -> Values:
        header, packets = disguised.change.header, disguised.padded.count
        kept = np.where(header == UNCHANGED, old * disguised.own_share, header * packets)
        return kept + disguised.added * disguised.header

    reason = "The sender chooses their TCP options, and so the length of their headers."
    value, by = total if is_total else one, COUNTS | {Move.OPTIONS}
    return Column(names, Owner.SET, reason, by, value, is_whole=True, is_reliable=False)


def data_packets(names: str, *, uncounted: int = 0) -> Column:
    """How many of the sender's packets have a payload, but for the first that are `uncounted`."""

    def value(disguised: Disguised, old: Values) -> Values:
        padded, kept = disguised.padded, np.floor(old * disguised.own_share)
        is_padded = (disguised.change.padding > 0) & (padded.minimum > 0)
        return np.maximum(kept, (padded.count - uncounted) * is_padded) + disguised.added_with_data

    column = derived(names, lambda t: t.own.count.hull(0), SIZES, is_reliable=False)
    return replace(column, value=value)


def bulks(names: str) -> Column:
    reason = "A bulk is a run of four data packets or more, which the sender can break up or make."
    return approximate(
        names, reason, TRAFFIC, lambda d, old: old * ((d.own_share == 1) | (d.after.both.count > 3))
    )


def flags(names: str, value: Update, flag: str | None = None) -> Column:
    """A column that one `flag` of the sender's goes into, or any."""
    reason = "The sender sets their own flags, on added packets too, and chooses how to close."
    by = COUNTS if flag in CONNECTION_FLAGS else FLAGS
    return Column(names, Owner.SET, reason, by, value, is_tcp_only=True, is_reliable=False)


def own_flag(names: str, flag: str, *, most: float = np.inf) -> Column:
    """How many of the sender's packets have a flag, up to `most`."""
    return flags(names, lambda d, old: d.flagged(flag, old).clip(0, most), flag)


def flagged_by_both(disguised: Disguised, flag: str, old: Values, **how: Any) -> Values:
    """A count of both sides' packets with a flag. Each side is taken to have had its share."""
    traffic = disguised.before
    theirs = np.floor(old * per(traffic.victim.count, traffic.both.count))
    return disguised.flagged(flag, old - theirs, **how) + disguised.flagged_replies(flag, theirs)


def shared_flag(names: str, flag: str) -> Column:
    return flags(names, lambda d, old: flagged_by_both(d, flag, old), flag)


def state(
    names: str,
    becomes: Mapping[str, Callable[[str], str | None]],
    by: frozenset[Move] = COUNTS,
    **more: Any,
) -> Column:
    """A category that tells how far a connection got."""
    reason = "The sender chooses how the connection is closed, and where it is cut."
    return Column(names, Owner.MOVED, reason, by, becomes=becomes, is_reliable=False, **more)


def application(names: str, unknown: str | None = None) -> Column:
    """A category that the sensor tells from the payload."""
    reason = "The sensor tells it from the payload, which the sender's added bytes can mislead."
    becomes = dict.fromkeys(["midstream", "garbled"], lambda _: unknown)
    return Column(names, Owner.MOVED, reason, CONTENT, becomes=becomes, is_reliable=False)


def renamed(**values: str) -> Callable[[str], str]:
    """Changes some values of a category, and leaves the others."""
    return lambda old: values.get(old, old)


BY_BYTES = (Witness.BYTES, Witness.PACKETS)
"""The witnesses for a meter that only counts."""

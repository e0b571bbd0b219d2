"""Boxes around the disguises of encoded rows, by their dialect's table."""

from collections.abc import Callable, Sequence

import numpy as np

from fortinids.attacks.moves.attacker import Attacker, Move
from fortinids.attacks.moves.base import Bounds, Values, with_changes
from fortinids.attacks.moves.entries import Entry
from fortinids.attacks.moves.known import recorded_traffic
from fortinids.attacks.moves.ranges import Witness
from fortinids.attacks.moves.reach import Reach, most_pieces
from fortinids.attacks.moves.record import Layout, Records
from fortinids.attacks.moves.sensor import Sensor
from fortinids.attacks.moves.spans import Span
from fortinids.attacks.moves.turning import Turning
from fortinids.internal.arrays import Matrix
from fortinids.model.fitted.encoder import STATES

_BOXES_AT_ONCE = 8192


def bounds_of(
    x: Matrix,
    entries: Sequence[Entry],
    layout: Layout,
    turning: Turning,
    sensor_of: Callable[[Records], Sensor],
    attacker: Attacker,
    witness: Witness,
) -> Bounds:
    """Boxes for the whole flow, its witness, and that turned round."""
    records = Records(x, layout)
    sensor = sensor_of(records)
    traffic = recorded_traffic(records, sensor)
    pieces = most_pieces(traffic, attacker, sensor, witness)
    most = int(attacker.limit(Move.PACKETS) + 1e-9)
    row, is_piece = np.nonzero(np.stack([np.ones(len(x), bool), pieces > 1], axis=1))
    low, high = x[row], x[row]
    for start in range(0, len(row), _BOXES_AT_ONCE):
        block = slice(start, start + _BOXES_AT_ONCE)
        records = Records(low[block], layout)
        split = np.where(is_piece[block], pieces[row[block]], 1)
        added = Span(np.zeros(len(split)), np.full(len(split), float(most)))
        reach = Reach(records, sensor_of(records), attacker, added, split, witness)
        spans = {at: _span(e, at, reach) for e in entries if e.column.by for at in e.positions}
        # Rounding keeps order, so the box's rounded ends hold the rounded values too.
        low[block] = with_changes(low[block], {at: span.low for at, span in spans.items()})
        high[block] = with_changes(high[block], {at: span.high for at, span in spans.items()})
    may_turn = (traffic.victim.count.high > 0) & ~sensor.is_one_way
    turned = np.flatnonzero(is_piece & may_turn[row])
    row, ends = np.append(row, row[turned]), turning.boxes(low[turned], high[turned])
    order = np.argsort(row, kind="stable")
    return Bounds(row[order], np.vstack([low, ends[0]])[order], np.vstack([high, ends[1]])[order])


def _span(entry: Entry, at: int, reach: Reach) -> Span:
    column, old = entry.column, reach.records.columns[at]
    if not isinstance(entry.at, int):
        span = entry.at.any_value
    elif at == entry.state:
        needs = column.needs or column.is_zero_without
        may_empty = needs(reach.after).low == 0 if needs else column.bound is None
        span = Span(0, len(STATES) - 1).where(may_empty | (old > 0), old)
    elif column.bound is None:
        span = column.any_value.hull(old).hull(entry.fill * (column.needs is not None))
    else:
        span = _bounded(entry, old, reach)
    return span.where(_is_touched(entry, reach), old)


def _bounded(entry: Entry, old: Values, reach: Reach) -> Span:
    column = entry.column
    assert column.bound
    if column.needs is None:
        span = column.bound(reach, old)
    else:
        was_empty = (column.needs(reach.before).low == 0) & (old == np.float32(entry.fill))
        span = column.bound(reach, np.where(was_empty, 0, old))
        span = span.hull(entry.fill).where(column.needs(reach.after).low == 0, span)
    if column.is_whole:
        span = span.whole().where(old % 1 == 0, span)
    # Whatever the meter's quirks, a flow may stay as it is.
    return span.hull(old).where(~reach.is_piece & (reach.added.low == 0), span)


def _is_touched(entry: Entry, reach: Reach) -> Values:
    is_touched = reach.makes(entry.column.by)
    if not entry.column.is_tcp_only:
        return is_touched
    # A state also tells whether both sides of another protocol were heard.
    loses_replies = (reach.victim_share.low == 0) & ~reach.holds_replies
    loses_a_side = loses_replies | reach.is_piece & (reach.after.own.count.low == 0)
    return is_touched & (reach.sensor.may_be_tcp | loses_a_side & (not isinstance(entry.at, int)))

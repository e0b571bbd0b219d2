"""The columns of a disguised flow, by its meter's table."""

from collections.abc import Callable, Iterable

import numpy as np

from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.categories import Category
from fortinids.attacks.moves.disguised import Disguised
from fortinids.attacks.moves.entries import UNDECLARED, Entry

_EMPTY, _INFINITE = 1, 2  # Of the `STATES` of a cell.


def rewritten(entries: Iterable[Entry], disguised: Disguised) -> dict[int, Values]:
    """The new values of the entries' columns, by their positions."""
    changed: dict[int, Values] = {}
    for entry in entries:
        if not isinstance(entry.at, int):
            changed |= _category(entry, entry.at, disguised)
        elif entry.knob is not None:
            changed[entry.at] = _chosen(entry, disguised.records.columns[entry.at], disguised)
        elif entry.column.value:
            changed[entry.at] = _number(entry, disguised.records.columns[entry.at], disguised)
            if entry.state is not None:
                changed |= _state(entry, entry.state, disguised)
    return changed


def _number(entry: Entry, old: Values, disguised: Disguised) -> Values:
    column = entry.column
    assert column.value
    if column.needs is None:
        new = column.value(disguised, old)
    else:
        had, has = (column.needs(t) > 0 for t in (disguised.before, disguised.after))
        empty = np.where(had, entry.fill, old)
        new = np.where(has, column.value(disguised, old * had), empty)
    if column.is_whole:
        new = np.where(new == old, old, np.rint(new))
    return np.where(disguised.sensor.may_be_tcp, new, old) if column.is_tcp_only else new


def _state(entry: Entry, at: int, disguised: Disguised) -> dict[int, Values]:
    if (needs := entry.column.needs or entry.column.is_zero_without) is None:
        return {}
    had, has = (needs(traffic) > 0 for traffic in (disguised.before, disguised.after))
    without = _INFINITE if entry.column.is_rate else _EMPTY
    return {at: np.where(had == has, disguised.records.columns[at], without * had)}


def _chosen(entry: Entry, old: Values, disguised: Disguised) -> Values:
    """At the end of its knob, an unknown column gets its usual value."""
    assert entry.column.choice
    amount = disguised.change.knobs[entry.knob]
    new = entry.column.choice(amount)
    if entry.column is UNDECLARED:
        new = np.where(amount == 1, entry.fill, np.where(old % 1 == 0, np.floor(new), new))
    return np.where(amount > 0, new, old)


def _category(entry: Entry, category: Category, disguised: Disguised) -> dict[int, Values]:
    texts, old = category.read(disguised.records.columns)
    index = old
    if entry.knob is not None:
        amount = disguised.change.knobs[entry.knob]
        index = np.where(amount > 0, np.ceil(amount * len(texts)).astype(int) - 1, old)
    found = list(texts)
    for event, happens in disguised.events.items():
        if (become := entry.column.becomes.get(event)) is not None:
            index = np.where(happens, old + len(found), index)
            found += [text and _in_its_case(become, text) for text in texts]
    if entry.column.is_tcp_only:
        index = np.where(disguised.sensor.may_be_tcp | disguised.events["unanswered"], index, old)
    written = category.written(found, index)
    return {
        at: np.where(index == old, disguised.records.columns[at], written[at]) for at in written
    }


def _in_its_case(become: Callable[[str], str | None], old: str) -> str | None:
    """The tables are in lower case, but a user's model gets the sensor's own spelling."""
    if (new := become(old.casefold())) == old.casefold():
        return old
    return new and (new.upper() if old.isupper() else new.capitalize() if old[0].isupper() else new)

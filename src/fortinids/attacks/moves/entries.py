"""The columns of an encoder, each with its place in the rows and its entry in a meter's table."""

from collections.abc import Sequence
from math import isnan
from typing import NamedTuple

from fortinids.attacks.moves.categories import UNLISTED, Category, Coded, OneHot, Ranked
from fortinids.attacks.moves.change import Knob
from fortinids.attacks.moves.columns import SIGNED, Column, chosen
from fortinids.attacks.moves.record import Layout
from fortinids.features.encoder import Encoder
from fortinids.flows.dialects import Dialect
from fortinids.model.fitted.encoder import VerbatimEncoder

UNDECLARED = chosen(
    "",
    "We do not know this column, so we take it for the sender's.",
    lambda amount: 1e9**amount - 1,
    any_value=SIGNED,
)


class Entry(NamedTuple):
    name: str
    column: Column
    at: int | Category
    fill: float = 0
    """What stands in for an empty or infinite cell."""
    state: int | None = None
    """For a user's model: where the rows say whether the cell is empty or infinite."""
    knob: int | None = None
    """For a column with a `choice`: the amount that makes it."""

    @property
    def positions(self) -> list[int]:
        if not isinstance(self.at, int):
            return self.at.positions
        return [self.at] if self.state is None else [self.at, self.state]


def entries_of(encoder: Encoder, columns: Sequence[Column], dialect: Dialect) -> tuple[Entry, ...]:
    table = {dialect.key(name): column for column in columns for name in column.spelt_out}
    # A user's model may read a column that ours leave out as broken. Nothing follows from it.
    for key in table.keys() & dialect.broken([*map(dialect.key, encoder.numbers)]):
        table[key] = table[key].approximate()
    verbatim = encoder if isinstance(encoder, VerbatimEncoder) else None
    found = []
    for at, (name, fill) in enumerate(encoder.numbers.items()):
        state = verbatim.state_position(name) if verbatim and name in verbatim.reads else None
        column = table.get(dialect.key(name), UNDECLARED)
        found.append(
            Entry(name, column, at, fill if isnan(dialect.unset) else dialect.unset, state)
        )
    for name, values in encoder.categories.items():
        at = encoder.sources.index(name)
        category: Category = OneHot(at, (*values, *[UNLISTED] * encoder.others))
        if verbatim:
            category = Coded(at, verbatim.vocabulary(name))
        elif name in encoder.ranked:
            category = Ranked(at, values, tuple(encoder.ranks(name).tolist()))
        found.append(Entry(name, table.get(dialect.key(name), UNDECLARED), category))
    knobs = iter(range(len(Knob), len(Knob) + len(found)))
    return tuple(e._replace(knob=next(knobs)) if e.column.choice else e for e in found)


def layout_of(entries: Sequence[Entry], dialect: Dialect) -> Layout:
    numbers, categories, quantities = {}, {}, {}
    for name, column, at, *_ in entries:
        if not isinstance(at, int):
            categories[dialect.key(name)] = at
            continue
        numbers[dialect.key(name)] = at
        if column.quantity:
            quantities[column.quantity] = at
    return Layout(dialect.key, numbers, categories, quantities)

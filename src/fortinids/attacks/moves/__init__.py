"""What a real attacker does to a flow, and what that does to each dialect's columns."""

from collections.abc import Iterable

import polars as pl

from fortinids.attacks.moves.attacker import Attacker, Move
from fortinids.attacks.moves.base import Bounds, Moves, Owner, Ownership, Pieces
from fortinids.attacks.moves.declared import DeclaredMoves
from fortinids.attacks.moves.meters import MOVES
from fortinids.features.encoder import Encoder
from fortinids.flows import Flows, Schema
from fortinids.flows.dialects import DIALECTS

__all__ = [
    "MOVES",
    "Attacker",
    "Bounds",
    "Move",
    "Moves",
    "Owner",
    "Ownership",
    "Pieces",
    "missing_for_moves",
    "moves_for",
    "moves_in",
    "owners_in",
]


def moves_for(schema: Schema, encoder: Encoder, attacker: Attacker) -> Moves | None:
    """The moves on the rows of an encoder, or None if none are known."""
    dialect = DIALECTS[schema.dialect]
    positions = {dialect.key(name): at for at, name in enumerate(encoder.numbers)}
    if attacker.columns:
        return DeclaredMoves.of(attacker, dialect, positions, encoder)
    kind = MOVES.get(schema.dialect)
    if kind is None or missing_for_moves(schema, encoder.numbers):
        return None
    return kind(attacker, positions, encoder, dialect, schema.units)


def moves_in(flows: Flows, attacker: Attacker) -> Moves | None:
    """The moves that a model of these flows would be open to, or None if none are known."""
    numbers = dict.fromkeys(varying_numbers(flows), 0.0)
    return moves_for(flows.schema, Encoder(numbers=numbers, categories={}), attacker)


def owners_in(flows: Flows) -> list[Ownership]:
    """Who owns each feature of some flows, under the default budget."""
    schema, names = flows.schema, flows.features.columns
    if (kind := MOVES.get(schema.dialect)) is None:
        reason = (
            "Nothing is known of this table. Declare what an attacker can change, with --attacker."
        )
        return [Ownership(name, Owner.SET, reason, bounded=False) for name in names]
    # An owner goes with a column's name, whatever its values.
    encoder = Encoder(numbers=dict.fromkeys(names, 0.0), categories={})
    return list(kind(Attacker(), {}, encoder, DIALECTS[schema.dialect], schema.units).owners)


def varying_numbers(flows: Flows) -> list[str]:
    """The numeric columns that a classifier of these flows would use."""
    numbers = pl.col(pl.Float32)
    return [c.name for c in flows.features.select(numbers.min() < numbers.max()) if c.item()]


def missing_for_moves(schema: Schema, columns: Iterable[str]) -> list[str]:
    """The columns that the dialect's moves need, and that are ignored, absent or constant."""
    key, kind = DIALECTS[schema.dialect].key, MOVES.get(schema.dialect)
    present = set(map(key, columns))
    required = kind.required if kind else ()
    return [names for names in required if present.isdisjoint(map(key, names.split(" or ")))]

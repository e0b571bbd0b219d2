"""A table with the columns that its dialect derives, and without the records that are no flows."""

from collections.abc import Iterator, Mapping

import polars as pl

from fortinids.flows.dialects import Derived, Dialect, Role
from fortinids.flows.files.table import ROW, Table


class DerivedTable:
    def __init__(self, table: Table, dialect: Dialect) -> None:
        self._table, self._dialect = table, dialect
        self._positions = {dialect.key(c): at for at, c in reversed(list(enumerate(table.header)))}
        added = {
            name: derived
            for name, derived in dialect.derived.items()
            if dialect.key(name) not in self._positions and self._possible(derived)
        }
        self.name, self.header = table.name, [*table.header, *added]
        self._added = dict(enumerate(added.values(), len(table.header)))

    def blocks(self, wanted: Mapping[int, Role]) -> Iterator[pl.DataFrame]:
        is_flow = self._dialect.is_flow
        recipes = {str(at): self._added[at] for at in wanted if at in self._added}
        if is_flow and self._possible(is_flow):
            recipes["is flow"] = is_flow
        sources = (self._positions[key] for recipe in recipes.values() for key in recipe.sources)
        needed = dict.fromkeys(sources, Role.INGREDIENT)
        needed |= {at: role for at, role in wanted.items() if at not in self._added}
        built = [self._build(recipe).alias(name) for name, recipe in recipes.items()]
        for block in self._table.blocks(needed, self._dialect):
            full = block.with_columns(built) if built else block
            if "is flow" in recipes:
                others = full[ROW].filter(full["is flow"].ne_missing(True))
                self._table.damaged.append(("not a flow record", others.to_list()))
                full = full.filter("is flow")
            yield full

    def _possible(self, derived: Derived) -> bool:
        return all(key in self._positions for key in derived.sources)

    def _build(self, derived: Derived) -> pl.Expr:
        columns = (pl.col(str(self._positions[key])) for key in derived.sources)
        texts = (column.cast(pl.String).str.strip_chars() for column in columns)
        return derived.build(*(text.str.strip_suffix(".0") for text in texts))

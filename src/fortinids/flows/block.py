"""One block of records, with its columns under their keys, each read once in the form needed."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from fortinids.flows.cells import Numbers, as_numbers, places_among
from fortinids.flows.columns import Match, Matcher
from fortinids.flows.connections import MEASURED, PORTS
from fortinids.flows.decimals import DecimalMark
from fortinids.flows.dialects import Derived, Role
from fortinids.io.records import DAMAGE, FEW_ROWS, UNREADABLE_CELL, Records, Use, nulls

_MAY_BE_NUMBERS = (Role.NUMBER, Role.UNDECIDED)


class Block:
    """The cells that a match needs."""

    def __init__(
        self,
        records: Records,
        matcher: Matcher,
        match: Match,
        decimal_mark: DecimalMark,
    ) -> None:
        self._dialect, self._names = matcher.dialect, matcher.names
        self._ports = {matcher.roles.get(role) for role in PORTS}
        self._numbers: dict[str, Numbers] = {}
        self._derived: dict[Derived, pl.Series] = {}
        uses = self._uses(matcher, match)
        places = {key: match.positions.get(key, []) for key in uses}
        cells = records.cells({at: uses[key] for key in uses for at in places[key]})
        self._has_lost_cells = records.has_lost_cells
        self.damage, self.height = cells[DAMAGE], cells.height
        self.cells = {
            key: _merged([cells[str(at)] for at in places[key]], self.height) for key in uses
        }
        """Each column as the file has it, but with a decimal point in its numbers."""
        texts = [k for k, c in self.cells.items() if uses[k] is Use.NUMBER and c.dtype == pl.String]
        respelt = decimal_mark.respell({self._names[key]: self.cells[key] for key in texts})
        self.cells |= {key: respelt[self._names[key]] for key in texts}

    def numbers(self, key: str) -> Numbers:
        if key not in self._numbers:
            is_port = key in self._ports or key.endswith("port")
            self._numbers[key] = as_numbers(self.cells[key], is_port=is_port)
        return self._numbers[key]

    def lost_cells(self, key: str) -> pl.Series | None:
        """Marks the cells of a text column whose content could not be told."""
        if not self._has_lost_cells or key not in self.cells or self.cells[key].dtype != pl.String:
            return None
        return self.cells[key].eq_missing(UNREADABLE_CELL)

    def can_derive(self, recipe: Derived) -> bool:
        return self.cells.keys() >= set(recipe.sources)

    def derive(self, recipes: Mapping[str, Derived]) -> dict[str, pl.Series]:
        """Work out several columns at once."""
        if new := [recipe for recipe in recipes.values() if recipe not in self._derived]:
            keys = dict.fromkeys(key for recipe in new for key in recipe.sources)
            sources = {key: self._source(key) for key in keys}
            columns = derived_columns(new, sources, set(filter(self._is_number, keys)))
            self._derived |= zip(new, columns, strict=True)
        return {name: self._derived[recipe] for name, recipe in recipes.items()}

    def _source(self, key: str) -> pl.Series:
        if not self._is_number(key):
            return self.cells[key]
        values, unreadable = self.numbers(key)
        return values if unreadable is None else values.set(unreadable, float("nan"))

    def _is_number(self, key: str) -> bool:
        return self._dialect.role(self._names[key]) is Role.NUMBER

    def _uses(self, matcher: Matcher, match: Match) -> dict[str, Use]:
        uses = dict.fromkeys(matcher.identity, Use.IDENTITY) | dict.fromkeys(match.labels, Use.TEXT)
        recipes = [how for how in matcher.roles.values() if isinstance(how, Derived)]
        recipes += [*self._dialect.is_flow, *self._dialect.carried.values()]
        for recipe in (*recipes, *match.derived.values()):
            for key in recipe.sources if match.positions.keys() >= set(recipe.sources) else ():
                uses[key] = Use.NUMBER if self._is_number(key) else uses.get(key, Use.TEXT)
        for role, held in matcher.roles.items():
            if isinstance(held, str):
                uses[held] = Use.NUMBER if role in MEASURED else uses.get(held, Use.IDENTITY)
        for key, kind in match.features.items():
            if key not in match.derived:
                uses[key] = Use.NUMBER if kind in _MAY_BE_NUMBERS else Use.TEXT
        return uses


def derived_columns(
    recipes: Sequence[Derived], sources: Mapping[str, pl.Series], numbers: Collection[str]
) -> pl.DataFrame:
    """A column for each recipe. The `sources` are text, but for the `numbers`."""
    first, *others = sources.values()
    if not others and not numbers and len(first) > FEW_ROWS:
        distinct = first.cast(pl.String).unique().drop_nulls()
        if len(distinct) < len(first) / 4:  # Then each text is worth working out only once.
            places = places_among(distinct, first.cast(pl.String)).cast(pl.UInt32)
            each = dict.fromkeys(sources, distinct.clone().extend(nulls(1)))
            return _built(recipes, each, numbers)[places.fill_null(len(distinct))]
    return _built(recipes, sources, numbers)


def _built(
    recipes: Sequence[Derived], sources: Mapping[str, pl.Series], numbers: Collection[str]
) -> pl.DataFrame:
    texts = pl.col([key for key in sources if key not in numbers]).cast(pl.String)
    tidy = pl.LazyFrame(sources).with_columns(texts.str.strip_chars().str.strip_suffix(".0"))
    built = (r.build(*map(pl.col, r.sources)).alias(str(at)) for at, r in enumerate(recipes))
    return tidy.select(built).collect(engine="in-memory")


def _merged(columns: list[pl.Series], height: int) -> pl.Series:
    if len(columns) <= 1:
        return columns[0] if columns else nulls(height)
    return pl.DataFrame(columns).select(pl.coalesce(pl.all())).to_series()

"""Reading one flow from memory in microseconds, where nothing about it needs the parser's care."""

import functools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fortinids.errors import InputError
from fortinids.flows.block import derived_columns
from fortinids.flows.cells import as_word, finite_features
from fortinids.flows.columns import Matcher
from fortinids.flows.completeness import carried_columns
from fortinids.flows.dialects import Derived, Role, header_for
from fortinids.flows.flows import Schema
from fortinids.internal.arrays import Matrix
from fortinids.io.frames import FrameRecords
from fortinids.io.json_records import mapping_records
from fortinids.io.records import File

_NUMBERS = frozenset({int, float, type(None), np.int64, np.int32, np.float64, np.float32})
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_KEPT_HEADERS, _KEPT_DERIVATIONS = 256, 4096

Row = Sequence[Any]


class Features(NamedTuple):
    """One row of `Flows.features`, in the order of the schema."""

    numbers: Matrix
    categories: list[str | None]


class _Unusual(Exception):
    """The parser might refuse this flow, skip it, warn of it, or respell one of its cells."""


class SingleReader:
    """Reads one flow as `FlowReader` would, but with each header matched only once."""

    def __init__(self, like: Schema) -> None:
        self._like = like
        self._headers: dict[tuple[bool, tuple[str, ...]], _Header] = {}

    def __reduce__(self) -> tuple[type, tuple[Schema]]:
        return SingleReader, (self._like,)

    def features(self, source: object) -> Features | None:
        """Those of a dictionary or of a polars frame of one row. None if it is for `FlowReader`."""
        row: Row
        if isinstance(source, dict):
            key, row = (True, tuple(source)), [*source.values(), None]
        elif isinstance(source, pl.DataFrame) and source.height == 1:
            key, row = (False, tuple(source.columns)), (*source.row(0), None)
        else:
            return None
        if dict in map(type, row):
            return None
        try:
            if (header := self._headers.get(key)) is None:
                if len(self._headers) >= _KEPT_HEADERS:
                    self._headers.clear()
                header = self._headers[key] = _Header(self._like, *key)
            return header.features(row)
        except (_Unusual, InputError, OverflowError):
            return None


class _Header:
    """Where a schema's features are in the rows under one header. A row ends with an extra None."""

    def __init__(self, like: Schema, is_sparse: bool, names: Sequence[str]) -> None:
        file, cells = File("", Counter(), header_for), dict.fromkeys(names, 0)
        records = (
            mapping_records(file, [cells]) if is_sparse else FrameRecords(file, pl.DataFrame(cells))
        )
        matcher = Matcher(like)
        matcher.start(records)
        match, dialect = matcher.match(records), matcher.dialect
        order = {str(name).strip(): at for at, name in enumerate(names)}  # JSON has its own.
        if match.lacking or sorted(records.header) != sorted(order) or len(order) < len(names):
            raise _Unusual
        if any(len(found) > 1 for found in match.positions.values()):
            raise _Unusual
        self._dialect, self._units, self._derived = dialect, like.units, match.derived
        self._at = {
            key: order[records.header[found[0]]] if found else len(names)
            for key, found in match.positions.items()
        }
        self._numeric = {key for key in self._at if dialect.role(matcher.names[key]) is Role.NUMBER}
        self._sources = functools.cache(self._sources_of)
        self._derive = functools.lru_cache(_KEPT_DERIVATIONS)(self._worked_out)
        self._recipes = tuple(match.derived.values())
        self._is_flow = next(filter(self._can_derive, dialect.is_flow), None)
        needed = {*match.features, *self._sources(self._recipes)} - match.derived.keys()
        self._carried = [
            (self._at[key], rule)
            for key, rule in carried_columns(matcher).items()
            if key in needed and (rule is None or self._can_derive(rule))
        ]
        # The derived features follow the row's own cells.
        places = self._at | {key: len(names) + at for at, key in enumerate(match.derived, 1)}
        self._number_keys, self._category_keys = (
            list(map(dialect.key, columns)) for columns in (like.numbers, like.categories)
        )
        self._numbers = [places[key] for key in self._number_keys]
        self._categories = [places[key] for key in self._category_keys]
        self._measured = [at for at in self._numbers if at < len(names)]

    def features(self, row: Row) -> Features:
        if all(row[at] is None for at in self._measured):
            raise _Unusual
        if self._is_flow and not self._derived_from(row, self._is_flow)[0]:
            raise _Unusual
        for at, rule in self._carried:
            if not _has_a_value(row[at]) and (rule is None or self._derived_from(row, rule)[0]):
                raise _Unusual
        if self._recipes:
            row = (*row, *self._derived_from(row, *self._recipes))
        cells = [row[at] for at in self._numbers]
        if not _NUMBERS.issuperset(map(type, cells)):
            cells = list(map(_number, cells))
        numbers = finite_features(np.array(cells, float), self._dialect.unset)
        texts = (_text(row[at]) for at in self._categories)
        features = Features(numbers, [None if text is None else as_word(text) for text in texts])
        if self._units and self._units_shown(features) not in (None, self._units):
            raise _Unusual
        return features

    def _units_shown(self, features: Features) -> str | None:
        columns = {}
        for key in self._dialect.unit_columns:
            if key in self._number_keys:
                columns[key] = pl.Series(features.numbers[self._number_keys.index(key), None])
            elif key in self._category_keys:
                text = features.categories[self._category_keys.index(key)]
                columns[key] = pl.Series([text], dtype=pl.String)
        return self._dialect.units(columns)

    def _can_derive(self, recipe: Derived) -> bool:
        return self._at.keys() >= set(recipe.sources)

    def _sources_of(self, recipes: tuple[Derived, ...]) -> Mapping[str, bool]:
        """The columns that the recipes need, each with whether it is a number."""
        return {key: key in self._numeric for recipe in recipes for key in recipe.sources}

    def _derived_from(self, row: Row, *recipes: Derived) -> Row:
        sources = self._sources(recipes).items()
        cells = ((_number if is_number else _text)(row[self._at[k]]) for k, is_number in sources)
        return self._derive(recipes, *cells)

    def _worked_out(self, recipes: tuple[Derived, ...], *cells: float | str | None) -> Row:
        sources = {
            key: pl.Series([cell], dtype=pl.Float64 if is_number else pl.String)
            for (key, is_number), cell in zip(self._sources(recipes).items(), cells, strict=True)
        }
        row = derived_columns(recipes, sources, self._numeric).row(0)
        if any(isinstance(cell, float) and math.isnan(cell) for cell in row):
            raise _Unusual
        return row


def _number(cell: Any) -> float | None:
    if type(cell) in _NUMBERS or (isinstance(cell, str) and _DECIMAL.fullmatch(cell)):
        return None if cell is None else float(cell)
    raise _Unusual


def _text(cell: object) -> str | None:
    # How other floats are spelt depends on their column's precision.
    is_small_whole = type(cell) is float and cell.is_integer() and abs(cell) < 1e6
    if cell is None or is_small_whole or type(cell) in (str, int):
        return None if cell is None else str(cell)
    raise _Unusual


def _has_a_value(cell: object) -> bool:
    if isinstance(cell, float | np.floating):
        return not math.isnan(cell)
    return cell is not None and as_word(str(cell)) is not None

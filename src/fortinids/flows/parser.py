"""From records to typed rows of flows, with an account of every row, column and cell."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np
import polars as pl

from fortinids.errors import InputError
from fortinids.flows.account import Account
from fortinids.flows.block import Block
from fortinids.flows.cells import (
    Numbers,
    as_features,
    as_identity,
    as_text,
    mapped,
    verbatim_numbers,
    verbatim_text,
)
from fortinids.flows.columns import Match, Matcher
from fortinids.flows.completeness import Completeness
from fortinids.flows.connections import MEASURED, PORTS, column_for
from fortinids.flows.decimals import DecimalMark
from fortinids.flows.dialects import Derived, Role, header_for
from fortinids.flows.dialects.base import FAMILY_KEYS
from fortinids.flows.flows import NUMBER_OF_ROW
from fortinids.flows.inference import Tally
from fortinids.flows.labels import DETAIL, LABEL, Known, LabelCounts, Meaning
from fortinids.internal.arrays import Mask
from fortinids.internal.prefetch import prefetch
from fortinids.io.formats import records_in
from fortinids.io.frames import BLOCK_ROWS
from fortinids.io.records import Records, nulls
from fortinids.io.sources import Sources, Stream, is_piped

UNREADABLE, FILE = " unreadable", " file"


class Parser:
    """Turns the records of files of one format into tables with a row for each flow.

    A table has the features and the identity columns under their names. Beside them stand
    `NUMBER_OF_ROW`, `FILE`, `LABEL`, `DETAIL`, `UNREADABLE` and a `column_for` each common role.
    A feature that is undecided stays as the file has it.
    """

    def __init__(self, matcher: Matcher, *, counts_labels: bool, first_row: int = 0) -> None:
        self.matcher, self.account = matcher, Account(left_out=matcher.left_out)
        self.next_row = first_row
        self.units = matcher.schema.units if matcher.schema else None
        self.is_verbatim = bool(matcher.schema and matcher.schema.verbatim)
        self.labels = LabelCounts()
        self.features: list[dict[str, Role]] = []
        """For each file that had flows, its features by name."""
        self.derived: dict[str, tuple[str, ...]] = {}
        """The features that were worked out, each with the names of its sources."""
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        """What the undecided features have held."""
        self._counts_labels, self._files = counts_labels, 0

    def tables(self, sources: Sources) -> Iterator[pl.DataFrame]:
        is_short = isinstance(sources, dict | pl.DataFrame) and len(sources) <= BLOCK_ROWS
        is_ahead = not (is_short or is_piped(sources))
        records = records_in(sources, self.account.skipped, header_for)
        with closing(prefetch(records) if is_ahead else records) as blocks:
            files = itertools.groupby(blocks, key=lambda records: records.file)
            tables = (table for _, of_file in files for table in self._read_file(of_file))
            yield from prefetch(tables) if is_ahead else tables
        if not isinstance(sources, Stream):
            self.matcher.check_named_columns(self.account.source)
            self.account.check_any_rows()

    def meaning(self, benign: Sequence[str]) -> Meaning:
        """What the labels mean, once all have been read. `benign` are those that the user names."""
        like = self.matcher.schema
        known = Known(benign, like.label, like.benign, like.families) if like else Known(benign)
        meaning = self.labels.meaning(self.account.source, self.matcher.dialect, known)
        for pair, family in meaning.families.items():
            self.account.labels[family] += self.labels.pairs[pair]
        return meaning

    def _read_file(self, blocks: Iterator[Records]) -> Iterator[pl.DataFrame]:
        matcher, first = self.matcher, next(blocks)
        file, self._files = first.file, self._files + 1
        self.account.files += [file.name] * (file.name not in self.account.files[-1:])
        if self.account.rows:
            matcher.check_dialect(first)
        decimal_mark = DecimalMark(file, first.favours_decimal_comma)
        completeness, header = Completeness(matcher), None
        features: dict[str, Role] = {}
        held: list[pl.DataFrame] = []
        units_checked, last_label = False, None
        for records in itertools.chain([first], blocks):
            yield from held
            if records.header != header:
                if not self.account.rows:
                    self._start(records)
                header, match = records.header, matcher.match(records)
            block = Block(records, matcher, match, decimal_mark)
            table, held = self._table(block, match, completeness), []
            if table.height:
                features |= match.features
                units_checked = units_checked or self._check_units(file.name, table, match)
                last_label = table[LABEL][-1]
                # A small file that is to be refused should not give scores first.
                if completeness.missing and not file.is_live:
                    held = [table]
                else:
                    yield table
        if completeness.missing and matcher.schema and not file.is_live:
            raise matcher.lack_of(file.name, completeness.missing)
        yield from held
        self._note_features(features, completeness.missing)
        self.labels.last_in_file += [last_label] if last_label and first.may_be_cut else []

    def _start(self, records: Records) -> None:
        matcher = self.matcher
        matcher.start(records)
        roles = matcher.roles.items()
        self.account.roles = {role: matcher.names[k] for role, k in roles if isinstance(k, str)}

    def _table(self, block: Block, match: Match, completeness: Completeness) -> pl.DataFrame:
        names, first_row = self.matcher.names, self.next_row
        self.next_row += block.height
        rows = pl.Series(NUMBER_OF_ROW, np.arange(first_row, self.next_row), pl.Int64)
        why_not = self._why_no_flow(block, match)
        is_flow = why_not.is_null()
        features, unreadable = self._features(block, match, is_flow)
        unreadable |= completeness.check(block, match, is_flow)
        unreadable = {names[key]: marks & is_flow for key, marks in unreadable.items()}
        nothing = nulls(block.height)
        label, detail = [*(as_text(block.cells[k]) for k in match.labels), nothing, nothing][:2]
        identity = {names[key]: as_identity(block.cells[key]) for key in self.matcher.identity}
        table = pl.DataFrame(
            identity
            | features
            | self._connections(block)
            | {NUMBER_OF_ROW: rows, LABEL: label, DETAIL: mapped(detail, _unless_measured)}
            | {UNREADABLE: names_marked(unreadable, nothing)}
            | {FILE: pl.Series(np.full(block.height, self._files, np.uint32))}
        )
        if not is_flow.all():
            for reason in why_not.drop_nulls().unique().sort():
                self.account.skip(reason, rows.filter(why_not == reason))
            table = table.filter(is_flow)
        self.account.rows += table.height
        self.account.unreadable += Counter({n: int(marks.sum()) for n, marks in unreadable.items()})
        if match.labels:
            self.labels.column = self.labels.column or names[match.labels[0]]
            self.labels.details_may_be_other |= match.labels[-1] in FAMILY_KEYS
        if self._counts_labels:
            self.labels.add(self.account.source, table)
        return table

    def _why_no_flow(self, block: Block, match: Match) -> pl.Series:
        """Null for each record that is a flow."""
        measured = {k: role for k, role in match.features.items() if k not in match.derived}
        numbers = [block.numbers(key) for key, role in measured.items() if role is Role.NUMBER]
        others = [block.cells[key] for key, role in measured.items() if role is not Role.NUMBER]
        is_other = _holds_no_measurement(numbers, others)
        if rule := next(filter(block.can_derive, self.matcher.dialect.is_flow), None):
            is_other = is_other | ~block.derive({"": rule})[""].fill_null(False).to_numpy()
        if not np.any(is_other):
            return block.damage
        return block.damage.set(
            block.damage.is_null() & pl.Series(np.atleast_1d(is_other)), "not a flow record"
        )

    def _features(
        self, block: Block, match: Match, is_flow: pl.Series
    ) -> tuple[dict[str, pl.Series], dict[str, pl.Series]]:
        """The features by name, and by key the marks on their cells that cannot be read."""
        names, derived = self.matcher.names, block.derive(match.derived)
        for key, recipe in match.derived.items():
            self.derived[names[key]] = tuple(names[source] for source in recipe.sources)
        features, numbers, unreadable = {}, {}, dict[str, pl.Series]()
        for key, role in match.features.items():
            column = derived[key] if key in derived else block.cells[key]
            if role is Role.CATEGORY and self.is_verbatim:
                features[names[key]] = verbatim_text(column)
            elif role is Role.CATEGORY:
                features[names[key]] = as_text(column, lower=True)
            elif role is Role.NUMBER:
                numbers[key] = _derived_numbers(column) if key in derived else block.numbers(key)
            else:
                features[names[key]] = column
                read = _derived_numbers(column) if key in derived else block.numbers(key)
                self.tallies[names[key]].add(column, read, is_flow)
        sources = [key for recipe in match.derived.values() for key in recipe.sources]
        for key in dict.fromkeys([*match.features, *sources, *match.labels]):
            if key in numbers or match.features.get(key) is not Role.UNDECIDED:
                marks = numbers[key].unreadable if key in numbers else block.lost_cells(key)
                unreadable |= {} if marks is None else {key: marks}
        named = {names[key]: read for key, read in numbers.items()}
        if self.is_verbatim:
            typed = verbatim_numbers(named)
        else:
            typed, infinite = as_features(named, self.matcher.dialect.unset)
            self.account.infinite_values += infinite
        return features | {column.name: column for column in typed}, unreadable

    def _connections(self, block: Block) -> dict[str, pl.Series]:
        dialect, roles = self.matcher.dialect, self.matcher.roles
        recipes = {r: how for r, how in roles.items() if isinstance(how, Derived)}
        columns = block.derive({r: how for r, how in recipes.items() if block.can_derive(how)})
        for role, key in roles.items():
            if not isinstance(key, str):
                columns.setdefault(role, nulls(block.height).cast(pl.Float64))
            elif role in MEASURED:
                values = block.numbers(key).values
                columns[role] = values.fill_null(dialect.unset) if values.has_nulls() else values
            else:
                columns[role] = block.numbers(key).values if role in PORTS else block.cells[key]
        return {column_for(role): column for role, column in columns.items()}

    def _check_units(self, file: str, table: pl.DataFrame, match: Match) -> bool:
        """Whether the table showed its units. If so, they must be those known so far."""
        decided = [key for key, role in match.features.items() if role is not Role.UNDECIDED]
        found = self.matcher.dialect.units({k: table[self.matcher.names[k]] for k in decided})
        if found and self.units and found != self.units:
            raise InputError(
                f"{file} has {found}, but {self.matcher.others} have {self.units}. The columns "
                "have the same names and other meanings: export both with one version and the same "
                "settings."
            )
        self.units = self.units or found
        return found is not None

    def _note_features(self, features: Mapping[str, Role], missing: Sequence[str]) -> None:
        """Keep a file's features, but for those that rest on a column that it lacks."""
        dialect, names = self.matcher.dialect, self.matcher.names
        lost = set(missing) | {
            dialect.key(name)
            for name, recipe in dialect.derived.items()
            if set(missing).intersection(recipe.sources)
        }
        for key in lost.intersection(features):
            self.account.left_out[names[key]] = "is empty, though the flows should have it"
        if features and not self.matcher.schema:
            self.features.append({names[k]: role for k, role in features.items() if k not in lost})


def _holds_no_measurement(numbers: Sequence[Numbers], others: Sequence[pl.Series]) -> Mask | bool:
    """Marks the rows that are empty, or have words in the numbers' places and no number."""
    if len(numbers) + len(others) < 3 or not all(read.values.has_nulls() for read in numbers):
        return False
    has_no_number = np.all([read.values.is_null() for read in numbers], axis=0)
    has_no_other = np.all([column.is_null() for column in others], axis=0)
    words = np.sum([read.unreadable for read in numbers if read.unreadable is not None], axis=0)
    return np.asarray(has_no_number & ((words > 1) | (has_no_other & (words == 0))))


def names_marked(marks: Mapping[str, pl.Series], before: pl.Series) -> pl.Series:
    """For each row, the names that mark it after those it had `before`, or null."""
    if not marks:
        return before
    names = (pl.when(pl.lit(marked)).then(pl.lit(name)) for name, marked in marks.items())
    listed = pl.concat_str(pl.lit(before), *names, separator="; ", ignore_nulls=True)
    return pl.select(listed.replace("", None)).to_series()


def _derived_numbers(column: pl.Series) -> Numbers:
    if not column.dtype.is_float():
        return Numbers(column)
    unreadable = column.is_nan().fill_null(False)
    return Numbers(column, unreadable if unreadable.any() else None)


def _unless_measured(detail: str) -> str | None:
    """A second label that is a number names no family, though 0 and 1 may tell the class."""
    return None if re.fullmatch(r"(?![01]$)[-+.\de]*\d", detail) else detail

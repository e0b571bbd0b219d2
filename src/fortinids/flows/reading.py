"""Reading flows: all at once with their labels, or block by block for scoring."""

import logging
from collections.abc import Collection, Iterator, Mapping

import polars as pl
import polars.selectors as cs

from fortinids.errors import InputError, listing
from fortinids.flows.cells import as_category, as_number, as_text, role_shown_by
from fortinids.flows.columns import FEATURE_ROLES, Column, Matcher
from fortinids.flows.dialects import Role
from fortinids.flows.dialects.base import LABEL_KEYS
from fortinids.flows.files import ROW, TOO_FEW, TOO_MANY, Sources, Table, tables_in
from fortinids.flows.labels import BENIGN, find_benign, name_families
from fortinids.flows.table import Account, Flows, Schema

# Header names are trimmed, so no column of a file can be called one of these.
_LABEL, _DETAIL, _ROW = " label", " detail", " row"

log = logging.getLogger(__name__)


def read_flows(
    sources: Sources,
    *,
    label: str | None = None,
    benign: str | Collection[str] = (),
    ignore: str | Collection[str] = (),
    like: Schema | None = None,
) -> Flows:
    """Read labelled flows of one format.

    Args:
        sources: Files, folders, globs or data frames.
        label: The column of labels, if it has no usual name.
        benign: The labels that mean benign, if they are not the usual ones.
        ignore: Columns that must not become features.
        like: The schema of a model or of other flows, whose columns these must have.
    """
    matcher = Matcher(like, _strings(ignore))
    account = Account(left_out=matcher.left_out)
    blocks: list[pl.DataFrame] = []
    roles: dict[str, Role] = {}
    for table in tables_in(sources):
        columns = matcher.columns(table)
        at = matcher.label_position(table, label)
        label_name = table.header[at]
        others = {name: column for name, column in columns.items() if column.position != at}
        features = {name: c for name, c in others.items() if c.role in FEATURE_ROLES}
        account.left_out |= {n: c.role.value for n, c in others.items() if n not in features}
        roles |= {name: column.role for name, column in features.items()}
        wanted = features | {_LABEL: Column(at, Role.LEAK)} | _detail(others, matcher)
        blocks += _blocks(table, wanted, matcher, account)
    matcher.check_ignored(account.source)
    _check_any_rows(sum(block.height for block in blocks), account)

    roles = _shared_features(roles, blocks, account)
    frame = pl.concat(blocks, how="diagonal_relaxed")
    del blocks
    undecided = {
        name: role_shown_by(frame[name]) for name in roles if roles[name] is Role.UNDECIDED
    }
    account.left_out |= {n: role.value for n, role in undecided.items() if role is Role.IDENTITY}
    roles = {name: role for name, role in (roles | undecided).items() if role in FEATURE_ROLES}
    frame = _typed(frame, {name: roles[name] for name in undecided if name in roles}, account)

    dialect = matcher.dialect
    labelled = frame.filter(~pl.col(_LABEL).str.to_lowercase().is_in(list(dialect.unlabelled)))
    account.skipped["no label"] += frame.height - labelled.height
    # Features go in the order of their keys, so that the order in the file changes nothing.
    names = sorted(roles, key=dialect.key)
    table_of_features = labelled.select(cs.by_name(names))
    _count(table_of_features, account)
    _finish(account, rows=labelled.height)
    if not names:
        raise InputError(f"{account.source} has no column to learn from besides the label.")

    benign_labels = find_benign(
        account.source,
        labelled[_LABEL],
        dialect,
        given=_strings(benign),
        learnt=like.benign if like else (),
        families=like.families if like else (),
    )
    details = labelled.get_column(_DETAIL, default=None)
    family = name_families(labelled[_LABEL], details, benign_labels, dialect)
    schema = Schema(
        dialect=dialect.name,
        numbers=tuple(name for name in names if roles[name] is Role.NUMBER),
        categories=tuple(name for name in names if roles[name] is Role.CATEGORY),
        label=label_name,
        benign=tuple(sorted(benign_labels)),
        families=tuple(sorted(set(family.unique()) - {BENIGN})),
    )
    return Flows(table_of_features.rechunk(), family, schema, account)


def stream_flows(
    sources: Sources, like: Schema, account: Account
) -> Iterator[tuple[pl.Series, pl.DataFrame, pl.DataFrame]]:
    """Yield blocks of record numbers, features and identity columns, and fill in `account`.

    Record numbers run on from file to file. The identity columns are those of the first file.
    """
    matcher = Matcher(like)
    identity: list[str] | None = None
    records = rows = 0
    for table in tables_in(sources):
        columns = matcher.columns(table)
        if identity is None:
            identity = [name for name, c in columns.items() if name and c.role is Role.IDENTITY]
        features = {name: c for name, c in columns.items() if c.role in FEATURE_ROLES}
        present = {name: columns[name] for name in identity if name in columns}
        absent = [pl.lit(None, pl.String).alias(name) for name in identity if name not in columns]
        for block in _blocks(table, features | present, matcher, account):
            values = block.select(cs.by_name(features))
            _count(values, account)
            rows += block.height
            numbers = block[_ROW].cast(pl.Int64) + records
            yield numbers, values, block.with_columns(absent).select(cs.by_name(identity))
        records += table.records
    _finish(account, rows=rows)


def _blocks(
    table: Table, wanted: Mapping[str, Column], matcher: Matcher, account: Account
) -> Iterator[pl.DataFrame]:
    account.files.append(table.name)
    roles = {name: column.role for name, column in wanted.items()}
    positions = {column.position: column.role for column in wanted.values()}
    renamed = [pl.col(str(column.position)).alias(name) for name, column in wanted.items()]
    for block in table.blocks(positions, matcher.dialect.key):
        yield _typed(block.select(*renamed, pl.col(ROW).alias(_ROW)), roles, account)
    account.skipped += table.skipped
    if (misfits := table.skipped[TOO_MANY] + table.skipped[TOO_FEW]) > max(table.records / 2, 1):
        raise InputError(
            f"{table.name}: {misfits:,} of {table.records:,} rows do not have the header's "
            f"{len(table.header)} cells. Check that the header names every column."
        )


def _typed(frame: pl.DataFrame, roles: Mapping[str, Role], account: Account) -> pl.DataFrame:
    """Give each column the type of its role, and skip the rows with text in place of a number."""

    def typed(name: str, role: Role) -> pl.Expr:
        column = cs.by_name(name).as_expr()
        if role is Role.NUMBER:
            return as_number(column, kinds[name]).alias(name)
        if role is Role.UNDECIDED:
            return column
        return as_category(column) if role is Role.CATEGORY else as_text(column)

    kinds = frame.schema
    frame = frame.lazy().with_columns(typed(name, role) for name, role in roles.items()).collect()
    for name, role in roles.items():
        if role is Role.NUMBER and (unreadable := frame[name].null_count()):
            account.skipped[f"text in place of a number in {name!r}"] += unreadable
            frame = frame.filter(frame[name].is_not_null())
    return frame


def _detail(columns: Mapping[str, Column], matcher: Matcher) -> dict[str, Column]:
    """A second label column, which may name the family where the first only says "attack"."""
    by_key = {matcher.dialect.key(name): column for name, column in columns.items()}
    keys = (matcher.dialect.key(name) for name in LABEL_KEYS)
    return next(({_DETAIL: by_key[key]} for key in keys if key in by_key), {})


def _shared_features(
    roles: Mapping[str, Role], blocks: list[pl.DataFrame], account: Account
) -> dict[str, Role]:
    shared = set(roles).intersection(*(block.columns for block in blocks))
    if len(shared) < len(roles) / 2:
        raise InputError(
            f"{account.source}: the files share only {len(shared)} of their {len(roles)} "
            "columns. Give files with the same columns."
        )
    if partial := [name for name in roles if name not in shared]:
        account.left_out |= dict.fromkeys(partial, "is not in every file")
        log.warning("Left out %s: not in every file.", listing(partial, most=4))
    return {name: role for name, role in roles.items() if name in shared}


def _count(features: pl.DataFrame, account: Account) -> None:
    numbers = (column for column in features if column.dtype == pl.Float32)
    account.missing_values += sum(int(column.is_nan().sum()) for column in numbers)


def _finish(account: Account, *, rows: int) -> None:
    account.rows = rows
    _check_any_rows(rows, account)
    if account.skipped:
        log.warning("%s: skipped some rows (%s).", account.source, account.skipped_in_words())


def _check_any_rows(rows: int, account: Account) -> None:
    account.skipped = +account.skipped
    if not rows:
        why = f" (skipped: {account.skipped_in_words()})" if account.skipped else ""
        raise InputError(
            f"{account.source} has no usable rows{why}. Give a file with one flow per row, "
            "and with labels unless it is only to be scored."
        )


def _strings(values: object) -> list[str]:
    many = isinstance(values, Collection) and not isinstance(values, str)
    return [str(value) for value in (values if many else [values])]  # type: ignore[attr-defined]

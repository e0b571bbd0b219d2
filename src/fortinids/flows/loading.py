"""Reading flows into memory, and letting their values decide what the header leaves open."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal, TypedDict, Unpack

import polars as pl

from fortinids.errors import InputError, choices, listing
from fortinids.flows.cells import as_features, as_identity, as_numbers, as_text
from fortinids.flows.columns import Matcher
from fortinids.flows.connections import PORTS, check_roles
from fortinids.flows.dialects import ANY_TABLE, FEATURE_ROLES, Role
from fortinids.flows.dialects.base import LABEL_KEYS, plain, words
from fortinids.flows.flows import NUMBER_OF_ROW, Flows, Schema
from fortinids.flows.inference import counts_rows, role_shown_by
from fortinids.flows.labels import BENIGN, DETAIL, LABEL, Meaning, holds_labels
from fortinids.flows.leaks import is_copy, is_measurement
from fortinids.flows.parser import UNREADABLE, Parser, names_marked
from fortinids.flows.reader import as_flows, strings
from fortinids.flows.sampler import Sampler
from fortinids.flows.times import Clock
from fortinids.io.sources import Sources

MAX_ROWS = 1_000_000
_MAX_CELLS = 150_000_000

log = logging.getLogger(__name__)

Labels = Literal["needed", "if any", "as found", "ignored"]
"""What becomes of rows without a label. They are skipped if labels are `needed`, and also `if any`
row has one. They stay, with no family, `as found`. If labels are `ignored`, no row has one."""


class Reading(TypedDict, total=False):
    """The options of every verb that reads flows."""

    label: str | None
    """The column of labels, if it has no usual name."""
    benign: str | Collection[str]
    """The labels that mean benign, if they are not the usual ones."""
    ignore: str | Collection[str]
    """Columns that must not become features."""
    keep: str | Collection[str]
    """Columns that are left out by default, and should be features all the same."""
    roles: Mapping[str, str] | None
    """The columns of the time, the hosts and so on, such as {"source": "client"}, if not found."""
    max_rows: int | None
    """Past this many rows, a seeded sample is kept. By default, a million."""


def read_flows(
    sources: Sources,
    *,
    labels: Labels = "needed",
    like: Schema | None = None,
    reviewed: bool = False,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Flows:
    """Read flows of one format into memory.

    Args:
        sources: Files, folders, globs or data frames.
        labels: See `Labels`.
        like: A schema whose columns the flows must have.
        reviewed: Whether trusted flows come with these. `benign` may then be meant for those alone.
        seed: Picks the sample, if there are more rows than fit.
        reading: See `Reading`.
    """
    parser = _parser_for(like, labels, reading)
    account, matcher = parser.account, parser.matcher
    table = _sample(parser, sources, reading.get("max_rows"), seed, by_label=labels != "ignored")
    benign = strings(reading.get("benign", ()))
    if labels == "ignored":
        meaning, label = Meaning({}, set(like.benign if like else ())), None
    else:
        meaning, label = None, parser.labels.column
        if label is None and benign and not reviewed:
            raise InputError(
                f"{account.source} has no column of labels for --benign. Name it with --label."
            )

    more_identity: list[str] = []
    if like is None:
        table, roles = _settled(table, parser)
        more_identity = [name for name, role in roles.items() if role is Role.IDENTITY]
    meaning = meaning or parser.meaning(benign)
    family = meaning.of(table)
    if like is None:
        roles |= _leaks(table, roles, family, parser)
        _leave_out(roles, parser, has_labels=label is not None or labels == "ignored")
        # Features go in the order of their keys, so that the order in the file changes nothing.
        names = sorted(roles, key=matcher.dialect.key)
        numbers = tuple(name for name in names if roles[name] is Role.NUMBER)
        categories = tuple(name for name in names if roles[name] is Role.CATEGORY)
    else:
        numbers, categories = like.numbers, like.categories
    is_plain = matcher.dialect is ANY_TABLE
    schema = Schema(
        dialect=matcher.dialect.name,
        units=parser.units,
        numbers=numbers,
        categories=categories,
        label=label,
        benign=tuple(sorted(meaning.benign)),
        families=tuple(sorted(account.labels.keys() - {BENIGN})),
        roles=tuple(r for r in account.roles.items() if is_plain or r[0] in matcher.given_roles),
        verbatim=parser.is_verbatim,
        derived=like.derived if like else tuple(sorted(parser.derived.items())),
    )
    clock = Clock(matcher.dialect.has_twelve_hour_clock)
    flows = as_flows(table.rechunk(), parser, schema, family, clock, more_identity)
    if labels == "needed" or (labels == "if any" and account.labels):
        account.skip_unlabelled(label)
        if family.has_nulls():
            flows = flows[family.is_not_null().arg_true().to_numpy()]
    account.report()
    return flows


def _parser_for(like: Schema | None, labels: Labels, reading: Reading) -> Parser:
    for key in reading.keys() - Reading.__annotations__:
        raise InputError(f"There is no option {key!r}. {choices(key, Reading.__annotations__)}")
    if (limit := reading.get("max_rows")) is not None and limit < 1000:
        raise InputError(f"max_rows cannot be {limit}. Give at least 1,000.")
    roles = {str(role): str(name) for role, name in dict(reading.get("roles") or {}).items()}
    check_roles(roles)
    label = reading.get("label")  # pandas may name a column by a number.
    ignore, keep = strings(reading.get("ignore", ())), strings(reading.get("keep", ()))
    matcher = Matcher(like, None if label is None else str(label), ignore, keep, roles)
    parser = Parser(matcher, counts_labels=labels != "ignored")
    parser.account.skipped_records = []
    return parser


def _sample(
    parser: Parser, sources: Sources, limit: int | None, seed: int, *, by_label: bool
) -> pl.DataFrame:
    sampler = Sampler(limit or MAX_ROWS, seed, by_label=by_label)
    for table in parser.tables(sources):
        own_columns = sum(not name.startswith(" ") for name in table.columns)
        sampler.limit = limit or min(MAX_ROWS, _MAX_CELLS // (own_columns + 3))
        sampler.add(table)
    table = sampler.rows()
    parser.account.sampled = table.height if table.height < parser.account.rows else None
    return table


def _shared_features(parser: Parser) -> dict[str, Role]:
    account, files = parser.account, parser.features
    roles = {name: role for features in files for name, role in features.items()}
    partial = [name for name in roles if not all(name in features for features in files)]
    if len(partial) > len(roles) / 2:
        raise InputError(
            f"{account.source}: the files share only {len(roles) - len(partial)} of their "
            f"{len(roles)} columns. Give files with the same columns."
        )
    if partial:
        account.left_out |= dict.fromkeys(partial, "is not in every file")
        log.warning("Left out %s: not in every file.", listing(partial, most=4))
    return {name: role for name, role in roles.items() if name not in partial}


def _settled(table: pl.DataFrame, parser: Parser) -> tuple[pl.DataFrame, dict[str, Role]]:
    """Give each undecided column the role and the type that its values show."""
    matcher, account, roles = parser.matcher, parser.account, _shared_features(parser)
    key = matcher.dialect.key
    kept, ports = set(map(key, matcher.keep)), {matcher.roles.get(role) for role in PORTS}
    numbers, texts = {}, []
    for name in [name for name, role in roles.items() if role is Role.UNDECIDED]:
        column, tally = table[name], parser.tallies[name]
        read = as_numbers(column, is_port=key(name) in ports or key(name).endswith("port"))
        roles[name] = role_shown_by(column, read, tally, kept=key(name) in kept)
        if roles[name] is Role.NUMBER:
            numbers[name] = read
            account.unreadable += Counter({name: tally.texts})
        else:
            is_category = roles[name] is Role.CATEGORY
            texts.append(as_text(column, lower=True) if is_category else as_identity(column))
    typed, infinite = as_features(numbers, matcher.dialect.unset)
    account.infinite_values += infinite
    marks = {name: read.unreadable for name, read in numbers.items() if read.unreadable is not None}
    marked = names_marked(marks, table[UNREADABLE]).alias(UNREADABLE)
    return table.with_columns(*typed, *texts, marked), roles


def _leaks(
    table: pl.DataFrame, roles: Mapping[str, Role], family: pl.Series, parser: Parser
) -> dict[str, Role]:
    """The features whose values give them away. What a sensor is known to measure is never one."""
    matcher, key = parser.matcher, parser.matcher.dialect.key
    kept = set(map(key, matcher.keep))
    labels = [table[LABEL], table[DETAIL], family, family != BENIGN]
    is_attack = labels[-1] if family.count() else None
    found = {}
    for name in parser.tallies:
        is_known = key(name) in matcher.roles.values() or is_measurement(name)
        column = table[name]
        if roles.get(name) is Role.CATEGORY and holds_labels(column):
            # Learning from an unnoticed label column would give a detector that only reads it.
            if key(name) not in kept:
                found[name] = Role.LEAK
            elif plain(name) in LABEL_KEYS:
                source = parser.account.source
                raise InputError(f"{source}: column {name!r} holds labels. Leave out --keep.")
        elif roles.get(name) not in FEATURE_ROLES or key(name) in kept or is_known:
            continue
        elif is_copy(column, labels, is_attack):
            found[name] = Role.COPY
        elif roles[name] is Role.NUMBER and counts_rows(column, table[NUMBER_OF_ROW]):
            found[name] = Role.COUNTER
    return found


def _leave_out(roles: Mapping[str, Role], parser: Parser, *, has_labels: bool) -> None:
    """Say which columns their values have ruled out. Refuse if one may be the missing label."""
    account = parser.account
    ruled_out = {name: role for name, role in roles.items() if role not in FEATURE_ROLES}
    account.left_out |= {name: role.value for name, role in ruled_out.items()}
    for name, why in account.left_out.items() if not has_labels else ():
        if why == Role.LEAK and (name in ruled_out or "label" in words(name)):
            raise InputError(
                f"{account.source}: column {name!r} seems to hold labels. If so, name it "
                "with --label. If not, name it with --keep or --ignore."
            )
    if len(ruled_out) == len(roles):
        raise InputError(f"{account.source} has no column to learn from. Give a table of flows.")
    if ruled_out:
        reasons = "; ".join(f"{name!r} {role.value}" for name, role in list(ruled_out.items())[:8])
        log.warning("%s: left out columns (%s). --keep brings one back.", account.source, reasons)

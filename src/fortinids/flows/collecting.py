"""Reading flows into memory."""

import logging
from collections.abc import Collection
from typing import Literal, TypedDict, Unpack

import polars as pl

from fortinids.errors import InputError, choices, listing
from fortinids.flows.cells import role_shown_by
from fortinids.flows.columns import FEATURE_ROLES, Matcher
from fortinids.flows.dialects import Role
from fortinids.flows.dialects.base import LABEL_KEYS, plain, words
from fortinids.flows.files import Sources
from fortinids.flows.labels import BENIGN, DETAIL, LABEL, holds_labels
from fortinids.flows.reading import Labelling, Reader
from fortinids.flows.sampler import Sampler
from fortinids.flows.table import NUMBER_OF_ROW, Flows, Schema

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
    """Read flows of one format. With `like`, they must have that schema's columns.

    If they are `reviewed`, `benign` may be meant for the labels of the trusted flows alone.
    """
    for key in reading.keys() - Reading.__annotations__:
        raise InputError(f"There is no option {key!r}. {choices(key, Reading.__annotations__)}")
    label, limit = reading.get("label"), reading.get("max_rows")
    if limit is not None and limit < 1000:
        raise InputError(f"max_rows cannot be {limit}. Give at least 1,000.")
    ignore = strings(reading.get("ignore", ()))
    keep = strings(reading.get("keep", ()))
    if labels == "ignored":
        reader = Reader(Matcher(like, ignore if label is None else [*ignore, str(label)], keep))
    else:
        reader = Reader(
            Matcher(like, ignore, keep), Labelling(label, strings(reading.get("benign", ())))
        )
    account, sampler, shared = reader.account, Sampler(limit or MAX_ROWS, seed), None
    account.skipped_records = []
    for block in reader.blocks(sources):
        shared = set(block.columns) & (shared or set(block.columns))
        sampler.limit = limit or min(MAX_ROWS, _MAX_CELLS // block.width)
        sampler.add(block if LABEL in block else block.with_columns(_no_labels()))
    frame = sampler.rows()
    account.sampled = frame.height if frame.height < account.rows else None
    frame, roles = _settled(frame, _shared_features(reader, shared or ()), reader, labels)

    if reader.label is None and labels != "ignored" and reading.get("benign") and not reviewed:
        raise InputError(
            f"{account.source} has no column of labels for --benign. Name it with --label."
        )
    naming = reader.naming()
    # Features go in the order of their keys, so that the order in the file changes nothing.
    names = sorted(roles, key=reader.matcher.dialect.key)
    schema = Schema(
        dialect=reader.matcher.dialect.name,
        units=reader.units,
        numbers=tuple(name for name in names if roles[name] is Role.NUMBER),
        categories=tuple(name for name in names if roles[name] is Role.CATEGORY),
        label=reader.label,
        benign=tuple(sorted(naming.benign)),
        families=tuple(sorted(account.labels.keys() - {BENIGN})),
    )
    identity = pl.DataFrame([frame[name] for name in (NUMBER_OF_ROW, *reader.identity)])
    features = pl.DataFrame([frame[name] for name in names]).rechunk()
    flows = Flows(features, naming.of(frame), identity, schema, account)
    if labels == "needed" or (labels == "if any" and account.labels):
        account.skip_unlabelled(reader.label)
        flows = (
            flows[flows.family.is_not_null().arg_true().to_numpy()]
            if flows.family.has_nulls()
            else flows
        )
    account.report()
    return flows


def strings(values: object) -> list[str]:
    many = isinstance(values, Collection) and not isinstance(values, str)
    return [str(value) for value in (values if many else [values])]  # type: ignore[attr-defined]


def _no_labels() -> list[pl.Expr]:
    return [pl.lit(None, pl.String).alias(name) for name in (LABEL, DETAIL)]


def _shared_features(reader: Reader, shared: Collection[str]) -> dict[str, Role]:
    roles, account = reader.features, reader.account
    partial = [name for name in roles if name not in shared]
    if len(partial) > len(roles) / 2:
        raise InputError(
            f"{account.source}: the files share only {len(roles) - len(partial)} of their "
            f"{len(roles)} columns. Give files with the same columns."
        )
    if partial:
        account.left_out |= dict.fromkeys(partial, "is not in every file")
        log.warning("Left out %s: not in every file.", listing(partial, most=4))
    return {name: role for name, role in roles.items() if name in shared}


def _settled(
    frame: pl.DataFrame, roles: dict[str, Role], reader: Reader, labels: Labels
) -> tuple[pl.DataFrame, dict[str, Role]]:
    """Let their values decide the columns that the dialect does not know."""
    account, before = reader.account, frame.height
    kept = set(map(key := reader.matcher.dialect.key, reader.matcher.keep))
    shown = {
        name: role_shown_by(frame[name], kept=key(name) in kept)
        for name, role in roles.items()
        if role is Role.UNDECIDED
    }
    frame = reader.typed(frame, shown)
    account.rows -= before - frame.height
    for name in (name for name, role in shown.items() if role is Role.CATEGORY):
        # Learning from an unnoticed label column would give a detector that only reads it.
        if key(name) not in kept and holds_labels(frame[name]):
            shown[name] = Role.LEAK
        elif plain(name) in LABEL_KEYS and holds_labels(frame[name]):
            raise InputError(f"{account.source}: column {name!r} holds labels. Leave out --keep.")
    account.left_out |= {n: role.value for n, role in shown.items() if role not in FEATURE_ROLES}
    if reader.label is None and labels != "ignored":
        for name in (name for name, why in account.left_out.items() if why == Role.LEAK):
            if name in shown or "label" in words(name):
                raise InputError(
                    f"{account.source}: column {name!r} seems to hold labels. If so, name it "
                    "with --label. If not, name it with --keep or --ignore."
                )
    reader.identity += [name for name, role in shown.items() if role is Role.IDENTITY]
    features = {name: role for name, role in (roles | shown).items() if role in FEATURE_ROLES}
    if not features:
        raise InputError(f"{account.source} has no column to learn from. Give a table of flows.")
    return frame, features

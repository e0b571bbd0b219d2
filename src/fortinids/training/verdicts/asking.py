"""The review file: the flows that a person is asked to check."""

import json

import numpy as np
import polars as pl

from fortinids.defences.review import rows_to_review
from fortinids.features.rows import Rows
from fortinids.flows import NUMBER_OF_ROW, REVIEW_COLUMN, Flows
from fortinids.flows.dialects import Role
from fortinids.flows.dialects.base import LABEL_KEYS, plain
from fortinids.flows.review import GROUP, GROUP_OF_ATTACKS, PICKED, SAMPLED
from fortinids.internal.arrays import Scores
from fortinids.io.writing import WHOLE_LINE
from fortinids.model.held_back import conversation
from fortinids.training.verdicts.groups import MOST_GROUPS, Groups, representatives

_FLOWS, _ABOUT, _GIVEN = "fortinids_flows", "fortinids_about", "fortinids_given"


def review_table(
    records: pl.DataFrame,
    flows: Flows,
    rows: Rows,
    doubt: Scores,
    count: int,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Some of the input's `records`, with their labels blank, so that none passes unseen.

    Args:
        records: The input as it stands.
        flows: What was read from it.
        rows: The same flows encoded, and then any that are verified already.
        doubt: How likely each of the rows is to be poison.
        count: How many to ask about.
        rng: Draws them.
    """
    if count <= MOST_GROUPS and not rows.trusted.any():
        asked = _groups(flows, count, rng)
    else:
        sample, picked = rows_to_review(rows, doubt, count, rng)
        marks = [SAMPLED] * len(sample) + [PICKED] * len(picked)
        asked = pl.DataFrame({"flow": np.hstack([sample, picked]), REVIEW_COLUMN: marks})
    chosen = flows[asked["flow"].to_numpy()]
    asked = asked.drop("flow").with_columns(chosen.identity[NUMBER_OF_ROW])
    if flows.is_labelled:
        asked = asked.with_columns(chosen.family.alias(_GIVEN))
    label = flows.schema.label or "label"
    leaks = {plain(name) for name, why in flows.account.left_out.items() if why == Role.LEAK}
    is_old = {
        *LABEL_KEYS,
        plain(label),
        *leaks,
        *map(plain, (REVIEW_COLUMN, _FLOWS, _ABOUT, _GIVEN)),
    }
    features = set(map(plain, flows.features.columns))
    stale = is_old - features
    own = [name for name in records.columns if plain(name) not in stale]
    table = asked.join(records.select(own), NUMBER_OF_ROW, maintain_order="left")
    if WHOLE_LINE in table:
        table = table.with_columns(
            pl.Series(WHOLE_LINE, [_without(stale, line) for line in table[WHOLE_LINE]])
        )
    return table.select(pl.lit(None, pl.String).alias(label), pl.all())


def _without(keys: set[str], line: str) -> str:
    return json.dumps(
        {key: value for key, value in json.loads(line).items() if plain(key) not in keys}
    )


def _groups(flows: Flows, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """A representative `flow` for each group, the largest first, with its size and its hosts."""
    chosen = representatives(flows, count, rng)
    for_attacks = flows.is_attack[chosen]
    member_of = Groups.of(flows, flows.features[chosen], for_attacks).member_of
    described = (
        conversation(flows)
        .with_columns(group=member_of)
        .group_by("group")
        .agg(pl.len().alias(_FLOWS), _about().alias(_ABOUT))
    )
    marks = np.where(for_attacks, GROUP_OF_ATTACKS, GROUP)
    groups = pl.DataFrame({"group": np.arange(len(chosen)), "flow": chosen, REVIEW_COLUMN: marks})
    table = groups.join(described, "group").sort(_FLOWS, "flow", descending=True).drop("group")
    return table if table[_ABOUT].count() else table.drop(_ABOUT)


def _about() -> pl.Expr:
    """Such as "10.0.0.7 -> 12 hosts, port 443"."""

    def named(column: str, one: str, many: str) -> pl.Expr:
        values = pl.col(column).drop_nulls()
        several = pl.format(many, values.n_unique())
        return (
            pl.when(values.n_unique() > 1).then(several).otherwise(pl.format(one, values.first()))
        )

    hosts = pl.format(
        "{} -> {}", *(named(side, "{}", "{} hosts") for side in ("source", "destination"))
    )
    about = pl.concat_str(
        hosts, named("port", "port {}", "{} ports"), separator=", ", ignore_nulls=True
    )
    return about.replace("", None)

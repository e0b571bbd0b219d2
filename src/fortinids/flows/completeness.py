"""Noticing a column that a file lacks, where the format would let that pass for unset values."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from fortinids.flows.block import Block
from fortinids.flows.cells import as_text
from fortinids.flows.columns import Match, Matcher
from fortinids.flows.dialects import Derived
from fortinids.io.records import FEW_ROWS

_FEWEST_FLOWS = 5
"""So many flows without a value are no accident."""


class Completeness:
    """Watches one file for the columns that its flows must carry."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._seen: set[str] = set()
        self._flows_without: Counter[str] = Counter()

    @property
    def missing(self) -> list[str]:
        """The columns that no flow has had so far, though some should."""
        counts = self._flows_without.items()
        return [key for key, flows in counts if flows >= _FEWEST_FLOWS and key not in self._seen]

    def check(self, block: Block, match: Match, is_flow: pl.Series) -> Mapping[str, pl.Series]:
        """For each column that the file has yet to show, the flows that should have had it."""
        rules = carried_columns(self._matcher)
        needed = {
            *match.features,
            *(k for recipe in match.derived.values() for k in recipe.sources),
        }
        self._seen |= needed - rules.keys() - set(match.lacking)
        gaps = {}
        for key in sorted(needed - self._seen):
            rule = rules.get(key)
            if key in match.lacking:
                self._flows_without[key] += _FEWEST_FLOWS * is_flow.any()
                gaps[key] = is_flow
            elif key in match.derived or _has_a_value(block.cells[key], is_flow):
                self._seen.add(key)
            elif rule is None or block.can_derive(rule):
                must = is_flow if rule is None else is_flow & block.derive({key: rule})[key]
                gaps[key] = must.fill_null(False)
                self._flows_without[key] += int(must.sum())
        return gaps


def carried_columns(matcher: Matcher) -> dict[str, Derived | None]:
    """For each column, what tells the flows that must carry it. None stands for all flows."""
    dialect, roles = matcher.dialect, matcher.roles
    counts = (roles.get(role) for role in ("bytes_sent", "packets_sent", "duration"))
    always = dict.fromkeys(key for key in counts if isinstance(key, str))
    return always | {dialect.key(name): rule for name, rule in dialect.carried.items()}


def _has_a_value(column: pl.Series, is_flow: pl.Series) -> bool:
    values = column if is_flow.all() else column.filter(is_flow)
    return bool(as_text(values.head(FEW_ROWS)).count() or as_text(values).count())

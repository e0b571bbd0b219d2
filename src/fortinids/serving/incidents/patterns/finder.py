"""Cutting a log into windows of so many flows, and searching each for new patterns."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fortinids.model.patterns import Codes, PatternBaseline
from fortinids.serving.incidents.allowing import Rules
from fortinids.serving.incidents.findings import FIELDS, single
from fortinids.serving.incidents.grouping import incident_id
from fortinids.serving.incidents.measures import NEW_PATTERN
from fortinids.serving.incidents.patterns.conditions import in_words, matching, shared_categories
from fortinids.serving.incidents.patterns.search import Match, find_patterns
from fortinids.serving.incidents.patterns.state import FLOW, OCCURRENCE, PatternState

_REMEMBERED_WINDOWS, _MOST_KNOWN = 50, 100


@dataclass(frozen=True)
class PatternFinder:
    """Adds the patterns of each window to `state.occurrences`.

    Windows are counted from the first flow, so blocks and restarts make no difference to them.
    """

    baseline: PatternBaseline
    state: PatternState
    rules: Rules

    def __post_init__(self) -> None:
        state = self.state
        if state.baseline != self.baseline.digest:  # Another model's bins mean nothing to this one.
            state.baseline, state.known = self.baseline.digest, {}
            self._open_next_window()

    def feed(self, records: pl.DataFrame, features: pl.DataFrame) -> None:
        """Add a block of flows, in the order of the log.

        Args:
            records: A row for each flow, with the columns of `FLOW`.
            features: The same flows, as `Flows.features` gives them.
        """
        state, start, codes = self.state, 0, self.baseline.bins.encode(features)
        records = records.select(FLOW.names())
        while start < records.height:
            room = self.baseline.window_flows - sum(map(len, state.codes))
            state.flows.append(records.slice(start, room))
            state.codes.append(codes[start : start + room])
            start += room
            if start <= records.height:
                self._close_window()
            elif len(state.codes) > 100:  # A live log brings a few flows at a time.
                state.flows = [pl.concat(state.flows, rechunk=True)]
                state.codes = [np.concatenate(state.codes)]

    def occurrences(self) -> pl.DataFrame:
        """The patterns of all flows so far, with the open window as it stands. Changes nothing."""
        return self._with_open_window(self._search())

    def forget(self, before: int) -> pl.Series:
        """Let go of what is many windows old, or began before a time.

        Returns:
            The ids of the patterns that have thereby lost their strongest occurrence.
        """
        state, evidence = self.state, pl.col("evidence")
        is_old = pl.col("window") < state.window - _REMEMBERED_WINDOWS
        is_old |= (pl.col("first_seen") < before).fill_null(False)
        weakened = state.occurrences.filter(is_old, evidence == evidence.max().over("id"))
        state.occurrences = state.occurrences.filter(~is_old)
        return weakened["id"]

    def _close_window(self) -> None:
        state, matches = self.state, self._search()
        state.occurrences = self._with_open_window(matches)
        known = state.known | {match.pattern: state.window for match in matches}
        latest = sorted(known.values())[-_MOST_KNOWN:]
        oldest = max([state.window - _REMEMBERED_WINDOWS, *latest[:1]])
        state.known = {pattern: window for pattern, window in known.items() if window >= oldest}
        self._open_next_window()

    def _open_next_window(self) -> None:
        self.state.window += 1
        self.state.flows, self.state.codes = [], []

    def _search(self) -> list[Match]:
        if not self.state.codes:
            return []
        baseline, window = self.baseline, np.concatenate(self.state.codes)
        return find_patterns(window, baseline.codes, baseline.bins.is_category, self.state.known)

    def _with_open_window(self, matches: list[Match]) -> pl.DataFrame:
        state = self.state
        parts = [state.occurrences.filter(pl.col("window") != state.window)]
        if matches:
            flows, codes = pl.concat(state.flows, rechunk=True), np.concatenate(state.codes)
            facts = pl.from_dicts(
                [self._facts(match, codes[match.rows]) for match in matches],
                infer_schema_length=None,
            )
            table = facts.hstack(self._extents(matches, flows))
            parts.append(table.select(OCCURRENCE.names()).cast(OCCURRENCE))
        return pl.concat(parts)

    def _facts(self, match: Match, codes: Codes) -> dict[str, object]:
        bins, sample = self.baseline.bins, self.baseline.codes
        shared = shared_categories(match.pattern, codes, bins)
        before = len(matching(match.pattern, sample, np.arange(len(sample))))
        return {
            "id": incident_id(f"pattern\n{in_words(tuple(sorted(match.pattern)), bins)}"),
            "window": self.state.window,
            "window_flows": sum(map(len, self.state.codes)),
            "evidence": match.evidence / self.baseline.usual_evidence,
            "conditions": in_words(match.pattern, bins),
            "in_baseline": f"{before or 'none'} of {len(sample):,}",
            "shared": in_words(shared, bins) if shared else None,
        }

    def _extents(self, matches: list[Match], flows: pl.DataFrame) -> pl.DataFrame:
        """A row for each match, with the hosts, times and rows of its flows."""
        members = flows[np.concatenate([match.rows for match in matches])]
        match = np.repeat(np.arange(len(matches)), [len(match.rows) for match in matches])
        rule = self.rules.first_match(members, pl.lit(NEW_PATTERN))
        return (
            members.with_columns(match=match, rule=rule)
            .group_by("match", maintain_order=True)
            .agg(
                *map(single, FIELDS),
                first_seen=pl.col("start").min(),
                last_seen=pl.col("end").max(),
                rows="row",
                allowed=pl.col("rule").count(),
                rule=pl.col("rule").min(),
            )
        )

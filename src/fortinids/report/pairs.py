"""Tables that set two models side by side on the same test flows."""

import base64
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from fortinids.report.cases import Case, Cases, Row, grouped, paired
from fortinids.report.intervals import Estimate
from fortinids.report.significance import (
    LEVEL,
    MEASURES,
    Difference,
    Measure,
    PairedTest,
    Tally,
    holm,
    paired_test,
)
from fortinids.report.tables import Cell, Column, Table
from fortinids.studies.spec import NONE

_NAMES = tuple(Column(heading, "text") for heading in ("Attack", "First model", "Second model"))
_MOST_RIVALS = 10
"""Among more models than this, each is compared with the first alone."""
_RESAMPLED = "Each seed splits the flows afresh: corrected resampled t-tests (Nadeau and Bengio)."
_FIXED = "All seeds share their test flows, so the sampling error of those counts only once."


@dataclass(frozen=True)
class Pair:
    """Two cases, to be compared in the seeds that tested both on the very same flows."""

    first: Case
    second: Case

    @functools.cached_property
    def seeds(self) -> list[tuple[Row, Row]]:
        both = paired(self.first, self.second)
        return [(a, b) for a, b in both if a["test_digest"] == b["test_digest"]]

    @functools.cached_property
    def tallies(self) -> list[Tally]:
        return [tally(*rows) for rows in self.seeds]

    @property
    def has_fixed_test_rows(self) -> bool:
        return bool(self.seeds[0][0]["fixed_test_rows"])

    @property
    def names(self) -> tuple[str, str, str]:
        return self.second.threat, _name(self.first), _name(self.second)

    def test(self, measure: Measure) -> PairedTest | None:
        differences = list(filter(None, (Difference.of(measure, t) for t in self.tallies)))
        if len(differences) < 2:
            return None
        if self.has_fixed_test_rows:
            return paired_test(differences, None)
        ratio = fmean(row["test_rows"] / row["training_rows"] for row, _ in self.seeds)
        return paired_test(differences, ratio)


def pair_tables(real: Sequence[Case], cases: Cases) -> Iterator[Table]:
    """For the pairs among the `real` cases: whether they differ, and whether they err alike."""
    pairs = _pairs(real, cases)
    yield _significance(pairs)
    yield _agreement(pairs)


def tally(first: Row, second: Row) -> Tally:
    """The `Tally` of two rows of the results, from their columns of bits."""
    columns = first["is_attack"], first["mistakes"], second["mistakes"]
    bits = [int.from_bytes(base64.b64decode(column)) for column in columns]
    padding = -first["test_rows"] % 8
    every = (2 ** first["test_rows"] - 1) << padding
    kinds = itertools.product(*((every ^ chosen, chosen) for chosen in bits))
    return np.reshape([(a & b & c).bit_count() for a, b, c in kinds], (2, 2, 2))


def _pairs(real: Sequence[Case], cases: Cases) -> list[Pair]:
    """Each case with its unpoisoned form, with other defences, and with other detectors."""
    found = [
        (clean, case)
        for case in real
        if case["poison"] != NONE and (clean := cases.variant(case, poison=NONE, defence=NONE))
    ]
    found += _rivals(real, lambda case: (case["detector"], case["protocol"]))
    found += _rivals(real, lambda case: (case["defence"], case.swept_trusted_rows))
    pairs = (pair for pair in itertools.starmap(Pair, found) if pair.seeds)
    return [pair for some in grouped(pairs, lambda p: p.second.threat).values() for pair in some]


def _rivals(real: Sequence[Case], shared: Callable[[Case], Hashable]) -> list[tuple[Case, Case]]:
    found: list[tuple[Case, Case]] = []
    for group in grouped(real, lambda case: (case.threat, shared(case))).values():
        most = None if len(group) <= _MOST_RIVALS else len(group) - 1
        found += itertools.islice(itertools.combinations(group, 2), most)
    return found


def _name(case: Case) -> str:
    trusted = case.swept_trusted_rows and f"{case.swept_trusted_rows} trusted"
    poisoned = case["poison"] != NONE and "poisoned"
    return ", ".join(filter(None, [case.recipe, poisoned, trusted]))


def _significance(pairs: Sequence[Pair]) -> Table:
    tests = [
        (pair, heading, test)
        for pair in pairs
        for heading, measure in MEASURES.items()
        if (test := pair.test(measure))
    ]
    adjusted = holm([test.p for *_, test in tests])
    rows: list[Sequence[Cell]] = [
        (
            *pair.names,
            heading,
            Estimate(test.mean, test.interval),
            Estimate(test.p),
            Estimate(p),
            "yes" if p <= LEVEL else "no",
        )
        for (pair, heading, test), p in zip(tests, adjusted, strict=True)
    ]
    columns = (
        *_NAMES,
        Column("Measure", "text"),
        Column("Second minus first"),
        Column("p", "p-value"),
        Column("Adjusted p", "p-value"),
        Column("Significant", "text"),
    )
    methods = dict.fromkeys(_FIXED if pair.has_fixed_test_rows else _RESAMPLED for pair in pairs)
    note = (
        "Two-sided tests that pair the models by seed, and within a seed by test flow. "
        f"{' '.join(methods)} Holm's method adjusts p for the {len(rows):,} tests of this table, "
        f"and a difference is significant if that is at most {LEVEL}. The 95% intervals are not "
        "adjusted. With few seeds, a real difference may well not be significant."
    )
    return Table("Significance of the differences", columns, rows, note, interval_note=note)


def _agreement(pairs: Sequence[Pair]) -> Table:
    def rate(pair: Pair, count: Callable[[Tally], int]) -> Estimate | None:
        return Estimate.of_rate((float(count(t) / t.sum()), int(t.sum())) for t in pair.tallies)

    rows: list[Sequence[Cell]] = [
        (
            *pair.names,
            rate(pair, lambda t: t[:, 1, 1].sum()),
            rate(pair, lambda t: t[:, 0, 1].sum() + t[:, 1, 0].sum()),
        )
        for pair in pairs
    ]
    note = (
        "Joint error is the share of test flows that both models get wrong: the FortiNIDS paper's "
        "divergence. Disagreement is the share on which their verdicts differ."
    )
    columns = (*_NAMES, Column("Joint error"), Column("Disagreement"))
    return Table("Pairs of models", columns, rows, note)

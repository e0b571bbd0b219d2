"""The results table, grouped into cases: the rows that differ only in their seed."""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import polars as pl

from fortinids.internal.text import in_sentence
from fortinids.report.intervals import Estimate
from fortinids.studies.spec import NONE

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Row = dict[str, Any]

_KEYS = (
    "experiment", "dataset", "test_dataset", "left_out_family", "protocol",
    "detector", "poison", "defence", "control", "evasion",
)  # fmt: skip


def attack_rows(row: Row) -> int:
    return int(row["true_positives"] + row["false_negatives"])


def _benign(row: Row) -> int:
    return int(row["false_positives"] + row["true_negatives"])


_SAMPLE_SIZES: dict[str, Callable[[Row], float | None]] = {
    "accuracy": lambda row: row["test_rows"],
    **dict.fromkeys(("recall", "robust_recall", "proved_recall", "undecided"), attack_rows),
    "fpr": _benign,
    "precision": lambda row: row["true_positives"] + row["false_positives"],
    # By the delta method, F1 varies as a share of this many rows would.
    "f1": lambda row: (
        (attack_rows(row) + row["true_positives"] + row["false_positives"]) / (2 - (row["f1"] or 0))
    ),
    # The area under the ROC curve varies at most as a share of the smaller class would.
    "auroc": lambda row: min(attack_rows(row), _benign(row)),
    "aupr": lambda row: min(attack_rows(row), _benign(row)),
    "transfer_success": lambda row: row["attacked_rows"],
    "newly_wrong": lambda row: row["attacked_right_rows"],
    "backdoor_success": lambda row: row["backdoor_rows"],
    "poison_caught": lambda row: row["poisoned_rows"],
    "good_rows_kept": lambda row: row["training_rows"] - row["trusted_rows"] - row["poisoned_rows"],
    "estimated_contamination": lambda row: row["trusted_rows"],
}
"""For each rate in the results, the number of rows that its sampling error depends on."""


@dataclass(frozen=True, eq=False)
class Case:
    """One configuration, with a row for each seed. Indexing gives what its rows share."""

    rows: list[Row]

    def __getitem__(self, column: str) -> Any:
        return self.rows[0][column]

    @functools.cached_property
    def finished(self) -> list[Row]:
        return [row for row in self.rows if row["measured"]]

    def estimate(self, column: str) -> Estimate | None:
        """A column's mean over the seeds that finished, with an interval if it is a rate."""
        if sample_size := _SAMPLE_SIZES.get(column):
            return Estimate.of_rate((row[column], sample_size(row)) for row in self.finished)
        return Estimate.of_mean(row[column] for row in self.finished)

    def mean(self, column: str) -> float | None:
        estimate = Estimate.of_mean(row[column] for row in self.finished)
        return estimate.mean if estimate else None

    @property
    def threat(self) -> str:
        titles = filter(None, [self["poison_title"], self["evasion_title"]])
        return "; then ".join(titles) or "No attack"

    @property
    def recipe(self) -> str:
        defence = f" with {in_sentence(self['defence_title'])}" if self["defence"] != NONE else ""
        return f"{self['detector_title']}{defence}"

    @property
    def model(self) -> str:
        """The recipe, and any attack that it met."""
        is_attacked = self["poison_title"] or self["evasion_title"]
        return f"{self.recipe}: {self.threat}" if is_attacked else self.recipe

    @property
    def datasets(self) -> str:
        """Such as "on A" or "from A to B", in a study of named datasets. Otherwise empty."""
        trained, tested = self["dataset"], self["test_dataset"]
        if trained is None:
            return ""
        return f"on {trained}" if trained == tested else f"from {trained} to {tested}"

    @property
    def swept_trusted_rows(self) -> str | None:
        """Its number of trusted rows, if its experiment tries several."""
        values = (entry["value"] for entry in self["swept"] if entry["option"] == "trusted_rows")
        return next(values, None)

    @property
    def is_control(self) -> bool:
        return bool(self["control"] != NONE)

    @property
    def is_refit(self) -> bool:
        """Whether its detector is a copy of a user's fitted model, trained afresh."""
        return bool(self["detector"].endswith(" refitted"))

    @property
    def is_random_baseline(self) -> bool:
        return bool(self["evasion"].startswith(("noise", "moves-random")))


class Cases:
    """The cases of a study, which can look up each other's controls."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_key = {tuple(case[key] for key in _KEYS): case for case in cases}

    @classmethod
    def of(cls, results: pl.DataFrame) -> Self:
        groups = grouped(results.to_dicts(), lambda row: tuple(row[key] for key in _KEYS))
        return cls(map(Case, groups.values()))

    def __iter__(self) -> Iterator[Case]:
        return iter(self._by_key.values())

    def where(self, **values: str) -> list[Case]:
        return [case for case in self if all(case[k] == v for k, v in values.items())]

    def with_all_families(self) -> Self:
        """The cases whose training left no family out."""
        return type(self)(case for case in self if case["left_out_family"] is None)

    def variant(self, case: Case, **changes: str | None) -> Case | None:
        """The case that differs from this one only as stated, if it has any result."""
        found = self._by_key.get(tuple(changes.get(key, case[key]) for key in _KEYS))
        return found if found and found.finished else None

    def undefended(self, case: Case) -> Case | None:
        return self.variant(case, defence=NONE, control=NONE)

    def baseline(self, case: Case) -> Case | None:
        return self.variant(case, defence=NONE, control=NONE, poison=NONE, evasion=NONE)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Groups, and their members, in the order first met."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def paired(first: Case, second: Case) -> list[tuple[Row, Row]]:
    """The rows of two cases, seed by seed."""
    others = {row["seed"]: row for row in second.finished}
    return [(row, others[row["seed"]]) for row in first.finished if row["seed"] in others]

"""Dividing flows into training, trusted, validation and test rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fortinids.arrays import Indices, generator
from fortinids.errors import InputError
from fortinids.evaluation.sampling import at_most, stratified_order
from fortinids.flows import Flows
from fortinids.pipeline.protocol import Protocol

MIN_ROWS_PER_CLASS = 50


@dataclass(frozen=True)
class Split:
    training: Flows
    trusted: Flows
    validation: Flows
    test: Flows
    duplicates: int
    """Rows collapsed before the split."""

    @property
    def nbytes(self) -> int:
        parts = self.training, self.trusted, self.validation, self.test
        return sum(int(part.features.estimated_size()) for part in parts)


def split(flows: Flows, protocol: Protocol, seed: int) -> Split:
    """Each part holds the families in proportion, except the trusted rows, drawn at random."""
    rows = flows.distinct_rows if protocol.duplicates == "collapse" else np.arange(len(flows))
    duplicates, is_attack = len(flows) - len(rows), flows.is_attack
    check_classes(flows.account.source, is_attack[rows], MIN_ROWS_PER_CLASS, "distinct rows")

    rng = generator(seed if protocol.test_seed is None else protocol.test_seed, "test rows")
    benign = rng.permutation(rows[~is_attack[rows]])[: protocol.benign_rows]
    attacks = rng.permutation(rows[is_attack[rows]])[: protocol.attack_rows]
    rows = np.concatenate([benign, attacks])
    test, rest = _take(round(protocol.test_share * len(rows)), rows, flows.family, rng)
    test = at_most(protocol.max_test_rows, test, flows.family, rng)

    rng = generator(seed, "training rows")
    validation, rest = _take(round(protocol.validation_share * len(rows)), rest, flows.family, rng)
    validation = at_most(protocol.max_test_rows, validation, flows.family, rng)
    rest = at_most(protocol.max_training_rows, rest, flows.family, rng)
    count = min(protocol.trusted_rows, len(rest) // 2)
    # Whoever verifies rows makes sure to include some of each class.
    floor = min(max(count // 20, 5), int(np.bincount(is_attack[rest]).min()) // 2)
    trusted, training = _take(count, rest, pl.Series(is_attack), rng, floor)
    return Split(flows[training], flows[trusted], flows[validation], flows[test], duplicates)


def check_classes(source: str, is_attack: np.ndarray, least: int, what: str = "rows") -> None:
    benign, attacks = np.bincount(is_attack, minlength=2)
    if min(benign, attacks) < least:
        problem = "too few rows" if benign and attacks else "only one class"
        raise InputError(
            f"{source} has {problem}: {benign:,} benign and {attacks:,} attack {what}, and at "
            f"least {least} of each are needed. Add flows, or check --label and --benign."
        )


def _take(
    count: int, rows: Indices, groups: pl.Series, rng: np.random.Generator, floor: int = 0
) -> tuple[Indices, Indices]:
    order = rows[stratified_order(groups.gather(rows), rng, floor)]
    return np.sort(order[:count]), np.sort(order[count:])

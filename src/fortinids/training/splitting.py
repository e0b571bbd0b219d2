"""The split: flows divided into named parts, before anything is learnt from them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from fortinids.detectors.thresholds import DEFAULT_FALSE_ALARMS, fewest_calibration_rows
from fortinids.errors import InputError
from fortinids.flows import BENIGN, Flows
from fortinids.internal.arrays import Indices, Mask
from fortinids.internal.sampling import stratified_order, stratified_sample
from fortinids.internal.seeds import generator
from fortinids.training.contamination_paper import pool_share
from fortinids.training.ordered_split import split_by_time_or_host
from fortinids.training.protocol import Protocol

MIN_ROWS_PER_CLASS, MIN_ROWS_TO_TRAIN = 50, 10
_PART = " part"
"""An identity column that names the part of the split for which the user gave a flow."""
_TUNING_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Split:
    """Flows in named parts, any of which may be empty. They keep their hosts and times."""

    training: Flows
    trusted: Flows
    """Verified by a person. No poison touches them."""
    calibration: Flows
    """They set the threshold. If there are none, `fit` holds out what it needs."""
    validation: Flows
    """They choose between recipes."""
    test: Flows
    duplicates: int = 0
    """How many rows were collapsed before the split."""

    @classmethod
    def of(cls, training: Flows, trusted: Flows | None = None) -> Self:
        """A split that only trains."""
        nothing = training[np.arange(0)]
        return cls(training, trusted or nothing, nothing, nothing, nothing)

    @property
    def parts(self) -> dict[str, Flows]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Flows)}

    @property
    def nbytes(self) -> int:
        return sum(int(part.features.estimated_size()) for part in self.parts.values())

    def training_and_trusted(self) -> Flows:
        """The flows that a model learns from, in the order that `Rows.origin` counts them."""
        return Flows.concat([self.training, self.trusted])


def joined(flows: Flows, *, trusted: Flows | None = None, test: Flows | None = None) -> Flows:
    """One table of flows from separate files, which `split` will put in the parts named here."""
    tables = [flows]
    for part, given in {"trusted": trusted, "test": test}.items():
        if given:
            identity = given.identity.with_columns(pl.lit(part).alias(_PART))
            tables.append(replace(given, identity=identity))
    return Flows.concat(tables)


def split(flows: Flows, protocol: Protocol, seed: int) -> Split:
    """Divide flows as a protocol says.

    Each part holds the families in proportion, except the trusted rows, which are drawn at random.
    Flows that were `joined` as trusted or test rows take the place of those that would be drawn.
    """
    is_attack, family = flows.is_attack, flows.family
    given_trusted, given_test = given_as("trusted", flows), given_as("test", flows)
    rows = np.setdiff1d(np.arange(len(flows)), np.union1d(given_trusted, given_test))
    pooled = len(rows)
    if protocol.duplicates == "collapse":
        rows = np.intersect1d(rows, flows.distinct_rows)
    duplicates = pooled - len(rows)
    if len(given_trusted):  # They are often copies of other rows, which must not become test rows.
        hashes = flows.features.hash_rows().to_numpy()
        rows = rows[~np.isin(hashes[rows], hashes[given_trusted])]
    if flows.account.labels or not protocol.unlabelled:
        what = "distinct rows" + " apart from the trusted ones" * bool(len(given_trusted))
        check_classes(flows.account.source, is_attack[rows], MIN_ROWS_PER_CLASS, what)
    else:
        _check_normal_rows(flows.account.source, int((~is_attack[rows]).sum()), protocol)

    rng = generator(seed if protocol.test_seed is None else protocol.test_seed, "test rows")
    benign = rng.permutation(rows[~is_attack[rows]])[: protocol.benign_rows]
    attacks = rng.permutation(rows[is_attack[rows]])[: protocol.attack_rows]
    rows = np.concatenate([benign, attacks])
    if len(given_test):
        test, rest = given_test, np.sort(rows)
    elif protocol.split == "random":
        test, rest = _test_and_rest(benign, attacks, family, protocol, rng)
    else:
        test, rest = split_by_time_or_host(flows, rows, protocol, rng)
    test, _ = _take(protocol.max_test_rows or len(test), test, family, rng)
    tuned = 0 if protocol.threshold == "honest" else round(_TUNING_SHARE * len(test))
    calibration, test = _take(tuned, test, family, rng)

    rng = generator(seed, "training rows")
    validation, rest = _take(round(protocol.validation_share * len(rows)), rest, family, rng)
    validation, _ = _take(protocol.max_test_rows or len(validation), validation, family, rng)
    rest = stratified_sample(protocol.max_training_rows, rest, family, rng)
    if protocol.trusted_rows == "given":
        training, trusted = flows[rest], flows[given_trusted]
    else:
        training, trusted = _training_and_trusted(flows, rest, protocol.trusted_rows, protocol, rng)
    return Split(training, trusted, flows[calibration], flows[validation], flows[test], duplicates)


def given_as(part: str, flows: Flows) -> Indices:
    """The flows that were `joined` as this part."""
    if _PART not in flows.identity:
        return np.arange(0)
    return np.flatnonzero(flows.identity[_PART].eq_missing(part))


def _training_and_trusted(
    flows: Flows, rows: Indices, count: int, protocol: Protocol, rng: np.random.Generator
) -> tuple[Flows, Flows]:
    """Draw `count` of the rows as if a person had verified them, with the protocol's mistakes."""
    is_attack = flows.is_attack
    verifiable = rows[~is_attack[rows]] if protocol.unlabelled else rows
    if lacking := protocol.trusted_lacks:
        name, rank = (lacking, 1) if isinstance(lacking, str) else (None, lacking)
        is_lacking = flows.family.gather(verifiable) == flows.find_family(name, rank)
        verifiable = verifiable[~is_lacking.to_numpy()]
    count = min(count, len(verifiable) // 2)
    # Whoever verifies rows makes sure to include some of each class.
    floor = min(max(count // 20, 5), int(np.bincount(is_attack[rows], minlength=2).min()) // 2)
    chosen, _ = _take(count, verifiable, pl.Series(is_attack), rng, floor)
    mistakes = rng.permutation(count)[: round(protocol.trusted_errors * count)]
    if protocol.unlabelled:  # The person let some attacks pass.
        passed = rng.permutation(rows[is_attack[rows]])[: len(mistakes)]
        mistakes = mistakes[: len(passed)]
        chosen[mistakes] = passed
    labels = is_attack[chosen] ^ np.isin(np.arange(count), mistakes)
    training = np.setdiff1d(rows, chosen, assume_unique=True)
    return flows[training], relabelled(flows[chosen], labels)


def relabelled(flows: Flows, is_attack: Mask) -> Flows:
    """The flows under these labels. One that becomes an attack is of the family "attack"."""
    other = pl.Series([BENIGN, "attack"]).gather(is_attack.astype(int))
    return replace(
        flows, family=flows.family.zip_with(pl.Series(flows.is_attack == is_attack), other)
    )


def _test_and_rest(
    benign: Indices,
    attacks: Indices,
    family: pl.Series,
    protocol: Protocol,
    rng: np.random.Generator,
) -> tuple[Indices, Indices]:
    count, pool = round(protocol.test_share * len(benign)), protocol.attack_pool
    if pool == "paper":
        pool = pool_share(len(benign) - count, len(attacks))
    share = protocol.test_share if pool is None else 1 - pool
    test, rest = _take(round(share * len(attacks)), attacks, family, rng)
    return np.concatenate([benign[:count], test]), np.sort(np.concatenate([benign[count:], rest]))


def check_classes(source: str, is_attack: Mask, least: int, what: str = "rows") -> None:
    """Refuse flows that have fewer than `least` rows of either class."""
    benign, attacks = np.bincount(is_attack, minlength=2)
    if min(benign, attacks) < least:
        problem = "is too small" if benign and attacks else "has only one class"
        raise InputError(
            f"{source} {problem}: it has {benign:,} benign and {attacks:,} attack {what}, and at "
            f"least {least} of each are needed. Add flows, or check --label and --benign. For "
            "`train` and `audit`, --unlabelled takes them all for normal traffic."
        )


def _check_normal_rows(source: str, rows: int, protocol: Protocol) -> None:
    training_share = 1 - protocol.test_share - protocol.validation_share
    needed = 2 * fewest_calibration_rows(protocol.false_alarms or DEFAULT_FALSE_ALARMS)
    if rows < (least := math.ceil((needed + 10) / training_share)):
        raise InputError(
            f"{source} is too small: it has {rows:,} distinct rows, and this needs at least "
            f"{least:,}. Add flows."
        )


def _take(
    count: int, rows: Indices, groups: pl.Series, rng: np.random.Generator, floor: int = 0
) -> tuple[Indices, Indices]:
    order = rows[stratified_order(groups.gather(rows), rng, floor)]
    return np.sort(order[:count]), np.sort(order[count:])

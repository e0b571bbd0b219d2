"""Reading what comes beside the training flows: trusted flows, test flows and known attacks."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from fortinids.errors import InputError, listing
from fortinids.flows import (
    BENIGN,
    Flows,
    Labels,
    Reading,
    Schema,
    Sources,
    originals,
    read_flows,
    strings,
)
from fortinids.flows.dialects import DIALECTS
from fortinids.flows.labels import fold, holds_labels
from fortinids.internal.arrays import Mask
from fortinids.internal.text import percent
from fortinids.simulation import SENSORS, simulate

_SIMULATED_FLOWS = 10_000

log = logging.getLogger(__name__)


def read_with_trusted(
    flows: Sources, trusted: Sources | None, labels: Labels, seed: int, reading: Reading
) -> tuple[Flows, Flows | None]:
    """The training flows, and any that a person has verified, read with the same columns."""
    found = read_flows(flows, labels=labels, reviewed=trusted is not None, seed=seed, **reading)
    if trusted is None:
        return found, None
    if found.is_labelled:
        return found, _with_labels(trusted, found)
    return found, _benign_unless_marked(trusted, found, reading)


def read_test(test: Sources, training: Flows, seed: int, reading: Reading) -> Flows:
    """Test flows from files of their own. They need labels only if the training flows have some."""
    flows = read_flows(
        test,
        like=training.schema,
        labels="needed" if training.is_labelled else "if any",
        seed=seed,
        benign=reading.get("benign", ()),
    )
    benign, attacks = np.bincount(flows.is_attack, minlength=2)
    if not benign or (training.is_labelled and not attacks):
        raise InputError(
            f"{flows.account.source} has no {'attack' if benign else 'benign'} flows, and a test "
            "needs them. Add some."
        )
    return flows.called(BENIGN)


def read_attacks(sources: Sources, like: Schema, seed: int) -> Flows:
    """The flows of these files that are not labelled benign."""
    like = like.model_copy(update={"families": ()})  # Here an unknown label is no surprise.
    flows = read_flows(sources, like=like, labels="as found", seed=seed).called("attack")
    attacks = flows[np.flatnonzero(flows.is_attack)]
    if not attacks:
        raise InputError(
            f"{flows.account.source} has no attack flows. Add some, or leave out --attacks."
        )
    return attacks


def simulated_attacks(like: Schema, seed: int) -> Flows | None:
    """Simulated attack flows, or None if the simulator cannot write these columns and units."""
    dialect = DIALECTS[like.dialect].edition_of or like.dialect
    if dialect not in SENSORS:
        return None
    try:
        attacks = read_attacks(simulate(_SIMULATED_FLOWS, seed=seed, dialect=dialect), like, seed)
    except InputError:
        return None
    return replace(attacks.anonymous(), family="simulated " + attacks.family)


def warn_if_most_is_rejected(source: str, rejected: Mask) -> None:
    """Warn if a defence that the trusted flows guided has rejected most of the others."""
    if rejected.mean() > 0.5:
        log.warning(
            "%s: the defence dropped or relabelled %s of the flows. That is right only if the "
            "trusted flows are a fair sample of this very traffic.",
            source,
            percent(float(rejected.mean())),
        )


def _with_labels(trusted: Sources, training: Flows) -> Flows:
    verified = read_flows(trusted, like=training.schema, labels="if any")
    if not verified.is_labelled:
        raise InputError(
            f"{verified.account.source} has no labels in a column {training.schema.label!r}, as "
            "the training flows have. Put each flow's true label in a column of that name."
        )
    return verified


def _benign_unless_marked(trusted: Sources, training: Flows, reading: Reading) -> Flows:
    benign = BENIGN, *map(fold, strings(reading.get("benign", ())))
    like = training.schema.model_copy(update={"benign": benign, "label": reading.get("label")})
    verified = read_flows(trusted, like=like, labels="as found")
    source = verified.account.source
    if not verified.is_labelled:
        if reading.get("benign"):
            raise InputError(f"{source} has no labels for --benign. Put them in a column 'label'.")
        for column in originals(trusted).select(pl.col(pl.String, pl.Categorical)):
            if column.name not in like.categories and holds_labels(column):
                raise InputError(
                    f"{source}: column {column.name!r} seems to hold labels. Rename it 'label'."
                )
    if attacks := [family for family in verified.label_counts() if family != BENIGN]:
        log.warning(
            "%s: taking %s of %s flows for attacks, labelled %s. Name any benign label with "
            "--benign.",
            source,
            verified.is_attack.sum(),
            len(verified),
            listing(attacks),
        )
    return verified.called(BENIGN)

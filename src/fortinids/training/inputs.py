"""Reading what comes beside the training flows: trusted flows, test flows and known attacks."""

import logging
from dataclasses import replace

import numpy as np

from fortinids.errors import InputError
from fortinids.flows import (
    BENIGN,
    Flows,
    Labels,
    Reading,
    Schema,
    Sources,
    is_piped,
    read_flows,
)
from fortinids.flows.dialects import DIALECTS
from fortinids.flows.dialects.base import plain
from fortinids.flows.originals import first_header
from fortinids.internal.arrays import Mask
from fortinids.internal.text import percent
from fortinids.io.sources import expand
from fortinids.simulation import SENSORS, simulate
from fortinids.training.verdicts.matching import Members
from fortinids.training.verdicts.reading import Verified, read_verified

_SIMULATED_FLOWS = 10_000

log = logging.getLogger(__name__)


def read_with_verdicts(
    flows: Sources,
    trusted: Sources | None,
    verdicts: Sources | None,
    labels: Labels,
    seed: int,
    reading: Reading,
    members: Members | None = None,
) -> tuple[Flows, Verified]:
    """The training flows, and what people have said about them."""
    reviewed = trusted is not None or verdicts is not None
    own = reading.copy()
    if (label := reading.get("label")) and _is_only_in(label, flows, trusted, verdicts):
        del own["label"]
    found = read_flows(flows, labels=labels, reviewed=reviewed, seed=seed, **own)
    return found, read_verified(found, trusted, verdicts, seed, reading, members)


def _is_only_in(label: str, flows: Sources, *verified: Sources | None) -> bool:
    """Whether `--label` names the column that a person filled in, and none of the flows."""

    def has_it(sources: Sources) -> bool:
        files = [file for file in expand(sources, quiet=True) if not is_piped(file)]
        return any(plain(str(label)) in map(plain, first_header(file)) for file in files)

    return any(has_it(some) for some in verified if some is not None) and not has_it(flows)


def read_with_trusted(
    flows: Sources, trusted: Sources | None, labels: Labels, seed: int, reading: Reading
) -> tuple[Flows, Flows | None]:
    """The training flows, and any that a person has verified, read with the same columns."""
    found, verified = read_with_verdicts(flows, trusted, None, labels, seed, reading)
    return found, verified.flows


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

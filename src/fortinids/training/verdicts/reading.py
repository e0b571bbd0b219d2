"""Reading what comes as `--trusted` and `--verdicts`: flows, reviews, incidents and alerts."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fortinids.errors import InputError
from fortinids.flows import (
    BENIGN,
    REVIEW_COLUMN,
    Flows,
    Reading,
    Sources,
    is_piped,
    read_flows,
)
from fortinids.flows.dialects.base import plain
from fortinids.flows.originals import first_header
from fortinids.flows.review import GROUP, GROUP_OF_ATTACKS, VERDICT
from fortinids.internal.arrays import Indices
from fortinids.internal.seeds import generator
from fortinids.io.sources import expand
from fortinids.training.verdicts.groups import Inferred
from fortinids.training.verdicts.matching import (
    Members,
    can_be_matched,
    is_ours,
    of_copies,
    of_flows,
    of_table,
    settled,
)
from fortinids.training.verdicts.trusted import is_no_sample, read_trusted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verified:
    """All that people have said about some training flows."""

    flows: Flows | None = None
    """The verified flows, each marked with how it was chosen."""
    judged: int = 0
    """How many training flows the verdicts were about. `flows` has a copy of each."""
    overruled: Indices = field(default_factory=lambda: np.arange(0))
    """Those of them that are not what their label, or the lack of one, says."""
    inferred: Inferred | None = None
    """What follows from a review by group. `flows` has its sample."""

    @property
    def attacks(self) -> Indices:
        """The training flows that pass for normal, and that no baseline should hold."""
        return (
            np.union1d(self.overruled, self.inferred.sure_attacks)
            if self.inferred
            else self.overruled
        )


def read_verified(
    training: Flows,
    trusted: Sources | None,
    verdicts: Sources | None,
    seed: int,
    reading: Reading,
    members: Members | None = None,
) -> Verified:
    """Each file is taken for what it is, whichever of the two options names it."""
    samples, matches, parts, inferred = [], [], [], None
    for sources, may_be_sample in (trusted, True), (verdicts, False):
        for source in () if sources is None else expand(sources):
            where = str(source) if isinstance(source, Path) else "The data frame"
            header = () if is_piped(source) else first_header(source)
            if "fortinids.alert" in header:
                raise InputError(f"{where} holds ECS events. Give verdicts on the same as CSV.")
            if plain(REVIEW_COLUMN) in map(plain, header):
                samples.append(source)
            elif (is_ours(header) and not may_be_sample) or (
                can_be_matched(header) and not _holds_flows(source, training)
            ):
                matches.append(of_table(source, training, where, reading, members))
            elif may_be_sample:
                samples.append(source)
            elif header and not _holds_flows(source, training):
                raise InputError(
                    f"{where} does not say which flows its verdicts are about. Keep the columns "
                    "'source', 'destination' and 'port' of incidents, all those of alerts, or all "
                    "those of whole flows."
                )
            else:
                parts.append(of_flows(source, training, where, reading).marked(VERDICT))
                matches.append(of_copies(parts[-1], training))

    if samples:
        review = read_trusted(samples, training, reading)
        is_group = review.review_marks.is_in([GROUP, GROUP_OF_ATTACKS]).fill_null(False)
        if is_group.any():
            groups = review[np.flatnonzero(is_group)]
            inferred = Inferred.of(groups, training, generator(seed, "inferred sample"))
            parts.append(inferred.sample)
        review = review[np.flatnonzero(review.family.is_not_null())]
        if is_no_sample(review, training, generator(seed, "fair sample")):
            log.warning(
                "%s is no fair sample of this very traffic, since it lacks much of that. So it is "
                "taken as --verdicts, which speak for its own flows alone. If most of the traffic "
                "really is attacks, add some of those, with their label.",
                review.account.source,
            )
            review = review.marked(VERDICT)
            matches.append(of_copies(review, training))
        parts.insert(0, review)

    judged, family = settled(matches)
    if len(judged):
        parts.append(replace(training[judged], family=family).marked(VERDICT))
    flows = Flows.concat(parts) if any(parts) else None
    overruled = judged[training.is_attack[judged] != (family != BENIGN).to_numpy()]
    return Verified(flows, len(judged), overruled, inferred)


def _holds_flows(source: Any, training: Flows) -> bool:
    """Whether a table has all the columns of the flows."""
    try:
        read_flows(source, like=training.schema, labels="ignored")
    except InputError:
        return False
    return True

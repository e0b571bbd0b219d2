"""Files of flows that a person has verified."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from fortinids.defences.base import FEWEST_TRUSTED
from fortinids.defences.likeness import Space
from fortinids.errors import InputError, listing
from fortinids.features.distances import nearest_distance
from fortinids.flows import BENIGN, Flows, Reading, Sources, originals, read_flows, strings
from fortinids.flows.dialects.base import plain
from fortinids.flows.labels import fold, holds_labels
from fortinids.internal.text import counted
from fortinids.training.verdicts.words import is_undecided

_COMPARED_FLOWS = 2000
_MOST, _NEARLY_ALL = 0.5, 0.95
"""Without labels, what the sample lacks is dropped. With them, only a label is doubted."""
_NEGLIGIBLE, _LONG = 0.02, 10

log = logging.getLogger(__name__)


def read_trusted(sources: Sources, training: Flows, reading: Reading) -> Flows:
    """The flows in these files. One that has not been reviewed has no family."""
    if training.is_labelled:
        named = reading.get("label")
        is_theirs = named and plain(str(named)) != plain(training.schema.label or "")
        label = named if is_theirs else None
        verified = read_flows(sources, like=training.schema, labels="as found", label=label)
        if verified.schema.label is None:
            raise InputError(
                f"{verified.account.source} has no labels in a column {training.schema.label!r}, "
                "as the training flows have. Put each flow's true label in a column of that name."
            )
    else:
        verified = _beside_unlabelled(sources, training, reading)
    undecided = [name for name in verified.label_counts() if is_undecided(name)]
    verified = replace(verified, family=verified.family.replace(undecided, None))
    source, counts = verified.account.source, verified.label_counts()
    blank = verified.family.null_count()
    if blank and BENIGN not in counts:
        raise InputError(
            f"{source}: {blank:,} of its {counted(len(verified), 'row')} are blank in the column "
            f"{verified.schema.label or 'label'!r}, and none says 'benign'. A blank means not "
            "reviewed. Write 'benign' in each row that you have checked and found harmless."
        )
    if blank:
        log.warning("%s: left out %s without a verdict.", source, counted(blank, "row"))
    if not training.is_labelled and (attacks := [name for name in counts if name != BENIGN]):
        log.warning(
            "%s: taking %s of %s flows for attacks, labelled %s. Name any benign label with "
            "--benign.",
            source,
            verified.is_attack.sum(),
            len(verified) - blank,
            listing(attacks),
        )
    return verified


def is_no_sample(verified: Flows, training: Flows, rng: np.random.Generator) -> bool:
    """Whether flows that pass for a random sample are plainly none, as a list of alerts is not.

    They are set against flows that really are drawn at random, as many as they have benign ones.
    With a fair sample, the traffic is no nearer to those than to the verified flows, apart from
    any attacks that the sample lacks.
    """
    claimed = rng.permutation(np.flatnonzero(verified.review_marks.is_null()))[:_COMPARED_FLOWS]
    count = min(max((~verified.is_attack[claimed]).sum(), FEWEST_TRUSTED), len(training) // 2)
    if min(len(claimed), count) < FEWEST_TRUSTED:
        return False
    if not training.is_labelled and _holds_whole_conversations(verified, training):
        return True
    drawn = training.features[rng.permutation(len(training))[: count + _COMPARED_FLOWS]]
    space = Space.of([drawn])
    fair, traffic = np.split(space(drawn), [count])
    gap = nearest_distance(traffic, space(verified.features[claimed]))
    gap -= nearest_distance(traffic, fair)
    uncovered = (gap > _NEGLIGIBLE).mean() - (gap < -_NEGLIGIBLE).mean()
    return bool(uncovered > (_NEARLY_ALL if training.is_labelled else _MOST))


def _holds_whole_conversations(verified: Flows, training: Flows) -> bool:
    """Whether it takes all of some long conversations and none of others, as incidents do."""
    ends = "source", "destination", "destination_port"
    keys = (*ends, "time", "source_port")
    copies = verified.connections.select(keys).unique().with_columns(is_copy=True)
    flows = training.connections.drop_nulls([*ends[:2], "time"])
    talks = flows.join(copies, keys, "left", nulls_equal=True).group_by(ends)
    long = talks.agg(pl.len(), share=pl.col("is_copy").count() / pl.len()).filter(
        pl.col("len") >= _LONG
    )
    whole = long.filter(pl.col("share") > _NEARLY_ALL)["len"].sum()
    return bool(whole > _MOST * len(verified) and (long["share"] == 0).any())


def _beside_unlabelled(sources: Sources, training: Flows, reading: Reading) -> Flows:
    """Without a column for labels, and if they are no review of ours, all are benign."""
    benign = BENIGN, *map(fold, strings(reading.get("benign", ())))
    like = training.schema.model_copy(update={"benign": benign, "label": reading.get("label")})
    verified = read_flows(sources, like=like, labels="as found")
    if verified.is_labelled:
        return verified
    source = verified.account.source
    if reading.get("benign") and verified.schema.label is None:
        raise InputError(f"{source} has no labels for --benign. Put them in a column 'label'.")
    for column in originals(sources).select(pl.col(pl.String, pl.Categorical)):
        is_known = column.name in like.categories or column.name.startswith("fortinids_")
        if not is_known and holds_labels(column):
            raise InputError(
                f"{source}: column {column.name!r} seems to hold labels. Name it with --label."
            )
    awaits_labels = verified.schema.label is not None or verified.review_marks.count()
    return verified if awaits_labels else verified.called(BENIGN)

"""Scoring flows for the engine, and for learning a baseline."""

import logging
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from fortinids.detectors.context import Context
from fortinids.flows import BENIGN, NUMBER_OF_ROW, FlowReader, Flows, Sources, Stream, paths_in
from fortinids.internal.arrays import Indices, Scores
from fortinids.model import Model
from fortinids.model.baseline import Baseline
from fortinids.model.held_back import conversations_of, is_held_back
from fortinids.serving.incidents.engine import Engine
from fortinids.serving.incidents.learning import BaselineLearner
from fortinids.serving.incidents.patterns.learning import learn_patterns

log = logging.getLogger(__name__)


class ScoredBlock(NamedTuple):
    """The arguments of `Engine.feed`."""

    connections: pl.DataFrame
    rows: pl.Series
    margins: Scores
    features: pl.DataFrame

    @classmethod
    def of(cls, model: Model, flows: Flows) -> Self:
        margins = model.suspicion(flows.features) - model.threshold
        return cls(flows.connections, flows.identity[NUMBER_OF_ROW], margins, flows.features)

    @property
    def for_baseline(self) -> tuple[pl.DataFrame, pl.Series, Scores]:
        """The arguments of `BaselineLearner.feed`."""
        return self.connections, self.rows, self.margins


def feed(engine: Engine, model: Model, flows: Flows) -> Scores:
    """Score a block of flows, and give it to an engine. Returns the margins."""
    engine.feed(*(block := ScoredBlock.of(model, flows)))
    return block.margins


def has_hosts(flows: Flows) -> bool:
    """Whether any flow has a time and both addresses."""
    return not flows.connections.select("time", "source", "destination").drop_nulls().is_empty()


def with_baselines(
    model: Model, sample: Flows, sources: Sources, context: Context, attacks: Indices | None = None
) -> Model:
    """The model with all that `incidents` judges against. `sample` was read from `sources`.

    What may not teach the detector may not be a precedent for incidents either. So the
    conversations that were held back are left out, and those of the sample's known `attacks`.
    """
    left_out = model.held_back.clear()
    if attacks is not None and len(attacks):
        known = pl.DataFrame({"row": attacks}).with_columns(group=0, reason=pl.lit("attack"))
        left_out = conversations_of(known, sample)
    sample = _without(left_out, sample)
    baseline = baseline_of_sources(model, sample, sources, left_out)
    usual = _without(model.held_back, sample)
    patterns = learn_patterns(usual, model.encoder, context.rng("patterns"))
    return replace(model, baseline=baseline, patterns=patterns)


def baseline_of(model: Model, flows: Flows) -> Baseline | None:
    """The baseline of the flows that are not labelled as attacks. They must not be a sample."""
    if not has_hosts(flows):
        return None
    learner = BaselineLearner()
    _teach(learner, model, flows[np.flatnonzero(~flows.is_attack)])
    return learner.baseline()


def baseline_of_sources(
    model: Model, sample: Flows, sources: Sources, left_out: pl.DataFrame
) -> Baseline | None:
    """The baseline of all flows in `sources`, from which `sample` was read.

    A sample has lost the counts and rhythms, so the sources are then read once more.
    """
    if sample.account.sampled is None or not has_hosts(sample):
        return baseline_of(model, sample)
    if not can_be_read_again(sources):
        log.warning(
            "The model has no baseline for incidents: %s is too long to hold, and a pipe cannot "
            "be read twice. Train on files.",
            sample.account.source,
        )
        return None
    reader = FlowReader(sample.schema, labelled=sample.is_labelled)
    learner, rows = BaselineLearner(), []
    for block in reader.blocks(sources):
        _teach(learner, model, _without(left_out, block))
        rows.append(block.identity[NUMBER_OF_ROW])
    if sample.is_labelled:
        learner.forget(pl.concat(rows).filter(reader.families().ne_missing(BENIGN)))
    return learner.baseline()


def _teach(learner: BaselineLearner, model: Model, flows: Flows) -> None:
    if (held := is_held_back(flows, model.held_back)).any():
        odd, flows = flows[np.flatnonzero(held)], flows[np.flatnonzero(~held)]
        learner.feed_held_back(*ScoredBlock.of(model, odd).for_baseline)
    learner.feed(*ScoredBlock.of(model, flows).for_baseline)


def _without(conversations: pl.DataFrame, flows: Flows) -> Flows:
    held = is_held_back(flows, conversations)
    return flows[np.flatnonzero(~held)] if held.any() else flows


def can_be_read_again(sources: Sources) -> bool:
    """Whether no source is a pipe."""
    given = sources if isinstance(sources, list | tuple) else [sources]
    if any(isinstance(s, Stream) or (isinstance(s, str) and s == "-") for s in given):
        return False
    return all(path.is_file() for path in paths_in(sources))

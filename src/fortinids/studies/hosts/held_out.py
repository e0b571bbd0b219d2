"""What `train` on the earlier stretch of a log, and `incidents` on the later one, would give."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR
from fortinids.detectors.context import Context
from fortinids.errors import TooFewRows
from fortinids.flows import BENIGN, NUMBER_OF_ROW, FlowReader, Flows, Sources
from fortinids.internal.registry import Choice
from fortinids.internal.sampling import stratified_sample
from fortinids.model import Model
from fortinids.serving.incidents import BaselineLearner, Engine, Incidents
from fortinids.serving.incidents.feeding import ScoredBlock, feed
from fortinids.serving.incidents.patterns.learning import learn_patterns
from fortinids.studies.hosts.stretches import Stretch, logged_at
from fortinids.training import Recipe, Split, fit
from fortinids.training.splitting import MIN_ROWS_TO_TRAIN

_TRAINING_ROWS, _AMPLE_DISTINCT_ROWS = 10_000, 500
_BACKGROUND_FLOWS = 50_000


@dataclass(frozen=True)
class HeldOut:
    """The later stretch of a log, as judged by a model that has seen none of it."""

    model: Model
    incidents: Incidents
    flows: pl.DataFrame
    """Each flow's `row`, the `time` at which it ended, its `alert`, and whether it `is_benign`."""
    background: pl.DataFrame
    """The connections of the benign flows of the hosts that campaigns are aimed at."""
    tick: str
    """The resolution of the log's clock. Some sensors write whole seconds, or whole minutes."""


def model_of_stretch(flows: Flows, stretch: Stretch, detector: Choice, context: Context) -> Model:
    """Train a detector without defences, and learn its patterns, on one stretch alone.

    If the stretch has too few attacks for a classifier, the default anomaly detector stands in.

    Raises:
        TooFewRows: The stretch has too few flows for that too.
    """
    known = flows[np.flatnonzero(stretch.holds(flows))].called(BENIGN)
    recipe, rows = Recipe(detector=detector), known.distinct_rows
    if len(rows) < _AMPLE_DISTINCT_ROWS:  # A few devices may send the same flows all day.
        rows = np.arange(len(known))
    classes = np.bincount(known.is_attack[rows], minlength=2)
    if classes[0] < MIN_ROWS_TO_TRAIN:
        raise TooFewRows(f"{flows.account.source} begins with too few benign flows.")
    if recipe.needs_labels and classes[1] < MIN_ROWS_TO_TRAIN:
        recipe = Recipe(detector=Choice(name=DEFAULT_ANOMALY_DETECTOR))
    if not recipe.needs_labels:
        rows = rows[~known.is_attack[rows]]
    rows = stratified_sample(_TRAINING_ROWS, rows, known.family, context.rng("earlier rows"))
    model = fit(Split.of(known[rows]), recipe, context, explainable=False)
    return replace(model, patterns=learn_patterns(known, model.encoder, context.rng("patterns")))


def judge_later(
    model: Model, sample: Flows, sources: Sources, later: Stretch, hosts: Collection[str]
) -> HeldOut:
    """Learn a baseline from all flows before `later`, and find the incidents in the rest.

    Args:
        model: One that was trained on earlier flows.
        sample: The log as it was read. If that is not all of it, `sources` are read again.
        sources: The log's files.
        later: The stretch to judge.
        hosts: Those whose flows to keep as the background of campaigns.
    """
    reader = FlowReader(sample.schema, labelled=sample.is_labelled)
    blocks: Iterable[Flows] = reader.blocks(sources) if sample.account.sampled else [sample]
    learner, engine = BaselineLearner(), Engine(None, patterns=model.patterns)
    rows, judged = [], []
    background: list[pl.DataFrame] = []
    for block in blocks:
        rows.append(block.identity[NUMBER_OF_ROW])
        is_later = logged_at(block) >= later.first
        if earlier := block[np.flatnonzero((~is_later).fill_null(False))]:
            learner.feed(*ScoredBlock.of(model, earlier).for_baseline)
        if part := block[np.flatnonzero(is_later.fill_null(False))]:
            alert = pl.Series("alert", feed(engine, model, part) > 0)
            row = part.identity[NUMBER_OF_ROW].alias("row")
            judged.append(pl.DataFrame([row, logged_at(part), alert]))
            if sum(kept.height for kept in background) < _BACKGROUND_FLOWS:
                is_near = pl.any_horizontal(pl.col("source", "destination").is_in(hosts))
                background.append(part.connections.with_columns(row).filter(is_near))

    attacks = pl.concat(rows).clear()
    if sample.is_labelled:
        families = reader.families() if sample.account.sampled else sample.family
        attacks = pl.concat(rows).filter(families.ne_missing(BENIGN))
        learner.forget(attacks)
    engine.baseline = learner.baseline()
    if engine.baseline is None:
        raise TooFewRows(f"{sample.account.source} begins with no benign flow that has hosts.")
    is_benign = ~pl.col("row").is_in(attacks.implode())
    return HeldOut(
        replace(model, baseline=engine.baseline),
        engine.incidents(),
        pl.concat(judged).with_columns(is_benign=is_benign),
        pl.concat(background).filter(is_benign).drop("row").head(_BACKGROUND_FLOWS),
        _tick(sample.connections["time"]),
    )


def _tick(times: pl.Series) -> str:
    return next(tick for tick in ("1m", "1s", "1us") if (times.dt.truncate(tick) == times).all())

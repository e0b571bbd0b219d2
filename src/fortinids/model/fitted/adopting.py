"""From a user's model and some flows to a `Model`, by way of a trial on the first of them."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fortinids.errors import InputError
from fortinids.flows import FlowReader, Flows, Sources
from fortinids.internal.arrays import Scores
from fortinids.internal.text import percent
from fortinids.model.fitted.columns import Available
from fortinids.model.fitted.detector import FittedDetector
from fortinids.model.fitted.encoder import VerbatimEncoder
from fortinids.model.fitted.feed import Feed
from fortinids.model.fitted.function import Preprocessed
from fortinids.model.fitted.gradient import DifferentiableDetector
from fortinids.model.fitted.predictor import Predictor
from fortinids.model.fitted.statement import Fitted
from fortinids.model.fitted.table import Column, Table
from fortinids.model.model import Model

_TRIAL_ROWS = 256
_NOISE = 0.01  # A share of the scores' range. Half precision and the order of sums stay within it.

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class AdoptedModel(Model):
    """A model that was fitted elsewhere. Flows must be read with its own `schema`."""

    detector: FittedDetector

    def suspicion(self, features: pl.DataFrame) -> Scores:
        self.detector.encoder.check(features)
        return self.detector.scores(self.detector.feed.table(features))


def adopt(predictor: Predictor, given: Fitted, flows: Sources, *, for_moves: bool) -> Model:
    """Match a model's inputs to the columns of `flows`, and settle what its output means."""
    if given.preprocess is not None:
        predictor = Preprocessed(given.preprocess, predictor)
    available = Available(flows)
    columns = available.inputs_of(predictor, given.columns)
    schema = available.schema(columns, for_moves=for_moves)
    blocks = FlowReader(schema).blocks(available.sources)
    first = next(filter(len, blocks))
    sample = first.features.gather_every(len(first) // _TRIAL_ROWS + 1)
    if for_moves:
        _check_unscaled(first)
    feed, width = _working_feed(predictor, columns, sample)
    table = feed.table(sample)
    output = feed.ask(predictor.output, table)
    stated = output.amended(given.output, given.benign_class, given.threshold)
    encoder = VerbatimEncoder(
        numbers=dict.fromkeys(schema.numbers, 0),
        categories=dict.fromkeys(schema.categories, ()),
        reads=tuple(dict.fromkeys(column.source for column in columns if not column.reads_text)),
    )
    reading = stated.settled(predictor.title, width)
    detector = FittedDetector(
        feed=feed, reading=reading, encoder=encoder, trial=encoder.transform(sample)
    )
    scores = detector.scores(table)
    detector = _with_any_gradient(replace(detector, feed=replace(feed, has_worked=True)), given)
    is_named = given.columns or predictor.columns or available.likely_inputs(predictor)
    if not is_named and _goes_by_order(detector, table, scores):
        available.warn_of_order(predictor.title, columns)
    _check_independent(detector, table, scores)
    if given.threshold is None:
        _check_likeliest_class(detector, table, scores)
    return AdoptedModel(schema, encoder, detector.name_columns(encoder.names), {})


def _check_unscaled(flows: Flows) -> None:
    packets = flows.connections["packets_sent"].drop_nulls()
    if (packets % 1 > 0).sum() > len(packets) / 2:
        raise InputError(
            f"{flows.account.source} has fractions of packets, so it seems to have been scaled. An "
            "attacker's moves need flows as the sensor wrote them. Give those, and give the scaler "
            "as Fitted(model, preprocess=...)."
        )


def _working_feed(
    predictor: Predictor, columns: Sequence[Column], sample: pl.DataFrame
) -> tuple[Feed, int]:
    """The first form of table that the model takes, and how many values it gives for a flow."""
    refusals = []
    for form in predictor.forms:
        feed = Feed(predictor, columns, form)
        try:
            return feed, feed.outputs(feed.table(sample)).shape[1]
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _with_any_gradient(detector: FittedDetector, given: Fitted) -> FittedDetector:
    feed = detector.feed
    own = functools.partial(feed.predictor.gradient_function, detector.reading)
    if (gradient := given.gradient or feed.ask(own, detector.table(detector.trial))) is None:
        return detector
    white_box = DifferentiableDetector(**detector.get_params(), input_gradient=gradient)
    if given.gradient:
        white_box.check_gradient()
    return white_box


def _goes_by_order(detector: FittedDetector, table: Table, scores: Scores) -> bool:
    try:
        is_by_name = detector.feed.form != "array"
        return not (is_by_name and np.allclose(detector.scores(table.reversed()), scores))
    except InputError:
        return True


def _check_independent(detector: FittedDetector, table: Table, scores: Scores) -> None:
    """Warn if the less suspicious half of the flows score differently on their own."""
    half = np.argsort(scores)[: max(len(scores) // 2, 1)]
    alone = detector.scores(replace(table, values=[values[half] for values in table.values]))
    if np.abs(alone - scores[half]).max() > _NOISE * np.ptp(scores) + 1e-6:
        log.warning(
            "%s scores a flow differently among other flows, as a model does that draws random "
            "numbers or learns from what it scores. Its results depend on how flows are batched.",
            detector.title,
        )


def _check_likeliest_class(detector: FittedDetector, table: Table, scores: Scores) -> None:
    """Warn if a model of several families would, by its own `predict`, raise other alerts."""
    reading = detector.reading
    if reading.width <= 2 or not reading.gives_probability:
        return
    own = reading.signs[detector.feed.outputs(table).argmax(axis=1)] > 0
    if (differing := (own != (scores > reading.threshold)).mean()) > _NOISE:
        log.warning(
            "%s alerts here when its attack classes are together likelier than benign traffic. "
            "For about %s of these flows, its likeliest single class says otherwise. To measure "
            "that instead, give Fitted(model.predict, output='label') with its columns and "
            "benign_class.",
            detector.title,
            percent(float(differing)),
        )

"""Measuring a trained model on labelled flows."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from fortinids.evaluation.assessment import FlowStream, assess
from fortinids.evaluation.metrics import Metrics
from fortinids.flows import FlowReader, Sources
from fortinids.internal.display import Displayed
from fortinids.internal.text import percent
from fortinids.model.arrays import labelled
from fortinids.model.fitted.output import stating
from fortinids.model.loading import AnyModel, as_model

_UPSIDE_DOWN = 0.25

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed, Metrics):
    """What `evaluate` found: the metrics, and an account of the rows."""

    rows: int
    skipped: dict[str, int]
    """Rows that were not used, by reason."""
    unreadable: dict[str, int]
    """Cells that could not be read and count as missing, by column."""


def evaluate(
    model: AnyModel,
    flows: Sources,
    y: ArrayLike | None = None,
    *,
    label: str | None = None,
    benign: str | Collection[str] = (),
    columns: Sequence[str] = (),
) -> Evaluation:
    """Compare a model's alerts with the labels. Attack is the positive class.

    Args:
        model: A model or its file. One that you fitted yourself is used as it is: see `Fitted`.
        flows: Labelled flows: files, folders, globs, data frames or arrays.
        y: A label for each row of an array or a data frame that has none, as for `train`.
        label: The column of labels, if it is not that of the training flows.
        benign: The labels that mean benign, if they are not those of the training flows.
        columns: The inputs of your own model, in order, if it does not name them.

    Returns:
        The metrics. A rate that the flows leave undefined, such as recall without attacks, is None.

    Example:
        >>> import fortinids
        >>> model = fortinids.train(fortinids.simulate(500), defences="none")
        >>> found = fortinids.evaluate(model, fortinids.simulate(200, seed=1))
        >>> found.rows, found.recall > 0.8
        (200, True)
    """
    loaded = as_model(model, flows, columns, for_moves=False)
    reader = FlowReader(loaded.schema, labelled=True, label=label, benign=benign)
    found = assess(loaded, FlowStream(reader, flows if y is None else labelled(flows, y)))
    reader.account.report()
    if (
        loaded.schema.verbatim
        and (auroc := found.metrics.auroc) is not None
        and auroc < _UPSIDE_DOWN
    ):
        log.warning(
            "%s scores benign flows above attacks (AUROC %s). If its class 1 is the benign one, "
            "say so with %s. If its score falls with suspicion, state the output 'normality'.",
            loaded.detector.title,
            percent(auroc),
            stating("benign_class"),
        )
    skipped, unreadable = dict(reader.account.skipped), dict(+reader.account.unreadable)
    return Evaluation(
        **vars(found.metrics), rows=len(found.scores), skipped=skipped, unreadable=unreadable
    )

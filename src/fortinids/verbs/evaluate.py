"""Measuring a trained model on labelled flows."""

from collections.abc import Collection
from dataclasses import dataclass

from fortinids.evaluation.metrics import Metrics, measure
from fortinids.flows import Sources, read_flows
from fortinids.model import Model
from fortinids.outputs import PathLike
from fortinids.verbs.arguments import as_model


@dataclass(frozen=True)
class Evaluation(Metrics):
    rows: int
    skipped: dict[str, int]
    """Rows that were not used, by reason."""


def evaluate(
    model: Model | PathLike,
    flows: Sources,
    *,
    label: str | None = None,
    benign: str | Collection[str] = (),
) -> Evaluation:
    """Compare a model's alerts with the labels. Attack is the positive class.

    `label` and `benign` are needed only if these flows spell them otherwise than the training
    flows did. A rate that the flows leave undefined, such as recall without attacks, is None.
    """
    loaded = as_model(model)
    test = read_flows(flows, label=label, benign=benign, like=loaded.schema)
    metrics = measure(test.family, loaded.suspicion(test.features), loaded.threshold)
    return Evaluation(**vars(metrics), rows=len(test), skipped=dict(test.account.skipped))

"""Measuring a trained model on labelled flows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from fortinids.evaluation.metrics import Metrics, measure
from fortinids.flows import Sources
from fortinids.flows.collecting import strings
from fortinids.flows.labels import DETAIL, LABEL
from fortinids.flows.reading import Labelling, streaming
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
    columns: Sequence[str] = (),
) -> Evaluation:
    """Compare a model's alerts with the labels. Attack is the positive class.

    `label` and `benign` are needed only if these flows spell them otherwise than the training
    flows did. `columns` are the inputs of an ONNX model. A rate that the flows leave undefined,
    such as recall without attacks, is None.
    """
    loaded = as_model(model, flows, columns)
    reader = streaming(loaded.schema, Labelling(label, strings(benign)))
    scored = pl.concat(
        block.select(LABEL, DETAIL, score=loaded.suspicion(block)) for block in reader.blocks(flows)
    )
    known = scored.select("score", family=reader.naming().of(scored)).drop_nulls("family")
    reader.account.skip_unlabelled(reader.label)
    reader.account.report()
    metrics = measure(known["family"], known["score"].to_numpy(), loaded.threshold)
    return Evaluation(**vars(metrics), rows=known.height, skipped=dict(reader.account.skipped))

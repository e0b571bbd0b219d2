"""A model of ours that carries along the columns that the moves need, and that it does not read."""

from dataclasses import dataclass, replace

import numpy as np

from fortinids.attacks.moves import missing_for_moves
from fortinids.detectors import Detector
from fortinids.detectors.trees.scorer import TreeScorer, trees_of
from fortinids.flows import Sources, is_piped
from fortinids.flows.dialects import DIALECTS
from fortinids.flows.originals import first_header
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores
from fortinids.model import Model


@dataclass(kw_only=True, eq=False)
class Carrying(Detector):
    """A trained detector on wider rows, of which it `reads` only its own columns."""

    kind = "Detector with unread columns"
    needs_labels = True

    inner: Detector
    reads: Indices

    def __post_init__(self) -> None:
        self.threshold_ = self.inner.threshold_
        vars(self)["needs_labels"] = self.inner.needs_labels

    @property
    def title(self) -> str:
        return self.inner.title

    def as_trees(self) -> TreeScorer:
        return self._widened(trees_of(self.inner))

    def _widened(self, scorer: TreeScorer) -> TreeScorer:
        trees = replace(
            scorer.ensemble, feature=self.reads[scorer.ensemble.feature].astype(np.uint32)
        )
        return replace(scorer, ensemble=trees, guards=tuple(map(self._widened, scorer.guards)))

    def _suspicion(self, x: Matrix) -> Scores:
        return self.inner.suspicion(x[:, self.reads])

    def _fit(self, x: Matrix, y: Mask) -> None:
        raise NotImplementedError


class _CarryingNetwork(Carrying):
    differentiable = True


def with_columns_for_moves(model: Model, flows: Sources) -> Model:
    """The model, scoring as before, with any column that the moves miss and the flows have.

    Training leaves out a column that is ignored, or that never varies.
    """
    missing = missing_for_moves(model.schema, model.encoder.numbers)
    if not missing or model.schema.verbatim or is_piped(flows):
        return model
    key = DIALECTS[model.schema.dialect].key
    wanted = {key(name) for names in missing for name in names.split(" or ")}
    added = {key(name): name for name in first_header(flows) if key(name) in wanted}.values()
    numbers = dict.fromkeys(added, 0.0) | model.encoder.numbers
    encoder = model.encoder.model_copy(update={"numbers": numbers})
    kind = _CarryingNetwork if model.detector.differentiable else Carrying
    detector = kind(inner=model.detector, reads=np.arange(len(added), len(encoder.sources)))
    detector.name_columns(encoder.names).n_features_in_ = len(encoder.sources)
    return Model.of(model.schema, encoder, detector, model.threshold, model.training)

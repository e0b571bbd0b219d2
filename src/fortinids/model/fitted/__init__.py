"""Models that were fitted elsewhere, and are used as they are."""

from fortinids.model.fitted.output import Output, OutputKind
from fortinids.model.fitted.predictor import Predictor
from fortinids.model.fitted.statement import Fitted
from fortinids.model.fitted.table import Table

__all__ = ["Fitted", "Output", "OutputKind", "Predictor", "Table"]

"""The sequence that training, audits and studies share: split, encode, defend, fit, threshold."""

from fortinids.pipeline.fitting import Fitted, Recipe, fit
from fortinids.pipeline.preparing import Prepared, prepare
from fortinids.pipeline.protocol import Protocol
from fortinids.pipeline.splitting import Split, as_protocol_has_them, check_classes, split

__all__ = [
    "Fitted",
    "Prepared",
    "Protocol",
    "Recipe",
    "Split",
    "as_protocol_has_them",
    "check_classes",
    "fit",
    "prepare",
    "split",
]

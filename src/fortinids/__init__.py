"""See how an intrusion detector fails under poisoning and evasion, and ship one that holds."""

import importlib
from typing import TYPE_CHECKING, Any

from fortinids.errors import FortiNIDSError, InputError, TrainingError

if TYPE_CHECKING:
    from fortinids.api.attack import attack
    from fortinids.api.audit import Audit, audit, demo
    from fortinids.api.clean import clean
    from fortinids.api.compare import compare
    from fortinids.api.evaluate import evaluate
    from fortinids.api.export import export
    from fortinids.api.incidents import incidents
    from fortinids.api.inspect import inspect
    from fortinids.api.load import load
    from fortinids.api.score import follow, score
    from fortinids.api.study import Study, study
    from fortinids.api.train import train
    from fortinids.flows.datasets import download
    from fortinids.model import Model
    from fortinids.model.fitted import Fitted
    from fortinids.simulation import simulate

__version__ = "0.2.0"

__all__ = [
    "Audit",
    "Fitted",
    "FortiNIDSError",
    "InputError",
    "Model",
    "Study",
    "TrainingError",
    "attack",
    "audit",
    "clean",
    "compare",
    "demo",
    "download",
    "evaluate",
    "export",
    "follow",
    "incidents",
    "inspect",
    "load",
    "score",
    "simulate",
    "study",
    "train",
]

# Each is imported when first used, so that no command waits for another's libraries.
_HOMES = {
    "Audit": "api.audit",
    "Fitted": "model.fitted",
    "Model": "model",
    "Study": "api.study",
    "attack": "api.attack",
    "clean": "api.clean",
    "compare": "api.compare",
    "audit": "api.audit",
    "demo": "api.audit",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "download": "flows.datasets",
    "follow": "api.score",
    "incidents": "api.incidents",
    "inspect": "api.inspect",
    "load": "api.load",
    "score": "api.score",
    "simulate": "simulation",
    "study": "api.study",
    "train": "api.train",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # A type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'fortinids' has no attribute {name!r}")
        return getattr(importlib.import_module(f"fortinids.{_HOMES[name]}"), name)

"""See how an intrusion detector fails under poisoning and evasion, and ship one that holds."""

import importlib
from typing import TYPE_CHECKING, Any

from fortinids.errors import FortiNIDSError, InputError, TrainingError

if TYPE_CHECKING:
    from fortinids.flows.datasets import download
    from fortinids.model import Model
    from fortinids.simulation import simulate
    from fortinids.verbs.attack import attack
    from fortinids.verbs.audit import Audit, audit, demo
    from fortinids.verbs.clean import clean
    from fortinids.verbs.evaluate import evaluate
    from fortinids.verbs.inspect import inspect
    from fortinids.verbs.score import follow, score
    from fortinids.verbs.study import Study, study
    from fortinids.verbs.train import load, train

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "FortiNIDSError",
    "InputError",
    "Model",
    "Study",
    "TrainingError",
    "attack",
    "audit",
    "clean",
    "demo",
    "download",
    "evaluate",
    "follow",
    "inspect",
    "load",
    "score",
    "simulate",
    "study",
    "train",
]

# Each is imported when first used, so that no command waits for another's libraries.
_HOMES = {
    "Audit": "verbs.audit",
    "Model": "model",
    "Study": "verbs.study",
    "attack": "verbs.attack",
    "clean": "verbs.clean",
    "audit": "verbs.audit",
    "demo": "verbs.audit",
    "evaluate": "verbs.evaluate",
    "download": "flows.datasets",
    "follow": "verbs.score",
    "inspect": "verbs.inspect",
    "load": "verbs.train",
    "score": "verbs.score",
    "simulate": "simulation",
    "study": "verbs.study",
    "train": "verbs.train",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # A type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'fortinids' has no attribute {name!r}")
        return getattr(importlib.import_module(f"fortinids.{_HOMES[name]}"), name)

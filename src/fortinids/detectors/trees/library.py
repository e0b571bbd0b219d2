"""Importing LightGBM, which takes five times as long if it finds scikit-learn and pandas."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_is_ours_alone = ContextVar("is_ours_alone", default=False)


@contextmanager
def without_lightgbms_wrappers() -> Iterator[None]:
    """For a process that runs no user's code, and so has no use for such as `LGBMClassifier`."""
    token = _is_ours_alone.set(True)
    try:
        yield
    finally:
        _is_ours_alone.reset(token)


def lightgbm_module() -> Any:
    hidden = {"sklearn", "pandas"} - sys.modules.keys() if _is_ours_alone.get() else ()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import lightgbm
    finally:
        for name in hidden:
            del sys.modules[name]
    return lightgbm

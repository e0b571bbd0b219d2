"""Functions that Numba compiles. It is slow to load, so each waits for its first call."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any


def elementwise(function: Callable[..., float]) -> Callable[..., Any]:
    """A function of floats, as one pass over arrays in place of a pass for each operation."""

    @functools.cache
    def compiled() -> Any:
        import numba

        types = [numba.float64(*[numba.float64] * function.__code__.co_argcount)]
        with contextlib.suppress(RuntimeError):  # There may be no folder to keep it in.
            return numba.vectorize(types, cache=True)(function).ufunc
        return numba.vectorize(types)(function).ufunc

    return functools.wraps(function)(lambda *arrays: compiled()(*arrays))

"""Functions that Numba compiles. It is slow to load, so each waits for its first call."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """A loop over arrays, which runs without the GIL. It cannot call another such function."""
    return _when_called(
        function, lambda numba, cache: numba.njit(nogil=True, cache=cache)(function)
    )


def elementwise(function: Callable[..., float]) -> Callable[..., Any]:
    """A function of floats, as one pass over arrays in place of a pass for each operation."""

    def build(numba: Any, cache: bool) -> Any:
        types = [numba.float64(*[numba.float64] * function.__code__.co_argcount)]
        # Vector code works out both sides of a condition, and would warn of the one that it drops.
        return np.errstate(all="ignore")(numba.vectorize(types, cache=cache)(function).ufunc)

    return _when_called(function, build)


def _when_called(
    function: Callable[..., Any], build: Callable[[Any, bool], Any]
) -> Callable[..., Any]:
    @functools.cache
    def built() -> Any:
        import numba

        try:
            return build(numba, True)
        except RuntimeError:  # With no folder to write to, each process compiles it.
            return build(numba, False)

    return functools.wraps(function)(lambda *arguments: built()(*arguments))

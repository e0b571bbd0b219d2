"""Telling whoever watches how much of the input has been read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Watcher = Callable[[float | None], None]
"""Gets the share that has been read, from 0 to 1, or None while that cannot be told."""

_watchers: list[Watcher] = []  # Not a context variable, since files are read on another thread.


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def report_share(share: float | None) -> None:
    for watcher in _watchers:
        watcher(share)

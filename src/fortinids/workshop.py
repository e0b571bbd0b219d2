"""Fitting detectors for attacks and defences, without doing any piece of work twice."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from fortinids.arrays import generator
from fortinids.detectors import DETECTORS, Detector
from fortinids.parts import Choice
from fortinids.rows import Rows

T = TypeVar("T")

_USUAL_BYTES = 2**22


class Memo:
    """Remembers recent results, and keeps a clock that runs as if they had been worked out again.

    So a trial reports what it costs on its own, whatever it shared with others.
    """

    def __init__(self, max_bytes: int = 2**28) -> None:
        self._entries: LRUCache[Hashable, tuple[Any, float]] = LRUCache(
            max_bytes, lambda entry: min(getattr(entry[0], "nbytes", _USUAL_BYTES), max_bytes)
        )
        self._seconds_saved = 0.0

    def clock(self) -> float:
        return time.perf_counter() + self._seconds_saved

    def get(self, key: Hashable, work: Callable[[], T]) -> T:
        result: T
        if key in self._entries:
            result, seconds = self._entries[key]
            self._seconds_saved += seconds
        else:
            start = self.clock()
            result = work()
            self._entries[key] = result, self.clock() - start
        return result


@dataclass(frozen=True)
class Workshop:
    """The seed and the memory that the steps of one trial share."""

    seed: int
    memo: Memo

    def rng(self, purpose: object) -> np.random.Generator:
        return generator(self.seed, purpose)

    def remember(
        self, key: Hashable, work: Callable[[np.random.Generator], T], purpose: object
    ) -> T:
        """Do seeded work once. The `key` must hold everything that the result depends on."""
        return self.memo.get((self.seed, key), lambda: work(self.rng(purpose)))

    def fit(self, detector: Choice, rows: Rows) -> Detector:
        def fit() -> Detector:
            seeded = {"random_state": self.seed} | dict(detector.options)
            return DETECTORS.build(detector).set_params(**seeded).learn(rows.x, rows.y)

        return self.memo.get(("fit", detector, self.seed, rows.digest), fit)

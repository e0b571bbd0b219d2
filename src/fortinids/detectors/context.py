"""The seed and the cache that the steps of a trial share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from fortinids.detectors import DETECTORS, Detector
from fortinids.features.rows import Rows
from fortinids.internal.cache import Cache
from fortinids.internal.registry import Choice
from fortinids.internal.seeds import generator

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """A seed, and a cache of the work that was done with it."""

    seed: int = 0
    cache: Cache = field(default_factory=Cache)

    def rng(self, purpose: object) -> np.random.Generator:
        """Random numbers that depend only on the seed and the `purpose`."""
        return generator(self.seed, purpose)

    def seeded(self, purpose: object, function: Callable[..., T], *arguments: Any) -> T:
        """The cached result of `function(*arguments, rng)`, with the `rng` of this `purpose`."""
        return self.cache.call(self._seeded, purpose, function, arguments)

    def fit(self, detector: Choice, rows: Rows, names: tuple[str, ...] = ()) -> Detector:
        """A detector that is fitted on `rows`. It is cached and shared, so do not change it.

        The `names` of the columns are its `feature_names_in_` from before the fit.
        """
        return self.cache.call(self._fit, detector, rows, names)

    def _seeded(self, purpose: object, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        return function(*arguments, self.rng(purpose))

    def _fit(self, detector: Choice, rows: Rows, names: tuple[str, ...]) -> Detector:
        seed = dict(detector.options).get("random_state", self.seed)
        unfitted = DETECTORS.build(detector).set_params(random_state=seed).name_columns(names)
        return unfitted.learn(rows.x, rows.y)

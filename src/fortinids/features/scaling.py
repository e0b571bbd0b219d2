"""Feature scaling: bringing columns, from flags to gigabytes, to comparable ranges."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from fortinids.internal.arrays import Matrix

Scaling = Literal["log", "standard", "log-min-max", "min-max", "none"]
"""`log` is a logarithm and then z-scores; `standard` is z-scores alone."""

LARGEST_COUNTER = 2.0**64
"""No sensor counts further. It stands in for the training range of a model that stores none."""

LARGEST_SCALED = 1e4  # Keeps an absurd value from overflowing in a network's layers.
_OUTLIER_FACTOR = 100
_HUGE = 1e12  # Also the limit of a column that is nearly always 0, and so has no size of its own.
_FEWEST_ROWS = 20  # Among fewer, no value can be called an outlier.


def usual_range(x: Matrix, *, log: bool = False) -> Matrix:
    """Each column's minimum and maximum without gross outliers, shape (2, columns).

    An outlier's magnitude is over 100 times the column's 99.9th percentile. A logarithm tames
    the heavy tails of real traffic, so with `log` that limit is squared, up to 1e12.
    """
    extremes = np.stack([x.min(axis=0), x.max(axis=0)])
    if len(x) < _FEWEST_ROWS:
        return extremes
    sample = np.abs(x[:: len(x) // 8192 + 1], dtype=np.float64)
    bulk = np.quantile(sample, 0.999, axis=0, method="lower")
    limits = np.where(bulk > 0, _OUTLIER_FACTOR * bulk, _HUGE)
    if log:
        limits = np.maximum(limits, np.minimum(np.square(limits), _HUGE))
    for column in np.flatnonzero(np.abs(extremes).max(axis=0) > limits):
        inliers = x[np.abs(x[:, column]) <= limits[column], column]
        extremes[:, column] = inliers.min(), inliers.max()
    return extremes


@dataclass(frozen=True)
class Scaler:
    """A centre and a spread for each column, applied after a logarithm if `log` is set.

    It works on NumPy and JAX arrays alike, so that gradients reach the flow's own units.
    """

    centre: Matrix
    spread: Matrix
    log: bool

    @classmethod
    def fit(cls, x: Matrix, scaling: Scaling, *, mute_constants: bool = False) -> Self:
        """Learn a scaling from the rows `x`. Gross outliers have no say in it.

        `mute_constants` scales a constant column to 0 whatever it holds later: a classifier has
        learnt nothing about such a column, and should not react to it.
        """
        log, by_range = scaling.startswith("log"), scaling.endswith("min-max")
        extremes = usual_range(x, log=log)
        sample = extremes if by_range else np.clip(x[:: len(x) // 200_000 + 1], *extremes)
        values = np.arcsinh(sample, dtype=np.float64) if log else sample.astype(np.float64)
        if by_range:
            centre, spread = values[0], values[1] - values[0]
        elif scaling == "none":
            centre = spread = np.zeros(x.shape[1])
        else:
            centre, spread = values.mean(axis=0), values.std(axis=0)
        spread = np.where(spread > 1e-6, np.minimum(spread, np.finfo(np.float32).max), 1)
        if mute_constants:
            spread[extremes[0] == extremes[1]] = 1e30
        return cls(centre.astype(np.float32), spread.astype(np.float32), log)

    def __call__(self, x: Any) -> Any:
        xp = x.__array_namespace__()
        # arcsinh is a logarithm that keeps the sign, and has a gradient at 0 for attacks to follow.
        values = xp.asinh(x) if self.log else x
        with np.errstate(over="ignore"):
            return xp.clip((values - self.centre) / self.spread, -LARGEST_SCALED, LARGEST_SCALED)

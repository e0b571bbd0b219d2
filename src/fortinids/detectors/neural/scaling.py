"""Bringing columns, from flags to gigabytes, to the range in which a network learns."""

from typing import Any, Literal, Self

import equinox as eqx
import numpy as np

from fortinids.arrays import Matrix

Scaling = Literal["log", "standard"]

_FAR = 1e6


class Scaler(eqx.Module):
    """Works on NumPy and JAX arrays alike, so that gradients reach the flow's own units."""

    centre: Matrix
    spread: Matrix
    squash: bool = eqx.field(static=True)

    @classmethod
    def fit(cls, x: Matrix, scaling: Scaling) -> Self:
        squash = scaling == "log"
        sample = x[:: len(x) // 200_000 + 1].astype(np.float64)
        values = np.arcsinh(sample) if squash else sample
        centre, spread = values.mean(axis=0), values.std(axis=0)
        spread = np.where(spread > 1e-6, spread, 1)
        return cls(centre.astype(np.float32), spread.astype(np.float32), squash)

    def __call__(self, x: Any) -> Any:
        xp = x.__array_namespace__()
        # arcsinh is a logarithm that keeps the sign, and has a slope at 0 for an attack to follow.
        values = xp.asinh(x) if self.squash else x
        # The limit keeps an absurd value from overflowing in the layers.
        return xp.clip((values - self.centre) / self.spread, -_FAR, _FAR)

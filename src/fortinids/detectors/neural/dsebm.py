"""The deep structured energy-based model (Zhai et al., 2016)."""

from dataclasses import dataclass
from typing import Literal

import equinox as eqx
import jax
import numpy as np
from jax import Array

from fortinids.detectors.neural.base import Hidden
from fortinids.detectors.neural.deep import DeepDetector
from fortinids.detectors.neural.layers import Sequential, norm, squared_norm
from fortinids.detectors.neural.training import Batch, Network, Objective
from fortinids.internal.settings import Rate, Size


class EnergyNetwork(Network):
    layers: Sequential
    prior: Array
    noise: float = eqx.field(static=True)
    by_energy: bool = eqx.field(static=True)

    def energy(self, x: Array) -> Array:
        return squared_norm(x - self.prior) / 2 - jax.nn.softplus(self.layers(x)).sum(axis=1)

    def gradient(self, x: Array) -> Array:
        """The energy's gradient. A row less this is its reconstruction."""
        gradient: Array = jax.grad(lambda rows: self.energy(rows).sum())(x)
        return gradient

    def __call__(self, x: Array) -> Array:
        return self.energy(x) if self.by_energy else norm(self.gradient(x))


def loss(network: EnergyNetwork, batch: Batch) -> Array:
    """Score matching, as denoising: a step down the energy should undo the noise."""
    (x,) = batch.arrays
    noisy = x + network.noise * jax.random.normal(batch.key, x.shape)
    return batch.mean(squared_norm(x - noisy + network.gradient(noisy)))


@dataclass(kw_only=True, eq=False)
class DSEBM(DeepDetector):
    """An energy-based model, whose score is the reconstruction error or the energy."""

    kind = "DSEBM"
    default_steps = 600
    objectives = (Objective(loss),)

    learning_rate: Rate = 0.003
    hidden: Hidden = (128, 512)
    noise: Size = 0.5
    score_by: Literal["reconstruction", "energy"] = "reconstruction"

    @property
    def title(self) -> str:
        return f"{self.kind} by energy" if self.score_by == "energy" else self.kind

    def _network(self, columns: int, rng: np.random.Generator) -> Network:
        layers = Sequential.random([columns, *(self.hidden or [columns])], "softplus", rng)
        prior = np.zeros(columns, np.float32)
        return EnergyNetwork(layers, prior, self.noise, self.score_by == "energy")  # type: ignore[arg-type]

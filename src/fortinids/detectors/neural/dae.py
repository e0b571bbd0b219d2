"""The deep autoencoder (Chen et al., 2018), with Nkashama et al.'s penalty on the latent vector."""

from dataclasses import dataclass
from typing import Self

import equinox as eqx
import numpy as np
from jax import Array

from fortinids.detectors.neural.base import Hidden, Width
from fortinids.detectors.neural.deep import DeepDetector
from fortinids.detectors.neural.layers import Sequential, norm, squared_norm
from fortinids.detectors.neural.training import Batch, Network, Objective
from fortinids.internal.settings import Rate, Size


class Autoencoder(Network):
    """An encoder and its mirror image. The score is the squared reconstruction error."""

    encoder: Sequential
    decoder: Sequential
    penalty: float = eqx.field(static=True)

    @classmethod
    def random(cls, widths: list[int], penalty: float, rng: np.random.Generator) -> Self:
        return cls(
            Sequential.random(widths, "tanh", rng),
            Sequential.random(widths[::-1], "tanh", rng),
            penalty,
        )

    def reconstruct(self, x: Array) -> tuple[Array, Array]:
        """Each row's latent vector, and its reconstruction from that."""
        latent = self.encoder(x)
        return latent, self.decoder(latent)

    def __call__(self, x: Array) -> Array:
        return squared_norm(x - self.reconstruct(x)[1])


def loss(network: Autoencoder, batch: Batch) -> Array:
    (x,) = batch.arrays
    latent, reconstruction = network.reconstruct(x)
    return batch.mean(squared_norm(x - reconstruction) + network.penalty * norm(latent))


@dataclass(kw_only=True, eq=False)
class DAE(DeepDetector):
    """An autoencoder, whose score is the squared reconstruction error.

    The loss adds `penalty` times the norm of the latent vector.
    """

    kind = "DAE"
    default_steps = 3000
    objectives = (Objective(loss),)

    learning_rate: Rate = 0.003
    hidden: Hidden = (60, 30, 10)
    latent: Width = 4
    penalty: Size = 0.5

    def _network(self, columns: int, rng: np.random.Generator) -> Network:
        return Autoencoder.random([columns, *self.hidden, self.latent], self.penalty, rng)

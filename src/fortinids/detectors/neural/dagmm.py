"""The deep autoencoding Gaussian mixture model (Zong et al., 2018)."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple, Self, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from fortinids.detectors.neural.base import Hidden, Width, in_blocks
from fortinids.detectors.neural.dae import Autoencoder
from fortinids.detectors.neural.deep import DeepDetector
from fortinids.detectors.neural.layers import Dense, cosine_similarity, dropout, norm, squared_norm
from fortinids.detectors.neural.training import Batch, Network, Objective
from fortinids.internal.arrays import Matrix
from fortinids.internal.settings import Rate

_ENERGY_WEIGHT, _COLLAPSE_WEIGHT, _ESTIMATOR_WIDTH = 0.1, 0.005, 10


class Mixture(NamedTuple):
    """A Gaussian mixture."""

    weight: Array
    mean: Array
    covariance: Array

    @classmethod
    def of(cls, points: Any, membership: Any) -> Self:
        """From points (rows, d) and their weight in each component (rows, k), in NumPy or JAX."""
        xp = points.__array_namespace__()
        mass = membership.sum(axis=0) + 1e-9
        share = (membership / mass).T
        mean = share @ points
        centred = points.T - mean[..., None]  # With the rows last, each operation is vectorised.
        covariance = (centred * share[:, None]) @ xp.matrix_transpose(centred)
        # Equal rows make a covariance singular, and rounding can then make it indefinite.
        identity = xp.eye(points.shape[1])
        return cls(mass / mass.sum(), mean, covariance * (1 + 1e-4 * identity) + 1e-6 * identity)

    def energy(self, points: Array) -> Array:
        """The negative log likelihood of each point."""
        cholesky = jnp.linalg.cholesky(self.covariance)
        identity = jnp.broadcast_to(jnp.eye(points.shape[1]), cholesky.shape)
        inverse = jax.scipy.linalg.solve_triangular(cholesky, identity, lower=True)
        distance = jnp.square(inverse @ (points.T - self.mean[..., None])).sum(axis=1)
        log_normaliser = jnp.log(jnp.diagonal(cholesky, axis1=1, axis2=2) * np.sqrt(2 * np.pi)).sum(
            axis=1
        )
        log_density: Array = (jnp.log(self.weight) - log_normaliser)[:, None] - distance / 2
        return jnp.negative(jax.nn.logsumexp(log_density, axis=0))


class MixtureNetwork(Network):
    """The compression network, the estimation network, and the mixture that they fit."""

    compressor: Autoencoder
    estimator: tuple[Dense, Dense]
    mixture: Mixture
    """Of all training rows. Training itself uses each batch's own."""
    reconstruction_weight: float = eqx.field(static=True)

    def embed(self, x: Array) -> tuple[Array, Array]:
        """The points that the mixture models (latent vector and two errors), and the outputs."""
        latent, reconstruction = self.compressor.reconstruct(x)
        relative_error = norm(x - reconstruction) / jnp.maximum(norm(x), 0.1)
        return jnp.column_stack(
            [latent, relative_error, cosine_similarity(x, reconstruction)]
        ), reconstruction

    def membership(self, points: Array, key: Array | None = None) -> Array:
        hidden = jnp.tanh(self.estimator[0](points))
        kept = hidden if key is None else dropout(key, hidden, 0.5)
        membership: Array = jax.nn.softmax(self.estimator[1](kept).T, axis=0).T
        return membership

    def __call__(self, x: Array) -> Array:
        return self.mixture.energy(self.embed(x)[0])


def loss(network: MixtureNetwork, batch: Batch) -> Array:
    (x,) = batch.arrays
    points, reconstruction = network.embed(x)
    mixture = Mixture.of(points, network.membership(points, batch.key) * batch.weight[:, None])
    collapse: Array = (1 / jnp.diagonal(mixture.covariance, axis1=1, axis2=2)).sum()
    error = network.reconstruction_weight * squared_norm(x - reconstruction)
    return batch.mean(error + _ENERGY_WEIGHT * mixture.energy(points)) + _COLLAPSE_WEIGHT * collapse


@jax.jit
def _points_and_membership(network: MixtureNetwork, x: Array) -> Array:
    points = network.embed(x)[0]
    return jnp.hstack([points, network.membership(points)])


@dataclass(kw_only=True, eq=False)
class DAGMM(DeepDetector):
    """An autoencoder trained together with a Gaussian mixture, whose energy is the score.

    The method has a `latent` of 1, with which results vary widely from seed to seed. `reduction`
    says whether the loss sums or averages the squared error over the columns.
    """

    kind = "DAGMM"
    default_steps = 2000
    objectives = (Objective(loss),)

    learning_rate: Rate = 0.001
    hidden: Hidden = (60, 30, 10)
    latent: Width = 3
    components: Annotated[int, Field(ge=1, le=64)] = 4
    reduction: Literal["sum", "mean"] = "sum"

    def _network(self, columns: int, rng: np.random.Generator) -> Network:
        size, count = self.latent + 2, self.components
        shapes = (count,), (count, size), (count, size, size)
        return MixtureNetwork(
            Autoencoder.random([columns, *self.hidden, self.latent], 0, rng),
            (Dense.random(size, _ESTIMATOR_WIDTH, rng), Dense.random(_ESTIMATOR_WIDTH, count, rng)),
            Mixture(*(np.zeros(shape, np.float32) for shape in shapes)),  # type: ignore[arg-type]
            1 if self.reduction == "sum" else 1 / columns,
        )

    def _finalise(self, network: Network, x: Matrix) -> Network:
        trained = cast(MixtureNetwork, network)
        found = in_blocks(lambda block: _points_and_membership(trained, block), x)
        mixture = Mixture.of(*np.split(found.astype(np.float64), [self.latent + 2], axis=1))
        return replace(trained, mixture=jax.tree.map(np.float32, mixture))

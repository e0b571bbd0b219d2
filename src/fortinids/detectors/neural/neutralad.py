"""Neural transformation learning for anomaly detection (Qiu et al., 2021)."""

from dataclasses import dataclass
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from fortinids.detectors.neural.base import Hidden, Width
from fortinids.detectors.neural.deep import DeepDetector
from fortinids.detectors.neural.layers import Dense, Sequential, norm
from fortinids.detectors.neural.training import Batch, Network, Objective
from fortinids.internal.settings import Rate


class TransformationNetwork(Network):
    mask_in: Array
    """Shape (views, columns, width): all the masks run as one batched product."""
    mask_out: Array
    encoder: Sequential
    temperature: float = eqx.field(static=True)
    residual: bool = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        """Low if each view of a row is like the row, and unlike its other views."""
        count = len(self.mask_in)
        copies = jnp.broadcast_to(x, (count, *x.shape))
        masks = jax.nn.sigmoid(jax.nn.relu(copies @ self.mask_in) @ self.mask_out)
        views = jnp.concatenate([x[None], x + masks if self.residual else x * masks])
        embeddings = self.encoder(views.reshape(-1, x.shape[1])).reshape(count + 1, len(x), -1)
        embeddings = (embeddings / jnp.maximum(norm(embeddings), 1e-6)[..., None]).swapaxes(0, 1)
        similarity = embeddings[:, 1:] @ embeddings.mT / self.temperature
        others = jnp.where(np.eye(count, count + 1, 1, dtype=bool), -jnp.inf, similarity)
        return (jax.nn.logsumexp(others, axis=2) - similarity[..., 0]).sum(axis=1)


def loss(network: TransformationNetwork, batch: Batch) -> Array:
    return batch.mean(network(*batch.arrays))


@dataclass(kw_only=True, eq=False)
class NeuTraLAD(DeepDetector):
    """A contrastive learner of transformations, whose loss is also its score.

    Each of the `views` is the row times a learnt mask, or with `residual` the row plus the mask.
    """

    kind = "NeuTraLAD"
    default_steps = 500
    objectives = (Objective(loss),)

    learning_rate: Rate = 0.002
    views: Annotated[int, Field(ge=2, le=64)] = 11
    mask_width: Width = 100
    hidden: Hidden = (64, 64, 64, 64)
    latent: Width = 32
    temperature: Rate = 0.1
    residual: bool = False

    def _network(self, columns: int, rng: np.random.Generator) -> Network:
        def masks(inputs: int, outputs: int) -> Array:
            drawn = [Dense.random(inputs, outputs, rng).weight for _ in range(self.views)]
            return np.stack(drawn)  # type: ignore[return-value]

        return TransformationNetwork(
            masks(columns, self.mask_width),
            masks(self.mask_width, columns),
            Sequential.random([columns, *self.hidden, self.latent], "relu", rng),
            self.temperature,
            self.residual,
        )

"""Adversarially learned anomaly detection (Zenati et al., 2018)."""

from dataclasses import dataclass
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fortinids.detectors.neural.base import Width
from fortinids.detectors.neural.deep import DeepDetector
from fortinids.detectors.neural.layers import Dense, Sequential, dropout, leaky_relu, norm
from fortinids.detectors.neural.training import Batch, Network, Objective
from fortinids.internal.settings import Rate


class GenerativePair(eqx.Module):
    """The encoder and the generator, which learn to fool the discriminators."""

    encoder: Sequential
    generator: Sequential


class CycleDiscriminator(eqx.Module):
    """Dxx or Dzz: tells an input paired with itself from one paired with its reconstruction."""

    first: Dense
    second: Dense
    out: Dense

    def features(self, a: Array, b: Array) -> Array:
        return leaky_relu(self.first(a) + self.second(b))

    def __call__(self, a: Array, b: Array, key: Array) -> Array:
        return self.out(dropout(key, self.features(a, b), 0.2))[:, 0]


class JointDiscriminator(eqx.Module):
    """Dxz: tells a row with its encoding from a generated row with the noise that it came from."""

    x_branch: Dense
    z_branch: Dense
    joint: tuple[Dense, Dense]
    out: Dense

    def __call__(self, x: Array, z: Array, batch: Batch, key: Array) -> Array:
        z_key, joint_key = jax.random.split(key)
        x = self.x_branch(x)
        x -= batch.mean(x)  # Batch normalisation, which the padding rows must not sway.
        x = leaky_relu(x * jax.lax.rsqrt(batch.mean(jnp.square(x)) + 1e-5) + self.x_branch.bias)
        z = dropout(z_key, leaky_relu(self.z_branch(z)), 0.5)
        joint = leaky_relu(self.joint[0](x) + self.joint[1](z))
        return self.out(dropout(joint_key, joint, 0.5))[:, 0]


class Discriminators(eqx.Module):
    xz: JointDiscriminator
    xx: CycleDiscriminator
    zz: CycleDiscriminator


class BidirectionalGAN(Network):
    generative: GenerativePair
    discriminators: Discriminators

    def __call__(self, x: Array) -> Array:
        reconstruction = self.generative.generator(self.generative.encoder(x))
        features = self.discriminators.xx.features
        return norm(features(x, x) - features(x, reconstruction))


def loss(network: BidirectionalGAN, batch: Batch, *, sign: int) -> Array:
    """The sum of six cross-entropies: the discriminators' for `sign` 1, and swapped for -1."""
    (x,), discriminators = batch.arrays, network.discriminators
    encode, generate = network.generative.encoder, network.generative.generator
    keys = iter(jax.random.split(batch.key, 7))
    encoded = encode(x)
    z = jax.random.normal(next(keys), encoded.shape)
    generated = generate(z)
    real = [
        discriminators.xz(x, encoded, batch, next(keys)),
        discriminators.xx(x, x, next(keys)),
        discriminators.zz(z, z, next(keys)),
    ]
    fake = [
        discriminators.xz(generated, z, batch, next(keys)),
        discriminators.xx(x, generate(encoded), next(keys)),
        discriminators.zz(z, encode(generated), next(keys)),
    ]
    errors = jnp.stack([-logit for logit in real] + fake)
    return batch.mean(jax.nn.softplus(sign * errors).sum(axis=0))


@dataclass(kw_only=True, eq=False)
class ALAD(DeepDetector):
    """A bidirectional GAN with cycle-consistency discriminators.

    The score is the distance between a row and its reconstruction in a discriminator's features.
    """

    kind = "ALAD"
    default_steps = 2000
    objectives = (
        Objective(partial(loss, sign=1), "discriminators", momentum=0.5),
        Objective(partial(loss, sign=-1), "generative", momentum=0.5),
    )
    stored_names = (
        (".generative.", ".makers."),
        (".discriminators.xz.", ".judges.joint."),
        (".discriminators.xx.", ".judges.rows."),
        (".discriminators.zz.", ".judges.codes."),
        (".x_branch.", ".row."),
        (".z_branch.", ".code."),
    )

    learning_rate: Rate = 0.003
    latent: Width = 32
    width: Width = 128

    def _network(self, columns: int, rng: np.random.Generator) -> Network:
        latent, width = self.latent, self.width
        dense = partial(Dense.random, rng=rng)
        generative = GenerativePair(
            Sequential.random([columns, 2 * latent, latent], "leaky relu", rng),
            Sequential.random([latent, 2 * latent, width, columns], "relu", rng),
        )
        xz = JointDiscriminator(
            dense(columns, width),
            dense(latent, width),
            (dense(width, width), dense(width, width)),
            dense(width, 1),
        )
        xx = CycleDiscriminator(dense(columns, width), dense(columns, width), dense(width, 1))
        zz = CycleDiscriminator(dense(latent, latent), dense(latent, latent), dense(latent, 1))
        return BidirectionalGAN(generative, Discriminators(xz, xx, zz))

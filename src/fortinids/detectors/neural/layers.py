"""The layers that the networks are built from. All take a batch, shape (rows, width)."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier

leaky_relu = partial(jax.nn.leaky_relu, negative_slope=0.2)

# Layers hold the name, since pickle cannot find JAX's functions.
Activation = Literal["relu", "leaky relu", "softplus", "tanh"]
_ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "leaky relu": leaky_relu,
    "softplus": jax.nn.softplus,
    "tanh": jnp.tanh,
}


class Dense(eqx.Module):
    """A fully connected layer."""

    weight: Array
    bias: Array

    @classmethod
    def random(cls, inputs: int, outputs: int, rng: np.random.Generator) -> Self:
        """Glorot's initialisation. NumPy draws it, since JAX compiles a draw for each shape."""
        limit = np.sqrt(6 / (inputs + outputs))
        weight = rng.uniform(-limit, limit, (inputs, outputs)).astype(np.float32)
        return cls(weight, np.zeros(outputs, np.float32))  # type: ignore[arg-type]

    def __call__(self, x: Array) -> Array:
        weight = self.weight
        if weight.shape[0] > weight.shape[1]:
            # On a CPU, the gradient is two or three times faster with its narrow side first.
            weight = optimization_barrier(weight.T).T
        return x @ weight + self.bias


class Sequential(eqx.Module):
    """Dense layers with an activation between them. The last is linear."""

    layers: tuple[Dense, ...]
    activation: Activation = eqx.field(static=True)

    @classmethod
    def random(
        cls, widths: Sequence[int], activation: Activation, rng: np.random.Generator
    ) -> Self:
        return cls(tuple(Dense.random(*pair, rng) for pair in pairwise(widths)), activation)

    def __call__(self, x: Array) -> Array:
        for layer in self.layers[:-1]:
            x = _ACTIVATIONS[self.activation](layer(x))
        return self.layers[-1](x)


def dropout(key: Array, x: Array, rate: float) -> Array:
    """Drop each unit with probability `rate`, and scale up the others.

    The mask hashes each unit's position with the key, by MurmurHash3's finaliser (Appleby, 2011).
    `jax.random.bernoulli` costs as much as these small layers do: see benchmarks/dropout.py.
    """
    bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + jax.random.key_data(key)[0]
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        bits = (bits ^ (bits >> shift)) * jnp.uint32(factor)
    return jnp.where(bits < jnp.uint32(rate * 2**32), 0, x / (1 - rate))


def squared_norm(x: Array) -> Array:
    return jnp.square(x).sum(axis=-1)


def norm(x: Array) -> Array:
    """The Euclidean norm of each row, with a gradient that is finite at zero."""
    return jnp.sqrt(squared_norm(x) + 1e-12)


def cosine_similarity(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=-1) / jnp.maximum(norm(a) * norm(b), 1e-6)

"""Random numbers inside a training step.

On a CPU, JAX's own generator costs more than the small layers that it serves, and takes seconds
to compile. Hashing each cell's position with a key fuses into the arithmetic around it.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array


def subkey(key: Array, purpose: int) -> Array:
    return _mixed(_mixed(key) + jnp.uint32(purpose))


def uniform(key: Array, shape: Sequence[int]) -> Array:
    """Strictly between 0 and 1."""
    cells = jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
    return ((_mixed(cells + _mixed(key)) >> 9).astype(jnp.float32) + 0.5) / 2**23


def normal(key: Array, shape: Sequence[int]) -> Array:
    drawn: Array = math.sqrt(2) * jax.lax.erf_inv(2 * uniform(key, shape) - 1)
    return drawn


def dropout(key: Array, x: Array, rate: float) -> Array:
    return jnp.where(uniform(key, x.shape) < rate, 0, x / (1 - rate))


def _mixed(x: Array) -> Array:
    """The finaliser of MurmurHash3 (Appleby, 2011): each input bit flips half of the output."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return jnp.bitwise_xor(x, x >> 16)

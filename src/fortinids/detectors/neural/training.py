"""The training loop of every neural detector.

Many steps run in one compiled call. Its shapes depend on the batch size and the columns alone,
so one compilation serves any number of rows, seeds and learning rates.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import NDArray

from fortinids.arrays import Indices
from fortinids.errors import TrainingError

ROWS_PER_CALL = 16_384


class Network(eqx.Module):
    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """A score for each scaled row. Higher is more suspicious."""


class Batch(NamedTuple):
    arrays: tuple[Array, ...]
    """These rows of each of the arrays that `train` was given."""
    weight: Array
    """Sums to 1 over the batch, and is 0 for the rows that only fill the last batch."""
    key: Array


NetworkT = TypeVar("NetworkT", bound=Network)
Loss = Callable[[Any, Batch], Array]

_ADAM = optax.scale_by_adam()


def train(
    network: NetworkT,
    loss: Loss,
    arrays: Sequence[NDArray[Any]],
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> tuple[NetworkT, list[float]]:
    """Run Adam with a cosine decay over reshuffled batches. Also give each epoch's mean loss."""
    shape = max(ROWS_PER_CALL // batch_size, 1), batch_size
    state = (network, jax.jit(_ADAM.init)(network))
    losses = []
    for epoch in range(epochs):
        rate = np.float32(learning_rate * (1 + math.cos(math.pi * epoch / epochs)) / 2)
        order = rng.permutation(len(arrays[0]))
        totals = []
        for start in range(0, len(order), math.prod(shape)):
            rows = order[start : start + math.prod(shape)]
            batches = tuple(_batches(array, rows, shape) for array in arrays)
            jax.block_until_ready(state)  # Gather one call ahead, and no further.
            state, total = _steps(loss, state, batches, len(rows), rate, rng.integers(2**31))
            totals.append(total)
        losses.append(sum(map(float, totals)) / math.ceil(len(order) / batch_size))
        if not math.isfinite(losses[-1]):
            raise TrainingError(
                f"Training diverged in epoch {epoch + 1}: the loss is no longer a number. "
                "Try a lower learning_rate."
            )
    return state[0], losses


def _batches(array: NDArray[Any], rows: Indices, shape: tuple[int, int]) -> NDArray[Any]:
    gathered = np.zeros((math.prod(shape), *array.shape[1:]), array.dtype)
    array.take(rows, axis=0, out=gathered[: len(rows)], mode="clip")  # Any other mode buffers.
    return gathered.reshape(*shape, *array.shape[1:])


@functools.partial(jax.jit, static_argnums=0)
def _steps(
    loss: Loss, state: Any, batches: tuple[Array, ...], rows: int, rate: Array, seed: Array
) -> tuple[Any, Array]:
    size = batches[0].shape[1]

    def step(at: int, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        (network, moments), total = carry
        used = at * size + jnp.arange(size) < rows
        key = jax.random.fold_in(jax.random.key(seed), at)
        batch = Batch(tuple(array[at] for array in batches), used / used.sum(), key)
        value, gradient = jax.value_and_grad(loss)(network, batch)
        direction, moments = _ADAM.update(gradient, moments)
        network = jax.tree.map(lambda old, change: old - rate * change, network, direction)
        return (network, moments), total + value

    result: tuple[Any, Array] = jax.lax.fori_loop(0, -(-rows // size), step, (state, 0.0))
    return result

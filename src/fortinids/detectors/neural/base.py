"""What neural detectors have in common: options, scaling, scoring in blocks, and storage."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray
from pydantic import Field

from fortinids.arrays import Arrays, Matrix, Scores
from fortinids.detectors.base import Detector, shares
from fortinids.detectors.neural.scaling import Scaler, Scaling
from fortinids.detectors.neural.training import Loss, Network, train
from fortinids.parts import Count, Rate

BLOCK_ROWS = 1024
Width = Annotated[int, Field(ge=1, le=4096)]


class Scorer(eqx.Module):
    """From flows in their own units to scores, differentiably."""

    scaler: Scaler
    network: Network

    def __call__(self, x: Array) -> Array:
        return self.network(self.scaler(x))


@dataclass(kw_only=True, eq=False)
class NeuralDetector(Detector):
    """Without `epochs`, training runs for about `usual_steps` batches, whatever the data's size."""

    differentiable = True
    usual_steps: ClassVar[int]

    epochs: Count | None = None
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 256
    learning_rate: Rate = 0.01
    scaling: Scaling = "log"

    @abstractmethod
    def _network(self, columns: int, rng: np.random.Generator) -> Network:
        """A network that has learnt nothing."""

    def _start(self, x: Matrix) -> np.random.Generator:
        """Learn the scaling, and draw a new network."""
        rng = np.random.default_rng(self.random_state)
        self.scorer_ = Scorer(Scaler.fit(x, self.scaling), self._network(x.shape[1], rng))
        self.losses_: list[float] = []
        return rng

    def _train(
        self, loss: Loss, arrays: Sequence[NDArray[Any]], rng: np.random.Generator, share: float = 1
    ) -> None:
        """Train on from the present weights, for a `share` of the full number of epochs."""
        usual_epochs = self.usual_steps / math.ceil(len(arrays[0]) / self.batch_size)
        network, losses = train(
            self.scorer_.network,
            loss,
            arrays,
            epochs=math.ceil(share * (self.epochs or min(max(usual_epochs, 5), 200))),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            rng=rng,
        )
        self.scorer_ = jax.device_put(Scorer(self.scorer_.scaler, network))
        self.losses_ = self.losses_ + losses

    def _suspicion(self, x: Matrix) -> Scores:
        return in_blocks(lambda rows: _score(self.scorer_, rows), x).astype(np.float64)

    def importance(self, x: Matrix) -> Scores:
        """The mean steepness of the score along each scaled column."""
        slopes = in_blocks(lambda rows: _slopes(self.scorer_, rows), x[:: len(x) // 4096 + 1])
        return shares(np.abs(slopes).mean(axis=0))

    def arrays(self) -> Arrays:
        leaves = jax.tree.leaves_with_path(self.scorer_)
        return {jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in leaves}

    def _restore(self, arrays: Arrays, columns: int) -> None:
        def stored(path: Any, blank: Array) -> NDArray[Any]:
            array = arrays[name := jax.tree_util.keystr(path)]
            if (array.shape, array.dtype) != (blank.shape, blank.dtype):
                raise ValueError(f"{name} has shape {array.shape}, not {blank.shape}")
            return array

        scaler = Scaler.fit(np.zeros((1, columns), np.float32), self.scaling)
        blank = Scorer(scaler, self._network(columns, np.random.default_rng(0)))
        self.scorer_ = jax.device_put(jax.tree.map_with_path(stored, blank))


def in_blocks(compiled: Callable[..., Array], *arrays: NDArray[Any]) -> NDArray[Any]:
    """Apply a compiled function of rows to blocks of one size.

    It then compiles once, its working memory stays in cache, and a row's result is the same
    whatever came with it.
    """
    rows = len(arrays[0])
    results = []
    for start in range(0, max(rows, 1), BLOCK_ROWS):
        blocks = [array[start : start + BLOCK_ROWS] for array in arrays]
        if short := BLOCK_ROWS - len(blocks[0]):
            blocks = [np.concatenate([b, np.zeros((short, *b.shape[1:]), b.dtype)]) for b in blocks]
        results.append(compiled(*blocks))
    return np.concatenate(results)[:rows]


@jax.jit
def _score(scorer: Scorer, x: Array) -> Array:
    return scorer(x)


@jax.jit
def _slopes(scorer: Scorer, x: Array) -> Array:
    slopes: Array = jax.grad(lambda scaled: scorer.network(scaled).sum())(scorer.scaler(x))
    return slopes

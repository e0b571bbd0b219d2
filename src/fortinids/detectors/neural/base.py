"""What neural detectors have in common: options, scaling, scoring in blocks, and storage."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from pydantic import Field

from fortinids.detectors.base import Detector, shares
from fortinids.detectors.neural.training import Network, Objective, train
from fortinids.features.scaling import LARGEST_COUNTER, Scaler, Scaling, usual_range
from fortinids.internal.arrays import Arrays, Indices, Matrix, Scores
from fortinids.internal.settings import Count, Rate

BLOCK_ROWS = 1024
Width = Annotated[int, Field(ge=1, le=4096)]
Hidden = Annotated[tuple[Width, ...], Field(max_length=16)]
Select = Callable[[int, int, Network], Indices]
"""From an epoch's number, the number in all and the network so far, to the rows to draw on."""

_FEWEST_EPOCHS, _MOST_EPOCHS = 10, 200
_WIDE = 32
_MARGIN = 0.5  # How far beyond the training range a scaled value is still in range.

jax.tree_util.register_dataclass(Scaler, ["centre", "spread"], ["log"])


class Scorer(eqx.Module):
    """A network with its scaling: a differentiable function from unscaled rows to scores.

    Far outside the training range a network's output is arbitrary, so one huge value could hide
    any attack. Such a row is scored twice, as it is and with an ordinary value in that place, and
    the higher score counts.
    """

    scaler: Scaler
    network: Network
    bounds: Array
    """Shape (2, columns): the scaled values, low and high, from which a value is out of range."""
    padding: int = eqx.field(static=True)

    def scaled(self, x: Any) -> Any:
        """The network's input, for NumPy or JAX rows."""
        return self.padded(self.scaler(x))

    def padded(self, x: Any) -> Any:
        xp = x.__array_namespace__()
        return xp.pad(x, [(0, 0), (0, self.padding)]) if self.padding else x

    def __call__(self, x: Array) -> Array:
        scaled = self.scaler(x)
        scores = self.network(self.padded(scaled))
        outside = (scaled <= self.bounds[0]) | (scaled >= self.bounds[1])

        def worst_case() -> Array:
            imputed = self.network(self.padded(jnp.where(outside, 0, scaled)))
            return jnp.where(outside.any(axis=1), jnp.maximum(scores, imputed), scores)

        return cast(Array, jax.lax.cond(outside.any(), worst_case, lambda: scores))


@dataclass(kw_only=True, eq=False)
class NeuralDetector(Detector):
    """A detector that trains a network.

    Without `epochs`, training runs for about `default_steps` batches, whatever the data's size.
    On large data, an epoch is then a fresh sample of the rows.
    """

    differentiable = True
    default_steps: ClassVar[int]
    stored_names: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Pieces of a weight's path that the model file spells differently, each with that spelling."""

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
        self.scorer_ = self._untrained(x, rng)
        self.losses_: list[float] = []
        return rng

    def _untrained(self, x: Matrix, rng: np.random.Generator) -> Scorer:
        # Seeds see different numbers of categories. Padding lets them share one compilation.
        padding = -x.shape[1] % 16 if x.shape[1] > _WIDE else 0
        scaler = Scaler.fit(x, self.scaling, mute_constants=self.needs_labels)
        extremes = usual_range(x, log=scaler.log)
        bounds = scaler(extremes) + np.array([[-_MARGIN], [_MARGIN]], np.float32)
        return Scorer(scaler, self._network(x.shape[1] + padding, rng), bounds, padding)

    def _training_input(self, x: Matrix) -> Matrix:
        """Scaled rows, clipped to the bounds, since one huge gradient stalls Adam for good."""
        scorer = jax.device_get(self.scorer_)
        scaled = scorer.scaler(x)
        return cast(Matrix, scorer.padded(np.clip(scaled, *scorer.bounds, out=scaled)))

    def _train(
        self,
        objectives: tuple[Objective, ...],
        arrays: Sequence[NDArray[Any]],
        rng: np.random.Generator,
        *,
        share: float = 1,
        select: Select | None = None,
    ) -> None:
        """Train on from the present weights, for a `share` of the full number of epochs."""
        rows = len(arrays[0])
        usual = self.default_steps / math.ceil(rows / self.batch_size)
        epochs = math.ceil(share * (self.epochs or min(max(usual, _FEWEST_EPOCHS), _MOST_EPOCHS)))
        most = rows if self.epochs else self.default_steps // _FEWEST_EPOCHS * self.batch_size

        def sampler(epoch: int, network: Network) -> Indices:
            return rng.permutation(select(epoch, epochs, network) if select else rows)[:most]

        network, losses = train(
            self.scorer_.network,
            objectives,
            arrays,
            sampler=sampler,
            epochs=epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            rng=rng,
        )
        self.scorer_ = jax.device_put(replace(self.scorer_, network=network))
        self.losses_ = self.losses_ + losses

    def _suspicion(self, x: Matrix) -> Scores:
        return in_blocks(lambda rows: _score(self.scorer_, rows), x).astype(np.float64)

    def importance(self, x: Matrix) -> Scores:
        """The mean magnitude of the score's gradient along each scaled column."""
        gradient = in_blocks(lambda rows: _gradient(self.scorer_, rows), x[:: len(x) // 4096 + 1])
        return shares(np.abs(gradient).mean(axis=0))

    def _arrays(self) -> Arrays:
        leaves = jax.tree.leaves_with_path(self.scorer_)
        return {self._stored_name(path): np.asarray(leaf) for path, leaf in leaves}

    def _stored_name(self, path: Any) -> str:
        name: str = jax.tree_util.keystr(path)
        for piece, spelling in self.stored_names:
            name = name.replace(piece, spelling)
        return name

    def _restore(self, arrays: Arrays, columns: int) -> None:
        def stored(path: Any, blank: Array) -> NDArray[Any]:
            array = arrays[name := self._stored_name(path)]
            if (array.shape, array.dtype) != (blank.shape, blank.dtype):
                raise ValueError(f"{name} has shape {array.shape}, not {blank.shape}")
            return array

        blank = self._untrained(np.zeros((1, columns), np.float32), np.random.default_rng(0))
        if ".bounds" not in arrays:
            scaler = Scaler(arrays[".scaler.centre"], arrays[".scaler.spread"], blank.scaler.log)
            widest = np.array([[-LARGEST_COUNTER], [LARGEST_COUNTER]], np.float32)
            arrays = arrays | {".bounds": scaler(widest)}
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
        # A GPU otherwise multiplies with 10 bits, and a threshold would hold on that device alone.
        with jax.default_matmul_precision("highest"):
            results.append(compiled(*blocks))
    return np.concatenate(results)[:rows]


@jax.jit
def _score(scorer: Scorer, x: Array) -> Array:
    return scorer(x)


@jax.jit
def _gradient(scorer: Scorer, x: Array) -> Array:
    gradient: Array = jax.grad(lambda scaled: scorer.network(scaled).sum())(scorer.scaled(x))
    return gradient[:, : x.shape[1]]

"""A multilayer perceptron: the FortiNIDS paper's network, and its attacker's surrogate."""

import copy
from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
import optax
from jax import Array

from fortinids.detectors.base import Classifier, probability
from fortinids.detectors.neural.ascent import ascend
from fortinids.detectors.neural.base import Hidden, NeuralDetector
from fortinids.detectors.neural.layers import Sequential
from fortinids.detectors.neural.training import Batch, Network, Objective
from fortinids.internal.arrays import Mask, Matrix, Scores

_ATTACK_STEPS = 4
_ROUND = 0.3  # A round of hardening, as a share of the epochs of a plain fit.


class Perceptron(Network):
    layers: Sequential

    def __call__(self, x: Array) -> Array:
        """The log odds of an attack. Unlike the probability, their gradient never vanishes."""
        return self.layers(x)[:, 0]


def cross_entropy(network: Perceptron, batch: Batch) -> Array:
    x, y = batch.arrays
    return batch.mean(optax.sigmoid_binary_cross_entropy(network(x), y))


def cross_entropy_under_attack(network: Perceptron, batch: Batch) -> Array:
    """Half on the rows as they are, half on the worst that PGD finds (Madry et al., 2018)."""
    x, y, low, high = batch.arrays
    fixed = jax.lax.stop_gradient(network)
    start = low + (high - low) * jax.random.uniform(batch.key, x.shape)
    step = (high - low) * 1.25 / _ATTACK_STEPS
    worst = ascend(lambda rows: fixed(rows) @ (1 - 2 * y), start, low, high, step, _ATTACK_STEPS)
    plain, attacked = (cross_entropy(network, batch._replace(arrays=(v, y))) for v in (x, worst))
    return (plain + attacked) / 2


@dataclass(kw_only=True, eq=False)
class MLP(NeuralDetector, Classifier):
    """A network of ReLU layers of the `hidden` widths. With none, it is logistic regression."""

    kind = "Neural network"
    default_steps = 4000

    hidden: Hidden = (64, 32)

    @property
    def title(self) -> str:
        return self.kind if self.hidden else "Logistic regression"

    def _network(self, columns: int, rng: np.random.Generator) -> Network:
        return Perceptron(Sequential.random([columns, *self.hidden, 1], "relu", rng))

    def _fit(self, x: Matrix, y: Mask) -> None:
        rng = self._start(x)
        arrays = self._training_input(x), y.astype(np.float32)
        self._train((Objective(cross_entropy),), arrays, rng)

    def hardened(
        self, x: Matrix, y: Mask, low: Matrix, high: Matrix, rng: np.random.Generator
    ) -> Self:
        hardened, scale = copy.copy(self), jax.device_get(self.scorer_).scaled
        clipped = self._training_input(x)
        shift = clipped - scale(x)  # The box around an outlier must come into range with it.
        arrays = clipped, y.astype(np.float32), scale(low) + shift, scale(high) + shift
        hardened._train((Objective(cross_entropy_under_attack),), arrays, rng, share=_ROUND)
        return hardened

    def _suspicion(self, x: Matrix) -> Scores:
        return probability(super()._suspicion(x))

"""What the six deep anomaly detectors share."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fortinids.arrays import Indices, Matrix
from fortinids.detectors.anomaly import AnomalyDetector
from fortinids.detectors.neural.base import NeuralDetector
from fortinids.detectors.neural.training import Network, Objective
from fortinids.detectors.scaling import Scaling

_MOST_ROWS = 500_000


@dataclass(kw_only=True, eq=False)
class DeepDetector(NeuralDetector, AnomalyDetector):
    objectives: ClassVar[tuple[Objective, ...]]

    scaling: Scaling = "log-min-max"

    def _fit_normal(self, x: Matrix) -> None:
        rng = self._start(x)
        if not self.epochs and len(x) > _MOST_ROWS:  # More would never be drawn.
            x = x[rng.choice(len(x), _MOST_ROWS, replace=False)]
        scaled, rows = self.scorer_.scaled(x), np.arange(len(x))

        def select(epoch: int, epochs: int, network: Network) -> Indices:
            nonlocal rows
            rows = self._selection(epoch, epochs, network, scaled, rows, rng)
            return rows

        self._train(self.objectives, [scaled], rng, select=select)
        self.scorer_ = replace(self.scorer_, network=self._finished(self.scorer_.network, scaled))

    def _selection(
        self,
        epoch: int,
        epochs: int,
        network: Network,
        x: Matrix,
        rows: Indices,
        rng: np.random.Generator,
    ) -> Indices:
        """Which rows of `x` this epoch draws on, given those of the last."""
        return rows

    def _finished(self, network: Network, x: Matrix) -> Network:
        """The network, with whatever it must learn from all rows before it can score."""
        return network

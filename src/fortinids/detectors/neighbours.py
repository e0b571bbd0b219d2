"""Distance to the nearest of a sample of normal rows (Sugiyama and Borgwardt, 2013)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from fortinids.detectors.anomaly import AnomalyDetector
from fortinids.features.distances import nearest_distance
from fortinids.features.scaling import Scaler, Scaling
from fortinids.internal.arrays import Arrays, Matrix, Scores
from fortinids.internal.cores import in_threads

_BLOCK_ROWS = 4096


@dataclass(kw_only=True, eq=False)
class Neighbours(AnomalyDetector):
    """A nearest-neighbour detector, averaged over `samples` samples of `sample_rows` rows each.

    A stray attack in training lands in few of the samples, and so hides its like only in part.
    """

    kind = "Nearest neighbour"

    sample_rows: Annotated[int, Field(ge=1, le=100_000)] = 1024
    samples: Annotated[int, Field(ge=1, le=100)] = 4
    scaling: Scaling = "log-min-max"

    def _fit_normal(self, x: Matrix) -> None:
        rng = np.random.default_rng(self.random_state)
        size = min(self.sample_rows, len(x))
        self.scaler_ = Scaler.fit(x, self.scaling)
        rows = np.array([rng.choice(len(x), size, replace=False) for _ in range(self.samples)])
        # Distances are compared in this type. In float32, which version 1 files have, rounding
        # can pick a reference that is 1e-3 further than the nearest.
        self.references_ = self.scaler_(x[rows]).astype(np.float64)

    def _suspicion(self, x: Matrix) -> Scores:
        scores = np.zeros(len(x))

        def add(rows: slice) -> None:
            points = self.scaler_(x[rows])
            for sample in self.references_:
                scores[rows] += nearest_distance(points, sample)

        in_threads(add, len(x), _BLOCK_ROWS)
        return scores / len(self.references_)

    def _arrays(self) -> Arrays:
        scaler = self.scaler_
        return {"centre": scaler.centre, "spread": scaler.spread, "references": self.references_}

    def _restore(self, arrays: Arrays, columns: int) -> None:
        self.scaler_ = Scaler(arrays["centre"], arrays["spread"], self.scaling.startswith("log"))
        self.references_ = arrays["references"]
        shapes = arrays["centre"].shape, arrays["spread"].shape, self.references_.shape[2:]
        if set(shapes) != {(columns,)} or not self.references_.size or not arrays["spread"].all():
            raise ValueError("the reference rows do not fit the columns")

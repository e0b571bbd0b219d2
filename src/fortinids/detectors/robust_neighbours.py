"""The default anomaly detector, which attacks among its training rows cannot easily blind."""

import copy
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from fortinids.detectors.anomaly import AnomalyDetector
from fortinids.features.distances import kmeans_plus_plus, squared_distance_blocks
from fortinids.features.equalising import STEPS, Equaliser
from fortinids.features.scaling import Scaler
from fortinids.internal.arrays import Arrays, Matrix, Scores
from fortinids.internal.cores import in_threads

CROWDS = {0.02: 3.0, 0.15: 1.25}
"""Shares of the training rows, and the weight of the distance that it takes to reach each."""
LIMITS = 0.8, 0.9
"""The quantiles of the training rows between which the distance to a crowd counts."""
BLUR = 1e-3
"""Added to squared distances. Without it, rounding would decide the root of one that is near 0."""

_CROWD_ROWS, _LIMIT_ROWS = 8192, 2048
_THREAD_ROWS, _BLOCK_ROWS, _VECTOR_ROWS = 4096, 1024, 32


@dataclass(kw_only=True, eq=False)
class RobustNeighbours(AnomalyDetector):
    """The distance to the nearest training row, plus the distances to crowds of them.

    The first finds what is new. It is the mean over `samples` samples of `sample_rows` rows, each
    thinned out to at most `references` rows that cover it, rare kinds included.

    But attacks in the training rows are each other's neighbours. They cannot fill a crowd that is
    larger than their own share, so the distance to it still shows them (the distance to a measure,
    of Chazal et al., 2011). Small groups of benign flows are far from the crowds too, so that part
    of the score is capped: among the remotest tenth of the traffic, the nearest row decides.
    """

    kind = "Robust nearest neighbour"

    sample_rows: Annotated[int, Field(ge=1, le=100_000)] = 1024
    samples: Annotated[int, Field(ge=1, le=100)] = 3
    references: Annotated[int, Field(ge=1, le=4096)] = 256

    def _fit_normal(self, x: Matrix) -> None:
        rng = np.random.default_rng(self.random_state)

        def drawn(rows: int) -> Matrix:
            return x[rng.choice(len(x), min(rows, len(x)), replace=False)]

        crowd = drawn(_CROWD_ROWS)
        self.equaliser_ = Equaliser.fit(x, crowd)
        samples = [self.equaliser_(drawn(self.sample_rows)) for _ in range(self.samples)]
        covers = [sample[kmeans_plus_plus(sample, self.references, rng)] for sample in samples]
        shape = max(map(len, covers)), x.shape[1]
        self.references_ = np.array([np.resize(cover, shape) for cover in covers])
        points = self.equaliser_(crowd)
        self.radii_ = _squared_radii(self.references_[0], points)
        self._prepare()

        nearest, to_crowds = np.split(self._distances(points[:_LIMIT_ROWS]), [self.samples])
        low, high = self.limits_ = np.quantile(to_crowds, LIMITS, axis=1).astype(np.float64)
        # In traffic of one kind these quantiles nearly meet. A remote flood, whose flows are each
        # other's nearest, must still be able to make up for the usual distance to the nearest.
        high[-1] = max(high[-1], low[-1] + np.median(nearest))

    def clearing(self, x: Matrix) -> Self:
        """A copy to which these rows are as usual as a crowd's, however few are like them."""
        twin, points = copy.copy(self), self.equaliser_(x)
        twin.references_ = np.hstack([self.references_, np.tile(points, (self.samples, 1, 1))])
        usual = (np.square(self.limits_[0]) - BLUR).clip(0).astype(np.float32)
        twin.radii_ = np.hstack([self.radii_, np.tile(usual[:, None] / 2, len(x))])
        twin._prepare()
        return twin

    def _suspicion(self, x: Matrix) -> Scores:
        scores, (low, high) = np.zeros(len(x)), self.limits_

        def score(rows: slice) -> None:
            distances = self._distances(self.equaliser_(x[rows])).astype(np.float64)
            scores[rows] = distances[: len(self.references_)].mean(axis=0)
            for at, weight in enumerate(CROWDS.values()):
                to_crowd = distances[len(self.references_) + at]
                scores[rows] += weight * (to_crowd.clip(low[at], high[at]) - low[at])

        in_threads(score, len(x), _THREAD_ROWS)
        return scores

    def _prepare(self) -> None:
        """Arrange the references so that a matrix product gives a sample's squared distances."""
        references = self.references_.reshape(-1, self.references_.shape[2])
        # Measured from their middle, they round less, and columns in which they agree drop out.
        self.origin_ = np.median(references, axis=0)
        offsets = references - self.origin_
        self.varying_ = np.flatnonzero(offsets.any(axis=0))
        squares = np.square(offsets).sum(axis=1)
        factors = np.column_stack([-2 * offsets[:, self.varying_], squares])
        self.factors_ = factors.reshape(*self.references_.shape[:2], -1)
        self.widenings_ = np.diff(self.radii_, axis=0, prepend=np.float32(0))[:, :, None]

    def _distances(self, points: Matrix) -> Matrix:
        """A row of the points' distances to each sample, and then one for each crowd."""
        samples, size, _ = self.references_.shape
        offsets = points - self.origin_
        # With whole vectors of rows, BLAS rounds a row nearly alike in any company.
        count = len(points) + -len(points) % _VECTOR_ROWS
        padded = np.ones((len(self.varying_) + 1, count), np.float32)
        padded[:-1, : len(points)] = offsets.T[self.varying_]
        least = np.empty((samples + len(CROWDS), count), np.float32)
        room = np.empty((size, min(count, _BLOCK_ROWS)), np.float32)
        for start in range(0, count, _BLOCK_ROWS):
            rows, squares = slice(start, start + _BLOCK_ROWS), room[:, : count - start]
            for sample in reversed(range(samples)):  # The crowds are around the first.
                np.matmul(self.factors_[sample], padded[:, rows], out=squares)
                squares.min(axis=0, out=least[sample, rows])
            for crowd, further in enumerate(self.widenings_, samples):
                squares += further
                squares.min(axis=0, out=least[crowd, rows])
        own = np.einsum("ij,ij->i", offsets, offsets)
        distances: Matrix = np.sqrt(np.maximum(least[:, : len(points)] + own, 0) + BLUR)
        return distances

    def _arrays(self) -> Arrays:
        scaler = self.equaliser_.scaler
        return {
            "centre": scaler.centre,
            "spread": scaler.spread,
            "ranks": self.equaliser_.ranks,
            "references": self.references_,
            "radii": self.radii_,
            "limits": self.limits_,
        }

    def _restore(self, arrays: Arrays, columns: int) -> None:
        scaler = Scaler(arrays["centre"], arrays["spread"], log=True)
        self.equaliser_ = Equaliser(scaler, arrays["ranks"])
        self.references_, self.radii_ = arrays["references"], arrays["radii"]
        self.limits_ = arrays["limits"]
        _, size, _ = self.references_.shape
        expected = [
            *[(columns,)] * 2,
            (columns, STEPS + 1),
            (self.samples, size, columns),
            (len(CROWDS), size),
            (len(LIMITS), len(CROWDS)),
        ]
        if [array.shape for array in self._arrays().values()] != expected or not size:
            raise ValueError("the reference rows do not fit the columns")
        if not scaler.spread.all() or self.radii_.min() < 0:
            raise ValueError("a scale is not positive")
        self._prepare()


def _squared_radii(centres: Matrix, points: Matrix) -> Matrix:
    """For each crowd and centre, the squared radius that holds the crowd's share of the points."""
    places = [int(share * len(points)) for share in CROWDS]
    radii = [np.sort(squares)[:, places] for _, squares in squared_distance_blocks(centres, points)]
    return np.ascontiguousarray(np.vstack(radii).T.clip(0))

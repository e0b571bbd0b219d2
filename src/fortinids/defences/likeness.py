"""How like each other flows are, in a space that no one host can stretch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from fortinids.features.distances import nearest, nearest_distance
from fortinids.features.encoder import Encoder
from fortinids.features.scaling import Scaler, usual_range
from fortinids.internal.arrays import Indices, Matrix, Scores
from fortinids.internal.cores import in_threads

NEAR_COPY, SAME, SAME_KIND, REMOTE = 0.05, 0.15, 0.5, 1.0
"""Distances, where 1 is the whole range of one column, on a logarithmic scale."""

_MOST_KINDS, _KIND_SAMPLE, _BLOCK_ROWS = 200, 2000, 8192


@dataclass(frozen=True)
class Space:
    """Turns the features of flows into points."""

    encoder: Encoder
    scaler: Scaler

    @classmethod
    def of(cls, samples: Sequence[pl.DataFrame], rows: int | None = None) -> Self:
        """A space for so many `rows`. Each column has the median of its ranges in the `samples`."""
        encoder = Encoder.fit(pl.concat(samples), novelty=True, rows=rows)
        ranges = [usual_range(encoder.transform(sample), log=True) for sample in samples]
        low, high = np.arcsinh(np.median(ranges, axis=0))
        # A column that hardly varies must not make a gulf of a small difference.
        spread = np.where(high - low > 0.5, high - low, 1)
        return cls(encoder, Scaler(low.astype(np.float32), spread.astype(np.float32), log=True))

    def __call__(self, features: pl.DataFrame) -> Matrix:
        points = self.encoder.transform(features)

        def scale(rows: slice) -> None:
            points[rows] = self.scaler(points[rows])

        in_threads(scale, len(points), _BLOCK_ROWS)
        return points


def distance_to(points: Matrix, references: Matrix) -> Scores:
    """Each point's distance to the nearest reference, which is infinite if there is none."""
    return nearest_distance(points, references) if len(references) else np.full(len(points), np.inf)


def leaders(points: Matrix, radius: float, most: int) -> Indices:
    """The first point, the first that is beyond `radius` of that, and so on (Hartigan, 1975)."""
    found: list[int] = []
    left = np.arange(len(points))
    while len(left) and len(found) < most:
        found.append(left[0])
        left = left[np.linalg.norm(points[left] - points[left[0]], axis=1) > radius]
    return np.array(found, np.intp)


def kinds(points: Matrix, interest: Scores, rng: np.random.Generator) -> Indices:
    """A number from 1 for each point's kind, or 0 if it is of none that is common.

    The kinds are sought among points drawn in proportion to their `interest`.
    """
    if not interest.any():
        return np.zeros(len(points), np.intp)
    sample = points[rng.choice(len(points), _KIND_SAMPLE, p=interest / interest.sum())]
    centres = sample[leaders(sample, SAME_KIND, _MOST_KINDS)]
    found = np.zeros(len(points), np.intp)

    def assign(rows: slice) -> None:
        kind = nearest(points[rows], centres)
        is_near = np.linalg.norm(points[rows] - centres[kind], axis=1) <= SAME_KIND
        found[rows] = is_near * (kind + 1)

    in_threads(assign, len(points), _BLOCK_ROWS)
    return found


def places_in_group(groups: Indices, order: Indices) -> Indices:
    """Each row's place in its group, from 0, when the rows are taken in this `order`.

    The rows of group 0 have nothing in common, so each is the first.
    """
    ordered = pl.DataFrame({"group": groups[order]})
    places = np.zeros(len(groups), np.intp)
    places[order] = ordered.select(pl.int_range(pl.len()).over("group")).to_series()
    return np.where(groups > 0, places, 0)

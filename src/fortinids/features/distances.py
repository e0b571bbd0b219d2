"""Euclidean distances between rows, and clusters that are built on them."""

from collections.abc import Iterator

import numpy as np

from fortinids.internal.arrays import Indices, Matrix, Scores

_BLOCK_CELLS = 2**19  # A block of distances stays in cache.
_ROUNDING = 1e-4


def squared_distance_blocks(points: Matrix, references: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """The squared distances of each point to each reference, for a slice of the points at a time.

    They come from one matrix product, so those near 0 are inexact, and may be negative.
    """
    ones = np.ones(len(references), np.float32)
    weights = np.vstack([-2 * references.T, ones, _squared_norms(references)])
    size = max(_BLOCK_CELLS // len(references), 16)
    # Blocks of one shape round alike, so the result for a row never depends on the other rows.
    block = np.ones((size, points.shape[1] + 2), references.dtype)
    for start in range(0, len(points), size):
        some = points[start : start + size]
        block[: len(some), :-2], block[: len(some), -2] = some, _squared_norms(some)
        yield slice(start, start + size), (block @ weights)[: len(some)]


def nearest(points: Matrix, references: Matrix) -> Indices:
    """For each point, the index of the nearest reference."""
    found = np.empty(len(points), np.intp)
    for rows, squares in squared_distance_blocks(points, references):
        found[rows] = squares.argmin(axis=1)
    return found


def nearest_distance(points: Matrix, references: Matrix) -> Scores:
    """For each point, the distance to the nearest reference. It is exact even when small."""
    offsets = points - references[nearest(points, references)]
    return np.sqrt(_squared_norms(offsets), dtype=np.float64)


def two_nearest(points: Matrix, references: Indices) -> tuple[Scores, Indices]:
    """For each point, the nearest two of the points that `references` names, other than itself.

    The result holds their distances and their indices, each of shape (points, 2).
    """
    own = np.full(len(points), -1)
    own[references] = np.arange(len(references))
    distances, indices = np.zeros((len(points), 2)), np.zeros((len(points), 2), np.intp)
    for rows, squares in squared_distance_blocks(points, points[references]):
        selves = own[rows]
        squares[selves >= 0, selves[selves >= 0]] = np.inf
        for place in range(2):
            cells = np.arange(len(squares)), squares.argmin(axis=1)
            distances[rows, place] = np.sqrt(np.maximum(squares[cells], 0))
            indices[rows, place] = references[cells[1]]
            squares[cells] = np.inf
    return distances, indices


def share_within(points: Matrix, radii: Scores, references: Matrix) -> Scores:
    """For each point, the share of the references that lie clearly within its radius."""
    found = np.zeros(len(points))
    limits = (np.square(radii) - _ROUNDING).astype(np.float32)
    for rows, squares in squared_distance_blocks(points, references):
        found[rows] = np.count_nonzero(squares < limits[rows, None], axis=1) / len(references)
    return found


def kmeans_plus_plus(
    points: Matrix, count: int, rng: np.random.Generator, squares: Scores | None = None
) -> Indices:
    """Up to `count` points as centres, each drawn by its squared distance to those before it.

    `squares` are the points' squared distances to any centres that were chosen earlier.
    """
    chosen: list[int] = []
    squares = np.full(len(points), 1e30) if squares is None else squares
    columns = points.T[np.ptp(points, axis=0) > 0]  # Long rows of numbers are quicker to sum.
    offsets = np.empty_like(columns)
    while len(chosen) < count and (totals := squares.cumsum())[-1]:
        chosen.append(int(totals.searchsorted(rng.random() * totals[-1], side="right")))
        np.subtract(columns, columns[:, chosen[-1], None], out=offsets)
        squares = np.minimum(squares, _squared_norms(offsets.T))
    return np.array(chosen)


def clusters(points: Matrix, count: int, sample_rows: int, rng: np.random.Generator) -> Indices:
    """Each point's cluster: the nearest of `count` centres, drawn from a sample by k-means++."""
    sample = points[rng.permutation(len(points))[:sample_rows]]
    return nearest(points, sample[kmeans_plus_plus(sample, count, rng)])


def _squared_norms(x: Matrix) -> Matrix:
    norms: Matrix = np.einsum("ij,ij->i", x, x)
    return norms

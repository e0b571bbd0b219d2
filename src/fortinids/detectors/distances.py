"""Distances to the nearest of some reference rows."""

import numpy as np

from fortinids.arrays import Indices, Matrix, Scores

_BLOCK_CELLS = 2**19  # A block of distances stays in cache.


def nearest(points: Matrix, references: Matrix) -> Indices:
    """For each point, which reference is nearest."""
    half_norms = np.square(references).sum(axis=1) / 2
    weights = np.vstack([references.T, -half_norms])
    size = max(_BLOCK_CELLS // len(references), 16)
    # Blocks of one shape round alike, so that the answer for a row never depends on its company.
    block = np.ones((size, points.shape[1] + 1), np.float32)
    found = np.empty(len(points), np.intp)
    for start in range(0, len(points), size):
        count = len(found[start : start + size])
        block[:count, :-1] = points[start : start + size]
        found[start : start + size] = (block @ weights).argmax(axis=1)[:count]
    return found


def mean_of_two_nearest(points: Matrix, references: Indices) -> Scores:
    """For each point, its mean distance to the nearest two of these points, other than itself."""
    anchors, own = points[references], np.full(len(points), -1)
    own[references] = np.arange(len(references))
    norms, found = np.square(anchors).sum(axis=1), np.zeros(len(points))
    size = _BLOCK_CELLS // len(anchors) + 1
    for start in range(0, len(points), size):
        block, selves = points[start : start + size], own[start : start + size]
        squares, lengths = norms - 2 * block @ anchors.T, np.square(block).sum(axis=1)
        squares[selves >= 0, selves[selves >= 0]] = np.inf
        for _ in range(2):
            cells = np.arange(len(block)), squares.argmin(axis=1)
            found[start : start + size] += np.sqrt(np.maximum(squares[cells] + lengths, 0)) / 2
            squares[cells] = np.inf
    return found


def spread_out(
    points: Matrix, count: int, rng: np.random.Generator, gaps: Scores | None = None
) -> Indices:
    """Up to `count` points, each drawn by its squared distance to the others (k-means++).

    `gaps` are the squared distances to any points that were chosen before.
    """
    chosen: list[int] = []
    gaps = np.full(len(points), 1e30) if gaps is None else gaps
    while len(chosen) < count and gaps.any():
        chosen.append(rng.choice(len(points), p=gaps / gaps.sum()))
        offsets = points - points[chosen[-1]]
        found = np.einsum("ij,ij->i", offsets, offsets).astype(np.float64)
        gaps = np.minimum(gaps, found)
    return np.array(chosen)


def nearest_distance(points: Matrix, references: Matrix) -> Scores:
    """Found by a matrix product, then measured by subtraction, which is exact when small."""
    gaps = points - references[nearest(points, references)]
    distances: Scores = np.sqrt(np.einsum("ij,ij->i", gaps, gaps), dtype=np.float64)
    return distances

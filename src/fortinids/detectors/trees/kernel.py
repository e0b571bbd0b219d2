"""The compiled traversal of a tree ensemble."""

import contextlib

import numba
import numpy as np
from numpy.typing import NDArray

from fortinids.internal.arrays import Matrix, Scores

BLOCK = 1024


@numba.njit(nogil=True)
def in_column_blocks(x: Matrix) -> NDArray[np.float32]:
    """Shape (blocks, columns, rows of a block), padded so that columns miss each other in cache."""
    blocks = np.empty((-(-len(x) // BLOCK), x.shape[1], min(len(x), BLOCK) + 16), x.dtype)
    for row in range(len(x)):
        block = blocks[row // BLOCK]
        for column in range(x.shape[1]):
            block[column, row % BLOCK] = x[row, column]
    return blocks


@numba.njit(nogil=True)
def add_leaves(
    blocks: NDArray[np.float32],
    roots: NDArray[np.uint32],
    feature: NDArray[np.uint32],
    threshold: NDArray[np.float32],
    children: NDArray[np.uint32],
    value: Scores,
    out: Scores,
) -> None:
    """Add to `out` the value of the leaf that each row reaches in each tree.

    Sending one row down a tree mispredicts a branch at most nodes. Here a block of rows goes down
    together, and each node partitions its rows without a branch, which is several times faster.
    """
    order = np.empty(BLOCK, np.uint32)
    right_rows = np.empty(BLOCK, np.uint32)
    # Each entry is a node and a slice of `order`. The slices are disjoint and not empty.
    stack = np.empty((BLOCK, 3), np.uint32)
    one = np.uint64(1)
    for first in range(0, len(out), BLOCK):
        columns = blocks[first // BLOCK]
        sums = out[first : first + BLOCK]
        for root in roots:
            for at in range(len(sums)):
                order[at] = at
            stack[0, 0], stack[0, 1], stack[0, 2] = root, 0, len(sums)
            depth = 1
            while depth:
                depth -= 1
                node, start, end = stack[depth, 0], stack[depth, 1], stack[depth, 2]
                rows = order[start:end]
                if children[node, 0] == 0:
                    leaf = value[node]
                    for row in rows:
                        sums[row] += leaf
                    continue
                column, limit = columns[feature[node]], threshold[node]
                left = right = np.uint64(0)
                for row in rows:
                    above = np.uint64(column[row] > limit)
                    rows[left] = right_rows[right] = row
                    left += one - above
                    right += above
                for at in range(right):
                    rows[left + np.uint64(at)] = right_rows[at]
                if left:
                    stack[depth, 0], stack[depth, 1] = children[node, 0], start
                    stack[depth, 2] = start + left
                    depth += 1
                if right:
                    stack[depth, 0], stack[depth, 1] = children[node, 1], start + left
                    stack[depth, 2] = end
                    depth += 1


with contextlib.suppress(RuntimeError):  # With no folder to write to, each process compiles it.
    add_leaves.enable_caching()
    in_column_blocks.enable_caching()

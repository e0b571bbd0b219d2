"""The compiled branch and bound that looks for a point of a box with a low total of trees.

No point of a box has a lower total than the sum of each tree's lowest leaf within reach. If that
sum is over the limit, the box is safe. If those leaves can all be reached at once, they give a
point under the limit. Otherwise two of them need a column on both sides of some threshold, so the
box is cut in two there, and each half is searched in the same way.

The trees may come in several parts, each with its own limit. A point is then low only if the
total of every part is.
"""

import contextlib
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from fortinids.internal.arrays import Indices, Scores

SAFE, UNSAFE, UNKNOWN = range(3)
_LEFT, _RIGHT = 0, 1
_SMALLEST_LOSS = 1e-6

Ends = Scores
"""One box, of shape (2, columns): its low ends, and then its high ends."""


class Nodes(NamedTuple):
    """An ensemble's arrays, with what the search needs to know of each node."""

    roots: NDArray[np.uint32]
    feature: NDArray[np.uint32]
    threshold: Scores
    children: NDArray[np.uint32]
    lowest: Scores
    """The lowest leaf under the node."""
    typical: Scores
    """The mean of the leaves under it, which only guides the choice of cuts."""
    depth: int
    part_ends: Indices
    """For each part, the number of trees in it and in those before it."""


class BestLeaves(NamedTuple):
    """Each tree's lowest leaf within reach, and the turns to it that the box leaves open."""

    value: Scores
    turns: Indices
    """Shape (trees, depth). A turn is twice its node, plus 1 if it goes right."""
    turn_count: Indices
    found_at: Indices
    """How many cuts had been made when the leaf was found."""
    visits: Indices
    """For each node, the last search for a leaf that forked there. Nodes may share children."""
    searches: Indices
    """One number: how many such searches there have been."""


@numba.njit(nogil=True)
def summarise(children: NDArray[np.uint32], value: Scores) -> tuple[Scores, Scores, int]:
    """The `lowest`, `typical` and `depth` of `Nodes`."""
    lowest, typical, height = value.copy(), value.copy(), np.zeros(len(value), np.int64)
    for node in range(len(value) - 1, -1, -1):
        left, right = children[node]
        if left:
            lowest[node] = min(lowest[left], lowest[right])
            typical[node] = (typical[left] + typical[right]) / 2
            height[node] = 1 + max(height[left], height[right])
    return lowest, typical, height.max()


@numba.njit(nogil=True)
def search_boxes(
    nodes: Nodes,
    flow: Indices,
    low: Scores,
    high: Scores,
    limits: Scores,
    budget: int,
    outcome: NDArray[np.int8],
) -> None:
    """Set each box's `outcome`, and narrow an unsafe one to a region that is within the `limits`.

    Once a box is unsafe, the next ones with the same `flow` are left unknown.
    """
    trees, columns = len(nodes.roots), low.shape[1]
    best = BestLeaves(
        np.empty(trees),
        np.empty((trees, nodes.depth + 1), np.int64),
        np.empty(trees, np.int64),
        np.empty(trees, np.int64),
        np.zeros(len(nodes.lowest), np.int64),
        np.zeros(1, np.int64),
    )
    box = np.empty((2, columns))
    unsafe_flow = -1
    for at in range(len(flow)):
        outcome[at] = UNKNOWN
        if flow[at] == unsafe_flow:
            continue
        for column in range(columns):
            box[0, column], box[1, column] = low[at, column], high[at, column]
        outcome[at] = _search(nodes, best, box, limits, budget)
        if outcome[at] == UNSAFE:
            unsafe_flow = flow[at]
            for column in range(columns):
                low[at, column], high[at, column] = box[0, column], box[1, column]


@numba.njit(nogil=True)
def _search(nodes: Nodes, best: BestLeaves, box: Ends, limits: Scores, budget: int) -> int:
    """Depth first, for at most `budget` halves. An unsafe `box` is narrowed to its region."""
    stack = np.empty((nodes.depth + 1, 2), np.int64)
    path = np.empty(nodes.depth + 1, np.int64)
    tightest, losses = np.empty_like(box), np.empty(box.shape)
    # For each cut on the way here: its turn, the end that it moved, and if the other half waits.
    cuts = [(0, 0.0, False) for _ in range(0)]
    best.found_at[:] = turn = 0
    for _ in range(budget):
        may_be_low, first = True, 0
        for part, last in enumerate(nodes.part_ends):
            total = 0.0
            for tree in range(first, last):
                # A leaf from the other half of a cut says nothing about this one.
                if best.found_at[tree] >= len(cuts) or _is_cut_off(nodes, best, tree, turn):
                    _find_lowest_leaf(nodes, best, tree, box, stack, path)
                    best.found_at[tree] = len(cuts)
                total += best.value[tree]
            may_be_low, first = total <= limits[part], last
            if not may_be_low:
                break
        if may_be_low:
            for last in nodes.part_ends:  # An earlier part is the likelier to prove a half safe.
                turn = _choose_cut(nodes, best, last, tightest, losses)
                if turn >= 0:
                    break
            if turn < 0:
                _narrow_to_leaves(nodes, best, box)
                return UNSAFE
            cuts.append((turn, _narrow(nodes, box, turn), True))
            continue
        other_half_waits = False
        while not other_half_waits:
            if not cuts:
                return SAFE
            turn, end, other_half_waits = cuts.pop()
            box[1 - turn % 2, nodes.feature[turn // 2]] = end
        turn ^= 1
        cuts.append((turn, _narrow(nodes, box, turn), False))
    return UNKNOWN


@numba.njit(nogil=True, inline="always")
def _find_lowest_leaf(
    nodes: Nodes,
    best: BestLeaves,
    tree: int,
    box: Ends,
    stack: Indices,
    path: Indices,
) -> None:
    lowest = np.inf
    best.searches[0] += 1
    # The stack holds turns that are yet to be taken, each with the length of the path before it.
    node, turns, waiting = np.int64(nodes.roots[tree]), 0, 0
    while True:
        left, right = nodes.children[node, _LEFT], nodes.children[node, _RIGHT]
        may_be_lower = nodes.lowest[node] < lowest and best.visits[node] != best.searches[0]
        if may_be_lower and left:
            column, threshold = nodes.feature[node], nodes.threshold[node]
            low, high = box[0, column], box[1, column]
            if low > threshold:
                node = right
            elif high <= threshold:
                node = left
            else:
                best.visits[node] = best.searches[0]
                side = int(nodes.lowest[right] < nodes.lowest[left])
                stack[waiting, 0], stack[waiting, 1] = 2 * node + 1 - side, turns
                path[turns] = 2 * node + side
                node, turns, waiting = nodes.children[node, side], turns + 1, waiting + 1
            continue
        if may_be_lower:
            lowest = nodes.lowest[node]
            best.turn_count[tree] = turns
            for at in range(turns):
                best.turns[tree, at] = path[at]
        if not waiting:
            best.value[tree] = lowest
            return
        waiting -= 1
        turn, turns = stack[waiting, 0], stack[waiting, 1] + 1
        path[turns - 1] = turn
        node = nodes.children[turn // 2, turn % 2]


@numba.njit(nogil=True, inline="always")
def _is_cut_off(nodes: Nodes, best: BestLeaves, tree: int, cut: int) -> bool:
    """Whether taking the turn `cut` puts the tree's best leaf out of reach."""
    column, threshold, side = nodes.feature[cut // 2], nodes.threshold[cut // 2], cut % 2
    for at in range(best.turn_count[tree]):
        turn = best.turns[tree, at]
        if nodes.feature[turn // 2] == column and turn % 2 != side:
            other = nodes.threshold[turn // 2]
            if threshold >= other if side == _RIGHT else threshold <= other:
                return True
    return False


@numba.njit(nogil=True)
def _choose_cut(nodes: Nodes, best: BestLeaves, trees: int, tightest: Ends, losses: Scores) -> int:
    """A turn on which the best leaves of the first `trees` disagree, or -1 if they agree on all.

    It is in the column where both halves stand to lose the most, and leads to the one that loses
    less. The last two arguments are room to work in.
    """
    columns = tightest.shape[1]
    tightest[_LEFT], tightest[_RIGHT], losses[:] = np.inf, -np.inf, 0
    for tree in range(trees):
        for turn in best.turns[tree, : best.turn_count[tree]]:
            column, threshold = nodes.feature[turn // 2], nodes.threshold[turn // 2]
            if turn % 2 == _RIGHT:
                tightest[_RIGHT, column] = max(tightest[_RIGHT, column], threshold)
            else:
                tightest[_LEFT, column] = min(tightest[_LEFT, column], threshold)

    dearest, dearest_loss = np.full(columns, -1), np.zeros(columns)
    for tree in range(trees):
        for turn in best.turns[tree, : best.turn_count[tree]]:
            node, side = turn // 2, turn % 2
            column, threshold = nodes.feature[node], nodes.threshold[node]
            if tightest[_LEFT, column] <= threshold <= tightest[_RIGHT, column]:
                other = nodes.children[node, 1 - side]
                loss = max(nodes.typical[other] - best.value[tree], 0) + _SMALLEST_LOSS
                losses[side, column] += loss
                if loss > dearest_loss[column]:
                    dearest[column], dearest_loss[column] = node, loss

    chosen, most = -1, 0.0
    for column in range(columns):
        left, right = losses[_LEFT, column], losses[_RIGHT, column]
        if left * right > most:
            chosen, most = 2 * dearest[column] + (right > left), left * right
    return chosen


@numba.njit(nogil=True)
def _narrow(nodes: Nodes, box: Ends, turn: int) -> float:
    """Keep the part of the box that takes this turn. Returns the end that moved, as it was."""
    column, threshold = nodes.feature[turn // 2], nodes.threshold[turn // 2]
    end: float = box[1 - turn % 2, column]
    if turn % 2 == _RIGHT:
        box[0, column] = max(end, np.nextafter(threshold, np.inf))
    else:
        box[1, column] = min(end, threshold)
    return end


@numba.njit(nogil=True)
def _narrow_to_leaves(nodes: Nodes, best: BestLeaves, box: Ends) -> None:
    for tree in range(len(nodes.roots)):
        for turn in best.turns[tree, : best.turn_count[tree]]:
            _narrow(nodes, box, turn)


with contextlib.suppress(RuntimeError):  # With no folder to write to, each process compiles it.
    summarise.enable_caching()
    search_boxes.enable_caching()

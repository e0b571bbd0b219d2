"""An ensemble over the encoded columns, in which each of the user's splits becomes a few nodes."""

from collections.abc import Mapping, Sequence

import numpy as np

from fortinids.detectors.trees.ensemble import Ensemble
from fortinids.detectors.trees.scorer import NoTrees
from fortinids.model.fitted.encoder import VerbatimEncoder
from fortinids.model.fitted.trees.forest import Fork, Nodes, below
from fortinids.model.fitted.trees.partition import Answers

_MOST_NODES = 20_000_000
_NO, _YES = -1, -2

Test = tuple[int, float, int, int]
"""A column, a threshold and two children: later tests of the same list, `_NO` or `_YES`."""


def assembled(
    trees: Sequence[Nodes], answers: Mapping[object, Answers], encoder: VerbatimEncoder
) -> Ensemble:
    """The `trees`, whose splits are the keys of `answers`, with float64 thresholds."""
    places = {name: encoder.position(name) for name in {a.source for a in answers.values()}}
    blocks = [_tests(a, places[a.source], encoder) for a in answers.values()]
    blocks.append([(0, 0.0, _NO, _NO)])  # For leaves.
    block_of = {split: at for at, split in enumerate(answers)}
    firsts = np.cumsum([0, *map(len, trees)])
    rows = [
        (block_of[node.split], first + node.left, first + node.right, 0.0)
        if isinstance(node, Fork)
        else (len(answers), 0, 0, node)
        for first, tree in zip(firsts.tolist(), trees, strict=False)
        for node in tree
    ]
    block, left, right, value = map(np.array, zip(*rows, strict=True))
    block_sizes = np.array([len(tests) for tests in blocks])
    sizes = block_sizes[block]
    if sizes.sum() > _MOST_NODES:
        raise NoTrees(f"it needs over {_MOST_NODES:,} nodes. Fit fewer or shallower trees")
    starts, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    test_at = (np.cumsum(block_sizes) - block_sizes)[block][owner]
    tests = np.array([test for tests in blocks for test in tests])
    tests = tests[test_at + np.arange(len(owner)) - starts[owner]]
    exits = tests[:, 2:].astype(np.intp)
    children = np.select(
        [exits == _NO, exits == _YES],
        [starts[left][owner, None], starts[right][owner, None]],
        exits + starts[owner, None],
    )
    return Ensemble(
        starts[firsts[:-1]].astype(np.uint32),
        tests[:, 0].astype(np.uint32),
        np.ascontiguousarray(tests[:, 1]),
        children.astype(np.uint32),  # Those of a leaf are the start of node 0, which marks one.
        value[owner],
    )


def _tests(answers: Answers, column: int, encoder: VerbatimEncoder) -> list[Test]:
    """Tests that give the answers. Where there is none, any will do."""
    cuts, exits = _changes(answers.cuts, answers.between)
    at_zero = exits[sum(cut < 0 for cut in cuts)] == _YES
    by_state = [at_zero if answer is None else answer for answer in answers.for_states]
    tests: list[Test] = []
    if any(answer != at_zero for answer in by_state):
        state = encoder.state_position(answers.source)
        tests += [(0, 0.0, 0, 0)] * 3
        special = _search(tests, state, *_changes([1, 2], by_state))
        usual = _search(tests, column, cuts, exits)
        # Only a 0 stands for the state. A move may have given the cell a value.
        tests[:3] = (state, 0, usual, 1), (column, 0, 2, usual), (column, below(0), usual, special)
    elif (only := _search(tests, column, cuts, exits)) < 0:
        tests.append((column, np.inf, only, only))
    return tests


def _changes(
    cuts: Sequence[float], between: Sequence[bool | None]
) -> tuple[list[float], list[int]]:
    """The cuts at which the answer changes, and the exit of each stretch that they leave."""
    kept, exits = [], list[int]()
    for at, answer in enumerate(between):
        if answer is not None and [leaving := _YES if answer else _NO] != exits[-1:]:
            kept += [cuts[at - 1]] if exits else []
            exits.append(leaving)
    return kept, exits or [_NO]


def _search(tests: list[Test], column: int, cuts: list[float], exits: list[int]) -> int:
    """Add a binary search of the cuts, and return where it starts."""
    if not cuts:
        return exits[0]
    at, middle = len(tests), len(cuts) // 2
    tests.append((0, 0.0, 0, 0))
    left = _search(tests, column, cuts[:middle], exits[: middle + 1])
    right = _search(tests, column, cuts[middle + 1 :], exits[middle + 1 :])
    tests[at] = column, cuts[middle], left, right
    return at

"""The prover agrees with brute force, and is sound at the edges of rounding."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import quick

from fortinids.attacks.proofs.prover import Prover
from fortinids.detectors import DETECTORS
from fortinids.detectors.base import probability
from fortinids.detectors.trees.ensemble import Ensemble, Tree
from fortinids.detectors.trees.scorer import TreeScorer, trees_of

COLUMNS, VALUES = 4, 5
GRID = np.array(list(itertools.product(range(VALUES), repeat=COLUMNS)), np.float32)
seeds = st.integers(0, 2**32)


def random_trees(rng, depth=3):
    """Full trees with random splits, some of whose paths contradict themselves."""
    nodes = np.arange(2 ** (depth + 1) - 1)
    left = np.where(nodes < 2**depth - 1, 2 * nodes + 1, -1)
    return Ensemble.of(
        Tree(
            rng.integers(COLUMNS, size=len(nodes)),
            rng.integers(VALUES - 1, size=len(nodes)).astype(float),
            left,
            left + 1,
            rng.normal(size=len(nodes)),
        )
        for _ in range(rng.integers(1, 12))
    )


def random_boxes(rng, count=30):
    ends = rng.integers(VALUES, size=(2, count, COLUMNS)).astype(np.float32)
    return ends.min(axis=0), ends.max(axis=0)


def lowest_in(low, high, score, grid=GRID):
    """By brute force, the lowest score in each box."""
    inside = ((low[:, None] <= grid) & (high[:, None] >= grid)).all(axis=2)
    return np.where(inside, score(grid), np.inf).min(axis=1)


def stump(threshold, left, right):
    children = np.array([1, -1, -1]), np.array([2, -1, -1])
    return Tree(np.zeros(3, int), np.full(3, threshold), *children, np.array([0.0, left, right]))


@given(seeds)
@settings(max_examples=100)
def test_it_agrees_with_brute_force_and_its_regions_score_low(seed):
    rng = np.random.default_rng(seed)
    trees, (low, high) = random_trees(rng), random_boxes(rng)
    lowest = probability(lowest_in(low, high, trees.total))
    threshold = rng.choice(lowest)  # Some box is unsafe by a tie.

    found = Prover(TreeScorer(trees, probability)).search(low, high, threshold)

    assert found.is_safe.tolist() == (lowest > threshold).tolist()
    assert found.is_unsafe.tolist() == (lowest <= threshold).tolist()
    assert ((low <= found.low) & (found.low <= found.high) & (found.high <= high)).all()
    for corner in found.low, found.high:
        assert (probability(trees.total(corner))[found.is_unsafe] <= threshold).all()


@given(seeds)
def test_a_guarded_box_is_unsafe_only_where_both_scores_are_low(seed):
    rng = np.random.default_rng(seed)
    own, guard, (low, high) = random_trees(rng), random_trees(rng), random_boxes(rng)
    lowest = lowest_in(low, high, lambda x: np.maximum(own.total(x), 2 * guard.total(x)))
    guards = (TreeScorer(guard, lambda total: 2 * total),)
    scorer = TreeScorer(own, lambda total: total, guards=guards)
    threshold = rng.choice(lowest)
    found = Prover(scorer).search(low, high, threshold)
    assert found.is_safe.tolist() == (lowest > threshold).tolist()
    assert found.is_unsafe.tolist() == (lowest <= threshold).tolist()


@given(seeds, st.integers(1, 6))
def test_a_search_that_runs_out_of_steps_claims_nothing_false(seed, steps):
    rng = np.random.default_rng(seed)
    trees, (low, high) = random_trees(rng), random_boxes(rng)
    lowest = lowest_in(low, high, trees.total)
    threshold = np.median(lowest)
    found = Prover(TreeScorer(trees, lambda total: total)).search(low, high, threshold, steps=steps)
    assert (lowest[found.is_safe] > threshold).all()
    assert (lowest[found.is_unsafe] <= threshold).all()


@pytest.mark.parametrize("name", ["lightgbm", "random-forest", "gradient-boosting"])
def test_each_tree_classifier_is_proved_as_it_scores(name):
    rng = np.random.default_rng(0)
    y = np.sin(GRID @ rng.normal(size=COLUMNS) / 3) + rng.normal(0, 0.3, len(GRID)) > 0
    detector = DETECTORS.find(name)(**quick(name)).fit(GRID, y)
    low, high = random_boxes(rng, 200)
    # Trees split halfway between two whole numbers, so halves reach every part of a box.
    halves = np.array(list(itertools.product(np.arange(0, VALUES, 0.5), repeat=COLUMNS)))
    lowest = lowest_in(low, high, detector.suspicion, halves)
    for threshold in np.quantile(lowest, [0.2, 0.5, 0.9], method="lower") + 1e-9:
        found = Prover(trees_of(detector)).search(low, high, threshold)
        assert found.is_safe.tolist() == (lowest > threshold).tolist()


def test_the_last_float_under_a_split_is_in_the_box():
    edge = np.float32(0.1)
    prover = Prover(TreeScorer(Ensemble.of([stump(edge, -1, 1)]), probability))
    low = np.array([[edge], [np.nextafter(edge, np.float32(1))]])
    assert prover.search(low, np.full_like(low, np.inf), 0.5).is_safe.tolist() == [False, True]


@pytest.mark.parametrize(
    ("threshold", "tolerance", "is_safe"),
    [(0.5, 0, True), (0.5, 2e-6, False), (1, 0, False), (np.inf, 0, False), (-1, 0, True)],
)
def test_thresholds_at_the_ends_and_a_library_that_rounds(threshold, tolerance, is_safe):
    prover = Prover(TreeScorer(Ensemble.of([stump(0, 1e-6, 50)]), probability, tolerance))
    box = np.array([[[-1]], [[1]]], np.float32)
    assert prover.search(*box, threshold).is_safe.item() == is_safe


def test_trees_in_float64_are_not_rounded():
    trees = replace(Ensemble.of([stump(0, -1, 1)]), threshold=np.full(3, 0.1))
    low = np.array([[0.1], [np.nextafter(0.1, 1)], [np.nan]])
    found = Prover(TreeScorer(trees, probability)).search(low, np.ones_like(low), 0.5)
    assert found.is_safe.tolist() == [False, True, False]


def test_nodes_that_share_their_children_are_searched_once():
    forks = 200  # There are 2**200 paths to the last node, whose low leaf is out of reach.
    left = np.append(np.arange(1, forks + 2), [-1, -1])
    right = left + (np.arange(forks + 3) == forks)
    threshold = np.append(np.zeros(forks), [-5, 0, 0])
    value = np.append(np.zeros(forks), [0, -1, 1])
    trees = Ensemble.of([Tree(np.zeros(forks + 3, int), threshold, left, right, value)])
    box = np.array([[[-1]], [[1]]], np.float32)
    assert Prover(TreeScorer(trees, probability)).search(*box, 0.5).is_safe.item()

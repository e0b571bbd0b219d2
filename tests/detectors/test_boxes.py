"""Boosting on boxes raises the score everywhere inside them."""

import numpy as np

from fortinids.detectors.trees.boxes import BoxTable

SETTINGS = {"min_data_in_leaf": 3, "learning_rate": 0.5}


def test_a_box_scores_no_higher_than_any_flow_in_it_and_is_learnt_whole():
    rng = np.random.default_rng(0)
    benign = rng.integers(11, size=(600, 3)).astype(np.float32)  # No bin holds two values.
    benign = benign[abs(benign[:, 0] - 5) > 2]
    # Attacks lie between the benign flows in one column, and their sender sets another at will.
    low = np.tile(np.float32([4, -99, 0]), (50, 1))
    high = np.tile(np.float32([6, 99, 0]), (50, 1))
    low[:, 2] = high[:, 2] = rng.uniform(0, 10, 50)
    table = BoxTable.of(benign, low, high)
    trees = table.fit(np.ones(len(table.x)), 20, SETTINGS)
    on_flows, bounds = table.on_flows(trees), trees.total(table.x[table.y])

    inside = rng.uniform(low, high, (40, *low.shape)).astype(np.float32)
    assert all((on_flows.total(flows) >= bounds).all() for flows in inside)
    assert on_flows.total(benign).max() < 0 < bounds.min()
    assert 1 not in table.source


def test_boxes_that_hold_every_benign_flow_teach_nothing():
    benign = np.float32([[1, 2], [3, 4]])
    assert BoxTable.of(benign, benign[:1], benign[1:]) is None

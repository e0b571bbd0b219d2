"""Attacks on a model that was trained without a column that the moves need."""

import numpy as np
import pytest

import fortinids
from fortinids import InputError
from fortinids.attacks.evasion.unread_columns import with_columns_for_moves
from fortinids.detectors.trees.scorer import trees_of
from fortinids.flows import read_flows

TRAIN, TEST = (
    fortinids.simulate(rows, seed=seed, dialect="zeek") for seed, rows in enumerate((600, 60))
)


@pytest.fixture(scope="module")
def model():
    return fortinids.train(TRAIN, ignore="orig_pkts", defences="none", options={"trees": 10})


def test_it_scores_as_before_and_so_do_its_trees(model):
    wide = with_columns_for_moves(model, TEST)
    x = wide.encoder.transform(read_flows(TEST, like=wide.schema).features)
    own, trees = model.decision_function(TEST), trees_of(wide.detector)
    assert "orig_pkts" in wide.schema.numbers
    assert np.array_equal(wide.detector.suspicion(x), own)
    np.testing.assert_allclose(trees.link(trees.ensemble.total(x)), own)


def test_it_is_attacked_and_proved_if_the_flows_have_the_column(model):
    found = fortinids.attack(model, TEST, evasions="moves-search", queries=20)
    assert found.proved_recall <= found.robust_recall < found.recall
    with pytest.raises(InputError, match="lacks 'orig_pkts', which the moves need"):
        fortinids.attack(model, TEST.drop("orig_pkts"))

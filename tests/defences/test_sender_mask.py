"""What a sender sets at will buys no lower score from the default anomaly detector."""

import numpy as np
import polars as pl
import pytest
from packet_attacker import Budget, disguise
from packet_moves import only

import fortinids
from fortinids.simulation import SENSORS, simulate_capture

CAPTURE = simulate_capture(1200, seed=5)
IS_ATTACK = (CAPTURE.flows["label"] != "BENIGN").to_numpy()
NORMAL, ATTACKS = only(CAPTURE, ~IS_ATTACK), only(CAPTURE, IS_ATTACK & (np.arange(1200) % 3 == 0))
# This attacker rewrites packets, and knows nothing of the columns or their owners.
DISGUISED = disguise(ATTACKS, 0, Budget(only=("window", "flags")), None)


@pytest.mark.parametrize("dialect", ["netflow", "nfstream", "suricata"])
def test_windows_and_flags_change_no_score(dialect):
    sensor, changes = SENSORS[dialect], {}
    for defences in "none", None:
        model = fortinids.train(sensor(NORMAL), unlabelled=True, defences=defences)
        plain, disguised = (model.decision_function(sensor(c)) for c in (ATTACKS, DISGUISED))
        changes[defences] = (plain != disguised).mean()
    assert changes["none"] > 0.05
    assert changes[None] == 0


def test_nor_do_the_senders_flags_in_zeeks_history():
    normal, attacks = SENSORS["zeek"](NORMAL), SENSORS["zeek"](ATTACKS)
    history = pl.col("history")
    changed = attacks.with_columns(pl.when(proto="tcp").then(history + "FR").otherwise(history))
    plain, masked = (fortinids.train(normal, unlabelled=True, defences=d) for d in ("none", None))
    assert (plain.decision_function(changed) != plain.decision_function(attacks)).any()
    assert (masked.decision_function(changed) == masked.decision_function(attacks)).all()


@pytest.mark.parametrize("detector", ["robust-neighbours", "isolation-forest"])
def test_the_mask_covers_the_learnt_attacks_and_is_saved(detector, tmp_path):
    flows, path = SENSORS["netflow"](CAPTURE), tmp_path / "model.fnids"
    fortinids.train(flows, path, detector=detector, unlabelled=True, trusted=flows.head(400))
    model = fortinids.load(path)
    assert "known attacks/roots" in model.detector.arrays()
    headers = pl.col("TCP_WIN_MAX_IN", "CLIENT_TCP_FLAGS")
    for changed in headers.reverse(), headers * 0, headers + 10**9:
        scores = model.decision_function(flows.with_columns(changed))
        assert np.array_equal(scores, model.decision_function(flows))


def test_it_is_no_default_for_a_table_whose_columns_have_no_known_owners():
    table = pl.DataFrame(np.random.default_rng(0).random((400, 3)))
    assert fortinids.train(table).training["defences"] == []
    with pytest.raises(fortinids.InputError, match="--attacker"):
        fortinids.train(table, defences="sender-mask")

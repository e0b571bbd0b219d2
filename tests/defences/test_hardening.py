"""The default model holds, and not by learning the marks of our own arithmetic."""

import numpy as np
import pytest
from packet_moves import disguise_otherwise, only

import fortinids
from fortinids.attacks.moves import Attacker, moves_for
from fortinids.flows import read_flows
from fortinids.simulation import SENSORS, simulate_capture

NEW = simulate_capture(2000, seed=8)
IS_ATTACK = (NEW.flows["label"] != "BENIGN").to_numpy()


@pytest.fixture(scope="module", params=["cicflowmeter", "zeek"])
def models(request):
    training = fortinids.simulate(8000, seed=7, dialect=request.param)
    return (
        fortinids.train(training, defences="none"),
        fortinids.train(training),
        SENSORS[request.param],
    )


def test_hardening_is_the_default_and_holds_against_a_fresh_search(models):
    plain, hardened, sensor = models
    assert hardened.training["defences"] == ["label-repair", "hardening"]
    before, after = (
        fortinids.attack(m, sensor(NEW), evasions="moves-search") for m in (plain, hardened)
    )
    assert 1 - after.robust_recall < (1 - before.robust_recall) / 2
    assert after.fpr < before.fpr + 0.03


def test_it_holds_against_another_attacker_at_packet_level(models):
    plain, hardened, sensor = models
    attacks, rng = only(NEW, IS_ATTACK), np.random.default_rng(0)
    tries = [sensor(disguise_otherwise(attacks, rng)) for _ in range(10)]
    before, after = (
        np.min([fortinids.score(model, flows)["alert"] for flows in tries], axis=0).mean()
        for model in (plain, hardened)
    )
    assert after > 0.85
    assert 1 - after < (1 - before) / 2


def test_small_moves_do_not_turn_benign_flows_into_alerts(models):
    _, hardened, sensor = models
    flows = read_flows(sensor(only(NEW, ~IS_ATTACK)), like=hardened.schema)
    x = hardened.encoder.transform(flows.features)
    moves = moves_for(flows.schema, hardened.encoder, Attacker())
    moved = moves.times(0.1).apply(x, moves.draw(len(x), np.random.default_rng(0)))
    before, after = ((hardened.detector.suspicion(rows) > 0.5).mean() for rows in (x, moved))
    assert after < before + 0.02


@pytest.mark.parametrize("detector", ["lightgbm", "mlp"])
def test_the_columns_that_the_attacker_sets_at_will_count_for_nothing(detector, traffic):
    options = {"hardening.rounds": 0} | ({"epochs": 3} if detector == "mlp" else {})
    model = fortinids.train(traffic, detector=detector, options=options)
    changed = traffic.with_columns(traffic["FWD Init Win Bytes", "Fwd IAT Std"].reverse())
    assert fortinids.score(model, changed)["score"].equals(fortinids.score(model, traffic)["score"])


def test_the_column_without_which_no_move_is_known_is_named(traffic, caplog):
    model = fortinids.train(traffic, ignore="Flow Duration")
    assert "not hardened: that needs the column 'Flow Duration'" in caplog.text
    with pytest.raises(fortinids.InputError, match="without 'Flow Duration'"):
        fortinids.attack(model, traffic)

"""The default model holds, and not by learning the marks of our own arithmetic."""

import io

import numpy as np
import pytest
from packet_moves import disguise_otherwise, only

import fortinids
from fortinids.attacks.moves import Attacker, moves_for
from fortinids.detectors import DETECTORS
from fortinids.flows import read_flows
from fortinids.internal.registry import Choice
from fortinids.model import Model
from fortinids.simulation import SENSORS, simulate_capture
from fortinids.training import Recipe, fit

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
        fortinids.attack(m, sensor(NEW), evasions="moves-search", queries=100, max_flows=300)
        for m in (plain, hardened)
    )
    assert after.robust_recall > before.robust_recall + 0.2
    assert after.fpr < before.fpr + 0.015
    assert after.proved_recall > before.proved_recall + 0.1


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
    """The last guard alone learns from our own moves, and so could take them for the sign."""
    _, hardened, sensor = models
    flows = read_flows(sensor(only(NEW, ~IS_ATTACK)), like=hardened.schema)
    x = hardened.encoder.transform(flows.features)
    moves = moves_for(flows.schema, hardened.encoder, Attacker())
    moved = moves.times(0.1).apply(x, moves.draw(len(x), np.random.default_rng(0)))
    before, after = ((hardened.detector.guards[-1].total(rows) > 0).mean() for rows in (x, moved))
    assert after < before + 0.02


def test_options_and_flags_alone_are_proved_to_hide_little(models):
    _, hardened, sensor = models
    budget = {"only": ["options", "flags"]}
    found = fortinids.attack(
        hardened, sensor(NEW), budget=budget, evasions="moves-random", max_flows=300
    )
    assert found.proved_recall > 0.8


@pytest.mark.parametrize("detector", ["lightgbm", "random-forest", "gradient-boosting"])
def test_guards_never_lower_a_score_and_are_saved(detector, defender, simulated_split, context):
    recipe = Recipe(detector=DETECTORS.choose({"name": detector, "trees": 3}))
    plain, hardened = (
        fit(simulated_split, each, context, explainable=False)
        for each in (recipe, recipe.defended_by(Choice(name="hardening")))
    )
    moves, x = defender.constraints.moves, defender.rows.x
    x = np.vstack([x, moves.times(5).apply(x, moves.draw(len(x), np.random.default_rng(0)))])
    before, after = plain.detector.suspicion(x), hardened.detector.suspicion(x)
    assert (after >= before).all()
    assert (after > before).any()
    loaded = Model.from_file(io.BytesIO(hardened.to_bytes()))
    assert np.array_equal(loaded.detector.suspicion(x), after)


@pytest.mark.parametrize("detector", ["lightgbm", "mlp"])
def test_without_guards_the_columns_that_the_attacker_sets_count_for_nothing(detector, traffic):
    options = {"hardening.rounds": 0}
    options |= {"epochs": 3} if detector == "mlp" else {"hardening.guards": False}
    model = fortinids.train(traffic, detector=detector, options=options)
    changed = traffic.with_columns(traffic["FWD Init Win Bytes", "Fwd IAT Std"].reverse())
    assert fortinids.score(model, changed)["score"].equals(fortinids.score(model, traffic)["score"])


def test_the_column_without_which_no_move_is_known_is_named(traffic, caplog):
    fortinids.train(traffic.head(600), ignore="Flow Duration")
    assert "not hardened: that needs the column 'Flow Duration'" in caplog.text

"""No flow that is proved caught is ever evaded: by random moves, or by an attacker of packets."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packet_attacker import EVERY_MOVE, NEVER, Budget, disguise
from packet_moves import only

from fortinids.attacks.moves import Attacker, moves_for
from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.proofs.flows import FlowProver
from fortinids.detectors import DETECTORS
from fortinids.flows import read_flows
from fortinids.internal.registry import Choice
from fortinids.simulation import SENSORS, simulate_capture
from fortinids.training import Recipe, Split, fit

TRAINING, NEW = simulate_capture(1000, seed=3), simulate_capture(300, seed=4)
ATTACKS = only(NEW, (NEW.flows["label"] != "BENIGN").to_numpy())
CASES = {  # The detector, whether it is hardened, and the sensor's timeouts.
    "cicflowmeter": ("lightgbm", True, (120, NEVER)),
    "netflow": ("gradient-boosting", False, (120, 30)),
    "argus": ("lightgbm", False, (5, NEVER)),
    "nfdump": ("random-forest", True, (300, 60)),
}
EXAMPLES, MOVES = 5, 50_000  # For each of the four cases: a million in all.

attackers = st.builds(
    Attacker,
    padding=st.sampled_from([100, 1, 2000]),
    packets=st.sampled_from([10, 1, 40]),
    stretch=st.sampled_from([100, 1.5]),
    pieces=st.sampled_from([4, 1, 2]),
    only=st.none() | st.lists(st.sampled_from(Move), min_size=1).map(tuple),
)


@functools.cache
def trained(dialect):
    name, is_hardened, _ = CASES[dialect]
    detector = DETECTORS.choose({"name": name, "trees": 10})
    recipe = Recipe(detector=detector, defences=(Choice(name="hardening"),) * is_hardened)
    return fit(Split.of(read_flows(SENSORS[dialect](TRAINING))), recipe, explainable=False)


def recorded(dialect, capture):
    model = trained(dialect)
    flows = read_flows(SENSORS[dialect](capture), like=model.schema, labels="ignored")
    return model.encoder.transform(flows.features)


@functools.cache
def attacks(dialect):
    return recorded(dialect, ATTACKS)


def prover_of(dialect, attacker):
    model = trained(dialect)
    moves = moves_for(model.schema, model.encoder, attacker)
    return FlowProver.of(model.detector, moves, attacks(dialect))


def falsely_proved(prover, lowest):
    """The flows that are proved under a threshold which some disguise of theirs just reached."""
    thresholds = np.quantile(lowest[lowest < np.inf], [0.3, 0.7, 1], method="lower")
    return sum(prover.at(t).proves(lowest <= t).sum() for t in set(thresholds))


@pytest.mark.parametrize("dialect", CASES)
@given(attackers, st.integers(0, 2**32))
@settings(max_examples=EXAMPLES)
def test_a_million_random_moves_evade_no_proved_flow(dialect, attacker, seed):
    prover, rng = prover_of(dialect, attacker), np.random.default_rng(seed)
    lowest = np.full(len(prover.x), np.inf)
    for rows in rng.integers(len(prover.x), size=(10, MOVES // 10)):
        score, amounts = trained(dialect).detector.suspicion, prover.moves.draw(len(rows), rng)
        scores, _ = prover.moves.worst(score, prover.x[rows], amounts, lowest[rows])
        np.minimum.at(lowest, rows, scores)
    assert not falsely_proved(prover, lowest)


@pytest.mark.parametrize("dialect", CASES)
@pytest.mark.parametrize("moves", [EVERY_MOVE, ("options", "flags")], ids=["all", "headers"])
def test_the_attacker_of_packets_evades_no_proved_flow(dialect, moves):
    prover = prover_of(dialect, Attacker(only=moves))
    lowest = np.full(len(prover.x), np.inf)
    for seed in range(2):
        budget, turns = Budget(only=moves), dialect != "nfdump"  # Its records are one-way.
        pieces = disguise(ATTACKS, seed, budget, lambda *_: CASES[dialect][2], turns=turns)
        row = pieces.flows["origin"].to_numpy()
        scores = np.full(len(lowest), -np.inf)
        np.maximum.at(scores, row, trained(dialect).detector.suspicion(recorded(dialect, pieces)))
        lowest[row] = np.minimum(lowest, scores)[row]
    assert not falsely_proved(prover, lowest)
    # Neither is the check empty, nor the prover idle.
    if moves == EVERY_MOVE:
        assert falsely_proved(prover.times(0), lowest)
    else:
        assert prover.proves(lowest > 0.5).any()

"""No step of a recipe undoes another, and no result depends on what ran before it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from support import plain_table

import fortinids
from fortinids.attacks.evasion import ThreatModel
from fortinids.attacks.moves import Attacker
from fortinids.defences import DEFENCES, Sanitiser, Verdict
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.flows import read_flows
from fortinids.internal.cache import Cache
from fortinids.training import Recipe, Split, fit

HARDENING = {"name": "hardening", "rounds": 1, "copies": 200, "attacked": 200, "queries": 8}
HARDENING |= {"guards": False}
ADVERSARIAL = {"name": "adversarial-training", "rounds": 1, "copies": 100}
TREES, NETWORK = {"name": "lightgbm", "trees": 10}, {"name": "mlp", "epochs": 3}

either_order = pytest.mark.parametrize("order", [1, -1])


def recipe(detector, *defences, **rest):
    chosen = tuple(map(DEFENCES.choose, defences))
    return Recipe(detector=DETECTORS.choose(detector), defences=chosen, **rest)


def scores(split, recipe, context):
    return fit(split, recipe, context, explainable=False).suspicion(split.test.features)


@either_order
@pytest.mark.parametrize("detector", [TREES, NETWORK], ids=["trees", "network"])
def test_adversarial_training_keeps_the_columns_hidden(detector, order, simulated_split, context):
    both = recipe(detector, *[HARDENING, ADVERSARIAL][::order])
    model = fit(simulated_split, both, context, explainable=False)
    features = simulated_split.test.features
    changed = features.with_columns(features["FWD Init Win Bytes", "Fwd IAT Std"].reverse())
    assert np.array_equal(model.suspicion(changed), model.suspicion(features))
    hardened = scores(simulated_split, recipe(detector, HARDENING), context)
    assert not np.array_equal(model.suspicion(features), hardened)


@either_order
@pytest.mark.parametrize("other", ["ejection", "trimming"])
def test_a_blind_defence_keeps_what_contrast_learnt(other, order):
    trusted = plain_table(600, seed=1).filter(label="benign").drop("label")
    model = fortinids.train(
        plain_table(3000).drop("label"),
        detector="dae",
        trusted=trusted,
        defences=["contrast", other][::order],
        options={"epochs": 3},
    )
    assert "known attacks/roots" in model.detector.arrays()
    assert model.training["contamination"] > 0.1
    assert model.detector.eject == (0.2 if other == "ejection" else 0)
    assert fortinids.evaluate(model, plain_table(900, seed=2)).recall > 0.6


def test_a_sanitiser_runs_before_a_hardener_that_is_listed_first():
    assert recipe(TREES, HARDENING, "label-repair") == recipe(TREES, "label-repair", HARDENING)


def test_a_result_does_not_depend_on_what_ran_before_it(simulated_split):
    padding = ThreatModel(attacker=Attacker(padding=5))
    recipes = [
        recipe(NETWORK, HARDENING),
        recipe(NETWORK, ADVERSARIAL, HARDENING),
        recipe(NETWORK, HARDENING, ADVERSARIAL, threat=padding),
        recipe(NETWORK, HARDENING, threat=padding),
    ]
    shared = Context()
    for each in recipes:
        alone = scores(simulated_split, each, Context())
        assert np.array_equal(scores(simulated_split, each, shared), alone)


def test_the_cache_goes_by_every_field_of_every_argument(defender):
    cache, plan, calls = Cache(), defender.plan(defender.rows), []
    plans = [
        plan,
        replace(plan, rows=replace(plan.rows, y=~plan.rows.y)),
        replace(plan, hidden_columns=frozenset([1])),
        replace(plan, adversarial_rounds=(0.1,)),
        replace(plan, options=(("trees", 3),)),
        replace(plan, defender=replace(defender, threat=ThreatModel(frozen=("Protocol",)))),
        replace(plan, defender=replace(defender, context=replace(defender.context, seed=1))),
    ]

    def work(plan):
        calls.append(plan)

    for each in [*plans, replace(plan, rows=plan.rows[np.arange(len(plan.rows))])]:
        cache.call(work, each)
    assert len(calls) == len(plans)


@dataclass(frozen=True, kw_only=True)
class Spy(Sanitiser):
    title = "Spy"

    def judge(self, rows, defender, rng):
        SEEN.update(rows.origin, defender.rows.origin)
        return Verdict.of(np.zeros(len(rows)), {})


SEEN = set()


def test_no_defence_sees_a_calibration_row():
    split = Split.of(read_flows(plain_table(900)))
    model = fit(split, recipe(TREES, f"{__name__}:Spy", false_alarms=0.05))
    assert len(SEEN) == 900 - model.training["calibration_rows"] == 780

"""What holds for every defence in the registry, and that each does its job."""

from dataclasses import replace

import numpy as np
import pytest
from support import blobs

from fortinids import InputError
from fortinids.defences import DEFENCES, Sanitiser
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.features.encoder import Encoder
from fortinids.features.rows import SYNTHETIC, Rows
from fortinids.flows import Schema
from fortinids.internal.cache import Cache
from fortinids.model import Model
from fortinids.studies.grid import expand
from fortinids.studies.spec import load_spec
from fortinids.studies.trial import run_trial

SANITISERS = [
    name
    for name in DEFENCES
    if issubclass(kind := DEFENCES.find(name), Sanitiser) and kind.needs_labels
]
SMALL_TREES = DETECTORS.choose({"name": "lightgbm", "trees": 5})
SMALL_DAE = DETECTORS.choose({"name": "dae", "epochs": 3})


def defend(name, rows, defender, **options):
    detector = SMALL_TREES if DEFENCES.find(name).needs_labels else SMALL_DAE
    defender = replace(defender, detector=detector, context=Context())
    return DEFENCES.find(name)(**options).defend(defender.plan(rows), defender)


def records(flows, **experiment):
    """For each of the experiment's trials, its records."""
    spec, _ = load_spec({"seeds": 1, "experiment": [experiment | {"controls": False}]})
    cache = Cache()
    return [run_trial(entry.trial, flows, cache).records for entry in expand(spec, 0, flows)]


@pytest.fixture(scope="module")
def few_rows(defender):
    rows = defender.rows
    return rows[rows.trusted | (rows.origin % 9 == 0)]


@pytest.mark.parametrize("name", DEFENCES)
def test_a_defence_is_seeded_and_keeps_the_trusted_rows(name, few_rows, defender, tmp_path):
    few_rows = (
        few_rows[few_rows.trusted | (few_rows.origin % 45 == 0)]
        if name == "roni-per-row"
        else few_rows
    )
    before = few_rows.x.copy()
    first, second = (defend(name, few_rows, defender) for _ in range(2))
    assert first.rows.digest == second.rows.digest
    assert first.rows[first.rows.trusted].digest == few_rows[few_rows.trusted].digest
    assert np.array_equal(few_rows.x, before)
    scores = (detector := first.detector()).suspicion(before)
    assert np.array_equal(scores, second.detector().suspicion(before))
    exported = through_onnx(detector, tmp_path / "defended.onnx")
    np.testing.assert_allclose(exported.suspicion(before), scores, rtol=1e-4, atol=1e-4)


def through_onnx(detector, path):
    encoder = Encoder(numbers={f"x{at}": 0 for at in range(detector.n_features_in_)}, categories={})
    Model.of(Schema(dialect="table"), encoder, detector, 0.5, {}).save(path)
    return Model.load(path).detector


@pytest.mark.parametrize("name", SANITISERS)
def test_a_sanitiser_copes_with_one_row_of_a_class(name, few_rows, defender):
    lone = few_rows.trusted | (~few_rows.y & (few_rows.origin % 45 == 0))
    lone[np.flatnonzero(~lone)[0]] = True
    assert len(defend(name, few_rows[lone], defender).rows) > few_rows.trusted.sum()


def test_roni_says_what_it_needs(few_rows, defender):
    with pytest.raises(InputError, match="trusted rows of each class"):
        defend("roni", replace(few_rows, trusted=few_rows.trusted & few_rows.y), defender)


def test_roni_drops_the_flips_between_parted_classes(defender):
    x, y = blobs(3000)
    number = np.arange(len(y))
    flipped = (number >= 500) & (number % 5 == 0)
    kept = defend("roni", Rows.of(x, y ^ flipped, number < 500), defender).rows
    assert not flipped[kept.origin].any()
    assert len(kept) > 0.99 * (~flipped).sum()


def test_roni_undoes_a_hidden_family(flows):
    (plain,), (defended,) = records(flows, poisons=["flip-family"], defences=["none", "roni"])
    assert defended["recall"] > plain["recall"] + 0.1
    assert defended["poison_caught"] > 0.9
    assert defended["good_rows_kept"] > 0.85


def test_row_by_row_roni_refuses_large_data(defender):
    with pytest.raises(InputError, match="at most 2,000"):
        defend("roni-per-row", defender.rows + defender.rows, defender)


def test_adversarial_training_adds_copies_and_keeps_the_originals(few_rows, defender):
    rows = defend("adversarial-training", few_rows, defender, rounds=2).rows
    assert rows[rows.origin != SYNTHETIC].digest == few_rows.digest
    assert rows.y[rows.origin == SYNTHETIC].all()
    assert len(rows) > len(few_rows)


@pytest.mark.parametrize(("detector", "evasion"), [("lightgbm", "search"), ("mlp", "pgd")])
def test_adversarial_training_holds_against_a_fresh_attack(flows, detector, evasion):
    (plain, _), (hardened, _) = records(
        flows, detectors=[detector], evasions=[evasion], defences=["none", "adversarial-training"]
    )
    assert hardened["robust_recall"] > max(plain["robust_recall"] + 0.15, 0.75)
    assert hardened["fpr"] < plain["fpr"] + 0.03


def test_roni_can_filter_the_adversarial_copies(flows):
    training = {"name": "adversarial-training", "attacks": ["pgd"], "rounds": 1}
    (alone,), (filtered,) = records(
        flows,
        detectors=[{"name": "mlp", "epochs": 10}],
        defences=[training, [training, {"name": "roni", "after_hardening": True}]],
    )
    assert 0 < filtered["added_rows"] < alone["added_rows"]

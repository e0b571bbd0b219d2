"""What `attack` proves, on tables whose answers are known."""

import numpy as np
import polars as pl
import pytest

import fortinids
from fortinids.attacks.evasion import EVASIONS, ThreatModel
from fortinids.attacks.moves import Attacker
from fortinids.attacks.proofs.flows import FlowProver
from fortinids.evaluation.assessment import assess
from fortinids.evaluation.curves import proved_by_false_alarms
from fortinids.flows import read_flows

LOWER = {"columns": {"bytes": {"by": 1000, "direction": "down", "whole": True}}}
SEARCH = {"attacker": LOWER, "evasions": "moves-search", "queries": 20}


def table(**sizes):
    """Flows of each label, with these numbers of bytes."""
    labels = [label for label, values in sizes.items() for _ in values]
    return pl.DataFrame({"bytes": np.concatenate(list(sizes.values())), "label": labels})


FLOWS = table(benign=[100, 200] * 50, flood=[5000] * 30, probe=[600] * 10)
"""The model cuts at 400. A probe can get under that, and a flood cannot."""


@pytest.fixture(scope="module")
def model():
    return fortinids.train(FLOWS, defences="none")


def test_each_flow_is_proved_or_evaded_and_families_count_alike(model):
    found = fortinids.attack(model, FLOWS, **SEARCH)
    assert (found.recall, found.robust_recall, found.proved_recall) == (1, 0.75, 0.75)
    assert (found.undecided, found.no_proof) == (0, None)
    assert {name: f.proved_recall for name, f in found.families.items()} == {"flood": 1, "probe": 0}
    assert (found.mean_family_proved_recall, found.worst_family_proved_recall) == (0.5, 0)
    assert [point["proved_recall"] for point in found.recall_by_budget] == [1, 1, 1, 1, 0.75, 0.75]
    assert "bytes" in " ".join(found.assumptions)


def test_flows_that_can_equal_a_benign_one_are_counted(model):
    flows = table(benign=[150] * 5, probe=[600] * 4, near=[1300] * 3)
    families = fortinids.attack(model, flows, **SEARCH).families
    assert {name: f.equal_to_benign for name, f in families.items()} == {"probe": 4, "near": 0}
    assert families["near"].robust_recall == 0


def test_a_sample_leaves_out_no_family(model):
    flows = table(flood=[5000] * 300, probe=[600])
    assert fortinids.attack(model, flows, max_flows=10, **SEARCH).worst_family_proved_recall == 0


def test_counter_examples_lead_to_a_disguise_that_trial_and_error_misses():
    flows = table(benign=[70_000] * 60, flood=[69_999, 70_001, 150_000] * 30)
    model, far = fortinids.train(flows, defences="none"), table(flood=[150_000])
    attacker = {"columns": {"bytes": {"by": 100_000, "direction": "down", "whole": True}}}
    found = fortinids.attack(
        model, far, attacker=attacker, evasions=["moves-search", "moves-guided"], queries=20
    )
    assert found.evasions == {"moves-search": 1, "moves-guided": 0}
    assert (found.robust_recall, found.undecided) == (0, 0)


def test_more_false_alarms_prove_more(model):
    flows = table(benign=[150] * 985 + [5000] * 15, flood=[5000] * 3, probe=[600])
    found = assess(
        model,
        read_flows(flows, like=model.schema),
        [EVASIONS.choose("moves-random")],
        threat=ThreatModel(attacker=Attacker.read(LOWER)),
    )
    assert proved_by_false_alarms(found) == [0, 0, 0, 0, 0.75, 0.75, 0.75]


def test_a_disguise_that_beats_a_proof_stops_everything(model, monkeypatch):
    monkeypatch.setattr(FlowProver, "proves", lambda _, among: among)
    with pytest.raises(fortinids.FortiNIDSError, match="proved caught"):
        fortinids.attack(model, FLOWS, attacker=LOWER, evasions="moves-random")


def test_another_detector_has_no_proof_and_fails_a_requirement_on_it():
    model = fortinids.train(FLOWS.vstack(FLOWS), detector="neighbours", defences="none")
    found = fortinids.attack(model, FLOWS, require="proved_recall>=0", **SEARCH)
    assert (found.proved_recall, found.undecided, found.assumptions) == (None, None, [])
    assert found.families["flood"].proved_recall is None
    assert "tree classifiers" in found.no_proof
    assert not found.passed


def test_the_command_shows_assumptions_and_gates_on_proofs(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.fnids")
    FLOWS.write_csv("flows.csv")
    (tmp_path / "a.toml").write_text('[columns]\nbytes = { by = 1000, direction = "down" }')
    command = "attack model.fnids flows.csv --attacker a.toml --evasion moves-search --require"
    ran = cli(*command.split(), "proved_recall>=75%")
    words = " ".join(ran.out.split())
    assert ran.status == 0
    for said in "are proved caught", "The proof assumes", "equal to a benign flow: probe (10)":
        assert said in words
    ran = cli(*command.split(), "worst_family_proved_recall>0", "--json")
    assert (ran.status, ran.json["families"]["flood"]["proved_recall"]) == (1, 1)

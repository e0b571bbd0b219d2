"""The verdict says what a study measured, also where the study is an unusual one."""

import pytest
from inline_workers import run_trials_inline

import fortinids

FLOWS = fortinids.simulate(2500, dialect="zeek")
HIDING = {"name": "flip", "source": "attack", "share": 0.8}


@pytest.fixture
def run(tmp_path, monkeypatch):
    run_trials_inline(monkeypatch)

    def run(*experiments, **protocol):
        small = {"detectors": [{"name": "lightgbm", "trees": 20}]}
        spec = {"protocol": protocol, "experiment": [small | own for own in experiments]}
        study = fortinids.study(spec, FLOWS, tmp_path, seeds=1, workers=1)
        return study.summary["verdict"], study.results

    return run


def test_a_backdoor_on_no_rows_does_no_harm_under_any_threshold(run):
    found, results = run({"poisons": [{"name": "backdoor", "share": 0}]}, false_alarms=0.02)
    assert not results["backdoor_success"].max()
    assert found["findings"][0]["attacked"]["recall"] == found["findings"][0]["before"]["recall"]


def test_a_sweep_of_trusted_rows_names_the_point_that_it_reports(run):
    sweep = {"poisons": [HIDING], "defences": ["label-repair"], "trusted_rows": [0, 400]}
    found, results = run(sweep, false_alarms=0.05)
    assert "with 400 trusted rows" in found["findings"][0]["remedy"]
    assert results.filter(trusted_rows=400)["error"].is_null().all()


def test_a_defence_that_failed_is_not_called_untried(run):
    found, _ = run({"poisons": [HIDING], "defences": ["roni"]}, trusted_rows=0)
    assert "could not be trained" in found["headline"]


def test_the_best_detector_is_judged_under_the_evasions(run):
    experiment = {"poisons": [HIDING], "evasions": ["moves-random"], "controls": False}
    found, _ = run(experiment)
    assert "under evasion" in found["headline"]


def test_protocols_within_one_section_are_told_apart(run):
    _, results = run(*({"protocol": {"test_share": share}} for share in (0.2, 0.3)))
    assert results["detector_title"].to_list() == [
        "LightGBM (test_share 0.2)",
        "LightGBM (test_share 0.3)",
    ]

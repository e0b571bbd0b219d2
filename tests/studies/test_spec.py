import re
import tomllib
from pathlib import Path

import pytest

from fortinids import InputError
from fortinids.defences import default_defences
from fortinids.studies.grid import expand
from fortinids.studies.spec import load_spec, preset_names


@pytest.mark.parametrize("name", preset_names())
def test_each_preset_expands(name, flows):
    spec, _ = load_spec(name)
    assert {entry.trial.seed for entry in expand(spec, 7, flows)} == set(range(7, 7 + spec.seeds))


def test_a_defence_gets_its_controls(flows):
    spec, _ = load_spec({"seeds": 1, "experiment": [{"poisons": ["flip"], "defences": ["roni"]}]})
    trials = [entry.trial for entry in expand(spec, 0, flows)]
    assert [(bool(t.poison), bool(t.recipe.defences), t.control) for t in trials] == [
        (False, False, None),
        (False, True, None),
        (True, False, None),
        (True, True, None),
        (True, True, "random-drop"),
        (True, False, "trusted-only"),
        (True, False, "oracle"),
    ]


def test_the_default_defences_are_those_of_train(flows):
    experiment = {"defences": ["default"], "controls": False}
    spec, _ = load_spec({"seeds": 1, "protocol": {"trusted_rows": 0}, "experiment": [experiment]})
    ((_, trial),) = expand(spec, 0, flows)
    assert trial.recipe.defences == default_defences(labelled=True, trusted=False, moves=True)


def test_each_sweeps_an_option():
    poison = {"name": "flip", "share": {"each": [0.1, 0.2]}}
    spec, _ = load_spec({"experiment": [{"poisons": [poison]}]})
    assert list(map(str, spec.experiment[0].poisons)) == ["flip(share=0.1)", "flip(share=0.2)"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 3\n[[experiment]]", "no key 'seed'. Did you mean 'seeds'"),
        ("[[experiment]]\ndefenses = []", "Did you mean 'defences'"),
        ("[[experiment]]\ndetectors = ['lightgmb']", "Did you mean 'lightgbm'"),
        ("[[experiment]]\npoisons = [{name='flip', shares=1}]", "no option 'shares'"),
        ("[[experiment]]\npoisons = [{name='flip', share=2}]", "share: .*less than or equal to 1"),
        ("[[experiment]]\nevasions = ['pgd']", "'transfer' or 'search'"),
        ("[protocol]\ntest_share = 0.99\n[[experiment]]", "protocol.test_share"),
        ("title = 'x'", "experiment"),
        ("[[experiment", "cannot be read as TOML"),
    ],
)
def test_a_bad_spec_is_named_with_the_cause(text, message, tmp_path):
    (tmp_path / "spec.toml").write_text(text)
    with pytest.raises(InputError, match=rf"spec\.toml.*{message}"):
        load_spec(tmp_path / "spec.toml")


def test_an_unknown_frozen_column_is_refused(flows):
    spec, _ = load_spec({"protocol": {"frozen": ["Flow Duraton"]}, "experiment": [{}]})
    with pytest.raises(InputError, match="Did you mean 'Flow Duration'"):
        expand(spec, 0, flows)


@pytest.mark.parametrize(
    ("protocol", "experiment", "message"),
    [
        ({"features": 5}, {"detectors": ["neighbours"]}, "features needs labels"),
        ({"features": 5}, {"defences": ["hardening"]}, "columns that the moves need"),
        ({"attack_pool": 0.3, "split": "time"}, {}, "needs the random split"),
    ],
)
def test_a_key_that_could_not_act_is_refused(protocol, experiment, message, flows):
    spec, _ = load_spec({"protocol": protocol, "experiment": [experiment]})
    with pytest.raises(InputError, match=message):
        expand(spec, 0, flows)


def test_an_experiment_overrules_only_the_limits_that_it_states():
    experiment = {"protocol": {"attacker": {"headers": False}}}
    spec, _ = load_spec({"protocol": {"attacker": {"padding": 3}}, "experiment": [experiment]})
    attacker = spec.protocols_of(spec.experiment[0])[0].attacker
    assert (attacker.padding, attacker.headers) == (3, False)


@pytest.mark.parametrize("page", ["studies", "protocols", "extending"])
def test_the_specs_in_the_manual_are_valid(page, tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("short.py").write_text("".join(re.findall(r"(?ms)^```python\n(.*?)^```$", text)))
    specs = [tomllib.loads(block) for block in re.findall(r"(?ms)^```toml\n(.*?)^```$", text)]
    assert [load_spec(spec) for spec in specs if "experiment" in spec]

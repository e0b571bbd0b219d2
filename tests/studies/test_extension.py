"""The example parts run by name, with no edit to the package."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import polars as pl
import pytest
from inline_workers import run_trials_inline
from support import plain_table

import fortinids
from fortinids.detectors import DETECTORS
from fortinids.internal import registry

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples").parent)
    return tmp_path


def test_each_kind_of_part_does_its_job_and_an_edit_reruns_it(folder, traffic):
    def run(progress=None):
        options = {"seeds": 1, "workers": 1, "progress": progress}
        return fortinids.study("examples/my-study.toml", traffic, "out", **options)

    def stop(done, _):
        raise KeyboardInterrupt(done)

    def reused():
        with pytest.raises(KeyboardInterrupt) as stopped:
            run(stop)
        return stopped.value.args[0]

    results = run().results
    plain = results.filter(poison="none", defence="none", evasion="none")
    assert plain.filter(detector_title="Nearest centre")["accuracy"][0] > 0.6
    assert (
        results.filter(evasion_title="Pad everything")["unchanged_rows"].min()
        < plain["true_positives"].min()
    )
    assert (
        results.filter(poison="RelabelEveryNth", defence="DropDisagreeing", control="none")[
            "poison_caught"
        ].min()
        > 0.5
    )
    assert reused() == results["trial"].n_unique()
    with (folder / "examples/my_parts.py").open("a") as source:
        source.write("# changed\n")
    assert reused() == 0


def test_an_installed_detector_has_a_name_and_can_be_saved(folder, traffic, monkeypatch):
    declared = EntryPoint("centre", "my_parts:NearestCentre", "fortinids.detectors")
    monkeypatch.syspath_prepend(folder / "examples")
    monkeypatch.setattr(
        registry, "entry_points", lambda group: [declared] * (group == declared.group)
    )
    monkeypatch.setitem(vars(DETECTORS), "_paths", type(DETECTORS)._paths.func(DETECTORS))
    model = fortinids.train(traffic, "m", detector="centre", defences="none")
    assert fortinids.score("m", traffic).equals(fortinids.score(model, traffic))


@pytest.mark.parametrize(
    "name", ["absent.py:Thing", "examples/my_parts.py:Absent", "math:pi", "pathlib:Path"]
)
def test_a_wrong_path_is_explained(name, folder, traffic):
    with pytest.raises(fortinids.InputError, match=name):
        fortinids.study({"experiment": [{"defences": [name]}]}, traffic, "out")


def test_a_missing_extra_gives_the_install_command(cli, traffic_file, tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    (tmp_path / "capture").write_bytes(b"\xd4\xc3\xb2\xa1" + bytes(40))
    assert "pip install '.[packets]'" in cli("inspect", tmp_path / "capture").err
    (model := tmp_path / "m.onnx").touch()
    assert "pip install '.[onnx]'" in cli("evaluate", model, traffic_file).err
    assert (
        "pip install '.[cluster]'"
        in cli("audit", traffic_file, "-o", tmp_path, "--cluster", "x").err
    )


POISON = """
from dataclasses import replace
from fortinids.attacks.poisoning import Tampering

class Poison(Tampering):
    title = "Mine"

    def tamper(self, opening, rng):
        rows = opening.rows
        {}
"""


def poisoned_by(poisons, traffic):
    experiment = {"detectors": [{"name": "lightgbm", "trees": 5}], "poisons": poisons}
    study = fortinids.study({"experiment": [experiment]}, traffic, "out", seeds=1, workers=1)
    return study.results.filter(pl.col("poison") != "none")


def test_poisons_of_one_name_stay_apart_and_may_edit_in_place_or_add_rows(
    folder, traffic, monkeypatch
):
    run_trials_inline(monkeypatch)
    (folder / "a.py").write_text(POISON.format("rows.y[:7] ^= True; return rows"))
    added = "return rows + replace(rows[:9], y=1 - rows.y[:9])"
    (folder / "b.py").write_text(POISON.format(added))
    results = poisoned_by(["a.py:Poison", "b.py:Poison"], traffic)
    assert results.select("poison", "poison_title", "poisoned_rows").rows() == [
        ("Poison", "Mine", 7),
        ("Poison #2", "Mine #2", 9),
    ]


def test_an_edit_to_a_base_class_changes_the_digest(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    (folder / "own_base.py").write_text(POISON.format("return rows"))
    (folder / "child.py").write_text("import own_base\nclass Child(own_base.Poison): pass")
    before = registry.source_digest(child := registry.resolve("child.py:Child"))
    (folder / "own_base.py").write_text(POISON.format("return rows[::-1]"))
    assert registry.source_digest(child) != before


ESTIMATOR = """
import beside_it
from sklearn.base import BaseEstimator

class Rule(BaseEstimator):
    def __init__(self, limit=0):
        self.limit = limit

    def fit(self, x, y):
        return self

    def predict(self, x):
        return beside_it.size(x) > self.limit
"""


def test_a_plain_estimator_in_a_file_takes_options_and_imports_its_neighbour(folder):
    (folder / "examples/rule.py").write_text(ESTIMATOR)
    (folder / "examples/beside_it.py").write_text("def size(x): return x[:, 0]")
    rule = {"name": "examples/rule.py:Rule", "limit": {"each": [1900, 9900]}}
    spec = {"seeds": 1, "experiment": [{"detectors": [rule]}]}
    study = fortinids.study(spec, plain_table(600), "out", workers=1)
    assert study.results["recall"].to_list() == [1, 0]


SCRIPT = """
from dataclasses import dataclass
import fortinids, support
from fortinids.extend import Classifier

def recall(limit):
    global Rule

    @dataclass(kw_only=True, eq=False)
    class Rule(Classifier):
        kind = "Rule"
        def _fit(self, x, y): pass
        def _suspicion(self, x): return 1.0 * (x[:, 0] > limit)

    spec = {"seeds": 1, "experiment": [{"detectors": [Rule()]}]}
    return fortinids.study(spec, support.plain_table(600), "out", workers=1).results["recall"][0]

assert [recall(1900), recall(9900)] == [1, 0]
"""


def test_a_part_from_a_notebook_reaches_the_workers_and_is_rerun_when_redefined(folder):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)


NAMED = """
from dataclasses import dataclass, field
from fortinids.extend import *

@dataclass(frozen=True, kw_only=True)
class Named:
    title = method = "Named"
    names: list[str]

@dataclass(kw_only=True, eq=False)
class Detect(Classifier):
    kind = "Named"
    names: list[str]
    def _fit(self, x, y):
        assert list(self.feature_names_in_) == self.names
    def _suspicion(self, x):
        return 1.0 * (x[:, self.names.index("bytes")] > 1900)

class Poison(Named, Tampering):
    def tamper(self, view, rng):
        assert list(view.columns) == self.names
        return view.rows

class Defend(Named, Defence):
    def defend(self, plan, defender):
        assert list(defender.columns) == self.names
        return plan

@dataclass(frozen=True, kw_only=True)
class Evade(Named, Perturbation):
    def propose(self, target, x, y, box, rng):
        assert list(target.columns) == self.names
        return x
"""


def test_every_kind_of_part_is_given_the_names_of_its_columns(folder, monkeypatch):
    run_trials_inline(monkeypatch)
    (folder / "named.py").write_text(NAMED)
    names = ["bytes", "seconds", "proto=tcp", "proto=udp"]
    parts = {"detectors": "Detect", "poisons": "Poison", "defences": "Defend", "evasions": "Evade"}
    axes = {axis: [{"name": f"named.py:{part}", "names": names}] for axis, part in parts.items()}
    spec = {"seeds": 1, "experiment": [axes | {"controls": False}]}
    assert fortinids.study(spec, plain_table(600), "out").results["recall"].to_list() == [1, 1]

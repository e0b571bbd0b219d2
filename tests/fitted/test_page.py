"""The two audits on the manual's page about users' models.

They are fenced as `py`, so that they run here, word for word, but with one quick evasion and
beside an undefended model of ours. The whole audit takes many times as long: see tests/report.
"""

import re
from pathlib import Path

import pytest
from inline_workers import run_trials_inline

import fortinids
from fortinids.internal.registry import Choice
from fortinids.studies.spec import Spec

PAGE = (Path(__file__).parents[2] / "docs" / "your-model.md").read_text()
BLOCKS = dict(
    zip(["XGBClassifier", "Sequential"], re.findall(r"(?ms)^```py\n(.*?)^```$", PAGE), strict=True)
)
QUICK = (Choice(name="moves-random"),)


@pytest.mark.parametrize("title", BLOCKS)
def test_a_fitted_model_gets_its_report(title, monkeypatch, tmp_path, capsys):
    experiment = {"evasions": ["moves-random"], "controls": False}
    spec = Spec(protocol={"validation_share": 0.15}, experiment=[experiment])
    monkeypatch.setattr("fortinids.studies.run.load_spec", lambda _: (spec, None))
    monkeypatch.setattr("fortinids.studies.recommend.default_defences", lambda **_: ())
    for module in "recommend", "grid":
        monkeypatch.setattr(f"fortinids.studies.{module}.default_evasions", lambda *_, **__: QUICK)
    run_trials_inline(monkeypatch)
    monkeypatch.chdir(tmp_path)
    for seed, (name, rows) in enumerate({"flows.csv": 500, "test.csv": 100}.items()):
        fortinids.simulate(rows, seed=seed).drop("Timestamp").write_csv(name)
    exec(BLOCKS[title], names := {})
    headline, report = capsys.readouterr().out.splitlines()
    assert headline.startswith(f"Your model, {title}, catches")
    assert headline in Path(report).read_text()
    theirs = names["audit"].summary["your_model"]
    assert theirs["recall"] > max(theirs["robust_recall"], 0.8)
    assert (theirs["proved_recall"] is None) == (title == "Sequential")

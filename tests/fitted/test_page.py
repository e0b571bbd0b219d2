"""The two audits on the manual's page about users' models.

They are fenced as `py`, so that they run here, word for word, but beside an undefended model of
ours. Training the defended one would take ten times as long, and tests/report does that.
"""

import re
from pathlib import Path

import pytest
from inline_workers import run_trials_inline

import fortinids
from fortinids.studies.spec import Spec

PAGE = (Path(__file__).parents[2] / "docs" / "your-model.md").read_text()
BLOCKS = dict(
    zip(["XGBClassifier", "Sequential"], re.findall(r"(?ms)^```py\n(.*?)^```$", PAGE), strict=True)
)


@pytest.mark.parametrize("title", BLOCKS)
def test_a_fitted_model_gets_its_report(title, monkeypatch, tmp_path, capsys):
    experiment = {"evasions": ["moves-random"], "controls": False}
    spec = Spec(protocol={"validation_share": 0.15}, experiment=[experiment])
    monkeypatch.setattr("fortinids.studies.run.load_spec", lambda _: (spec, None))
    monkeypatch.setattr("fortinids.studies.recommend.default_defences", lambda **_: ())
    run_trials_inline(monkeypatch)
    monkeypatch.chdir(tmp_path)
    for seed, (name, rows) in enumerate({"flows.csv": 500, "test.csv": 100}.items()):
        fortinids.simulate(rows, seed=seed).drop("Timestamp").write_csv(name)
    exec(BLOCKS[title], names := {})
    headline, report = capsys.readouterr().out.splitlines()
    assert headline.startswith(f"Your model, {title}, catches")
    assert headline in Path(report).read_text()
    theirs = names["audit"].summary["your_model"]
    assert theirs["robust_recall"] < 0.8 < theirs["recall"]
    assert (theirs["proved_recall"] is None) == (title == "Sequential")

"""A fault in the user's own code is reported with its true cause, and with advice that works."""

import os
import signal
import sys

import pytest
from inline_workers import run_trials_inline
from loky import ProcessPoolExecutor
from support import plain_table

import fortinids
from fortinids import FortiNIDSError, InputError
from fortinids.studies.failures import cause_of_death

POISON = """from dataclasses import dataclass
from fortinids.extend import Tampering
{decorator}
class Mine(Tampering):
    title = "Mine"
    {option}
    def tamper(self, view, rng):
        {body}
"""
PARTS = {"decorator": "@dataclass(frozen=True)", "option": "", "body": "return view.rows"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(source, **axes):
        (tmp_path / "mine.py").write_text(source)
        experiment = {"detectors": [{"name": "lightgbm", "trees": 1}], "controls": False} | axes
        spec = {"seeds": 1, "experiment": [experiment]}
        return fortinids.study(spec, plain_table(600), "out", workers=1)

    return run


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"body": "return {}['key']"}, {}, r"mine\.py, line 8 \(KeyError: 'key'\)"),
        ({"body": "raise SystemExit(4)"}, {}, r"line 8 \(SystemExit: 4\)"),
        ({"body": "return None"}, {}, r"LightGBM, Mine failed \(AttributeError.*what they return"),
        ({"decorator": "undefined"}, {}, r"Cannot load .*\(line 3, NameError"),
        ({"decorator": "import absent"}, {}, r"\(line 3, ModuleNotFoundError"),
        ({"decorator": "", "option": "n: int = 1"}, {"n": 2}, "Put @dataclass"),
        ({"option": "n: dict | None = None"}, {"n": {"a": 1}}, "cannot hold a dict"),
        ({}, {"name": "mine.py:Mien"}, "Did you mean 'Mine'"),
        ({}, {"name": "mine.py:Tampering"}, "Define 'tamper', 'title'"),
        ({}, {"name": "fortinids.extend:Disguise"}, "is no poison"),
        ({}, {"name": "absent.module:Mine"}, "name its file"),
    ],
)
def test_a_faulty_part(changes, options, message, run, monkeypatch):
    run_trials_inline(monkeypatch)
    with pytest.raises(InputError, match=message):
        run(POISON.format(**PARTS | changes), poisons=[{"name": "mine.py:Mine"} | options])


def test_a_crash_names_the_trial_and_does_not_blame_memory(run):
    source = POISON.format(**PARTS | {"body": "import os; os._exit(7)"})
    with pytest.raises(FortiNIDSError, match=r"twice on the trial of .*Mine\. .* exit status 7"):
        run(source, poisons=["mine.py:Mine"])


class Unloadable:
    def __reduce__(self):
        return __import__, ("a_module_of_the_parent_alone",)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("task", "words"),
    [
        ((signal.raise_signal, 9), "when memory runs out"),
        ((os.execlp, "sh", "sh", "-c", "ulimit -c 0; kill -SEGV $$"), "compiled code (SIGSEGV)"),
        ((print, Unloadable()), "No module named 'a_module_of_the_parent_alone'"),
    ],
)
def test_each_death_has_its_own_cause(task, words):
    with ProcessPoolExecutor(1) as pool:
        cause = cause_of_death(pool.submit(*task).exception())
    assert words in cause
    assert ("memory" in cause) == ("memory" in words)

"""The manual's commands and snippets run, page by page, on simulated files.

`console` blocks hold what needs an install, a cluster or many minutes. Of those, the FortiNIDS
commands must parse and the files that they name must exist.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import as_zeek_log, plain_table

import fortinids
from fortinids.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page.read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for seed, (name, rows) in enumerate({"flows": 2000, "test": 600, "checked": 500}.items()):
        fortinids.simulate(rows, seed=seed).write_csv(folder / f"{name}.csv")
    zeek = fortinids.simulate(2000, dialect="zeek")
    is_benign = pl.col("label") == "BENIGN"
    (folder / "conn.log").write_text(as_zeek_log(zeek.filter(is_benign).drop("label")))
    (folder / "incident.log").write_text(as_zeek_log(zeek.filter(~is_benign).drop("label")))
    plain_table(600).rename({"label": "verdict"}).write_csv(folder / "table.csv")
    (folder / "examples").symlink_to(ROOT / "examples")
    return folder


@pytest.mark.long
@every_page
def test_the_page_runs(page, folder):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    for language, code in blocks(page):
        if language == "toml":
            (folder / code.split("\n")[0].removeprefix("# ")).write_text(code)
        elif command := {"sh": ["bash", "-euo", "pipefail"], "python": [sys.executable]}.get(
            language
        ):
            done = subprocess.run(
                [*command, "-c", code],
                cwd=folder,
                env=environment,
                capture_output=True,
                text=True,
                check=False,
            )
            assert done.returncode == 0, f"{code}\n{done.stderr}"


@every_page
def test_the_other_commands_parse_and_the_links_lead_somewhere(page):
    text = page.read_text()
    for language, code in blocks(page):
        for arguments in re.findall(r"(?m)(?:^|/)fortinids (.*)", code) * (language == "console"):
            app.parse_args(shlex.split(arguments), exit_on_error=False)
    links = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    named = [
        ROOT / path for path in re.findall(r"\b(?:benchmarks|examples)/[\w/-]+\.(?:py|toml)", text)
    ]
    assert [path for path in links + named if not path.exists()] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in fortinids.__all__ if f"`{name}" not in reference] == []

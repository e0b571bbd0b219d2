"""Bad input gets status 2 and a message, and leaves what was there."""

import gzip
import shutil

import pytest
from support import plain_table

import fortinids
from fortinids import FortiNIDSError
from fortinids.io.outputs import write_all


@pytest.fixture
def folder(tmp_path, monkeypatch, model_file, traffic_file):
    monkeypatch.chdir(tmp_path)
    shutil.copy(model_file, "model")
    shutil.copy(traffic_file, "flows.csv")
    files = {
        "empty.csv": b"",
        "binary.csv": bytes(range(256)) * 9,
        "cut.gz": gzip.compress(traffic_file.read_bytes(), 1)[:-999],
        "floods.csv": plain_table().filter(label="flood").write_csv().encode(),
        "damaged": model_file.read_bytes()[:999],
        "spec.toml": b"[[experiment]]\ndetector = 'mlp'",
        "old.csv": b"precious",
        "out/report.html": b"precious",
    }
    write_all({tmp_path / name: content for name, content in files.items()})
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        *(
            (command.format(name), name)
            for name in ("absent.csv", "empty.csv", "binary.csv", "cut.gz")
            for command in ("train {} -o old.csv", "audit {} -o new", "score model {} -o old.csv")
        ),
        ("score model flows.csv cut.gz -o new.parquet", "cut.gz"),
        ("train floods.csv -o old.csv --benign flood --detector mlp", "only one class"),
        ("train flows.csv -o old.csv --label Lable", "Did you mean 'Label'"),
        ("train flows.csv -o old.csv --detector forest", "no detector 'forest'"),
        ("train flows.csv -o old.csv --defence roni", "--trusted"),
        ("train flows.csv -o old.csv --defence roni --defence none", "cannot be combined"),
        ("train flows.csv -o old.csv --set tres=3", "Did you mean 'trees'"),
        ("train flows.csv -o old.csv --set trees=many", "integer"),
        ("train flows.csv -o old.csv --set trees", "KEY=VALUE"),
        ("train flows.csv -o old.csv --false-alarms 5", "less than 1"),
        ("train flows.csv -o old.csv --false-alarms 0.00001", "raise --false-alarms"),
        ("train flows.csv -o old.csv --seed -1", "seed"),
        ("train flows.csv -o old.csv --colour", "Unknown option"),
        ("train flows.csv -o flows.csv", "also an input"),
        ("train flows.csv -o out", "is a folder"),
        ("train flows.csv", "--output"),
        ("score damaged flows.csv -o old.csv", "damaged"),
        ("score flows.csv flows.csv -o old.csv", "not a FortiNIDS model"),
        ("score model flows.csv -o scores.xlsx", "which format"),
        ("score model floods.csv -o old.csv", "lacks the column"),
        ("evaluate absent flows.csv", "no such model file"),
        ("audit flows.csv -o new --require recal>0.9", "Did you mean 'recall'"),
        ("audit flows.csv -o new --require recall", "in quotes"),
        ("audit flows.csv -o new --require fpr<=5", "above 100%"),
        ("audit flows.csv -o new --workers 0", "workers"),
        ("audit flows.csv -o out", "'report.html'"),
        ("inspect flows.csv --role source", "ROLE=COLUMN"),
        ("audit flows.csv -o old.csv", "not a folder"),
        ("study spec.toml --data flows.csv -o new", "Did you mean 'detectors'"),
        ("study paper --data flows.csv -o new", "neither a file nor a preset"),
        ("study fortinids --data floods.csv -o new --benign flood", "only one class"),
    ],
)
def test_bad_input(command, message, cli, folder):
    before = contents(folder)
    ran = cli(*command.split())
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert len(ran.err) < 400
    assert contents(folder) == before


def test_a_diverged_fit_saves_nothing(cli, folder):
    ran = cli("train", "flows.csv", "-o", "old.csv", "--detector=mlp", "--set=learning_rate=1e30")
    assert ran.status == 3
    assert "diverged" in ran.err
    assert (folder / "old.csv").read_bytes() == b"precious"


def test_if_one_output_cannot_be_written_none_is_replaced(folder):
    before = contents(folder)
    with pytest.raises(FortiNIDSError, match="not a folder that you can write to"):
        write_all({folder / "old.csv": b"new", folder / "empty.csv" / "inside": b"new"})
    assert contents(folder) == before


def test_the_library_refuses_what_is_no_table():
    with pytest.raises(fortinids.InputError, match="Cannot read flows from a set"):
        fortinids.train({"a"})

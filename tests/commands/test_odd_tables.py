"""Tables with awkward names, values and labels, through every verb."""

import os

import polars as pl
import pytest
from support import in_new_process, plain_table

import fortinids
from fortinids.flows import read_flows

TABLE = plain_table(600)


@pytest.mark.parametrize("name", ["^a.*$", "^.*$", "*", "row", "score"])
@pytest.mark.parametrize("column", ["bytes", "proto"])
def test_a_column_may_have_any_name(name, column, tmp_path):
    header, _, body = TABLE.write_csv().partition("\n")
    (file := tmp_path / "f.csv").write_text(f"{header.replace(column, name)}\n{body}")
    assert fortinids.inspect(file, keep=name)["rows"] == 600
    fortinids.train(file, tmp_path / "m", keep=name)
    assert fortinids.evaluate(tmp_path / "m", file).accuracy == 1
    assert fortinids.score(tmp_path / "m", file, tmp_path / "s.csv", explain=True).alerts == 200
    fortinids.clean(file, tmp_path / "kept.csv", keep=name, review=20)
    assert (tmp_path / "kept.csv").read_text().partition("\n")[2] == body


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "detector", ["lightgbm", "mlp", "robust-neighbours", "isolation-forest", "dae"]
)
def test_a_column_of_huge_values_gives_a_model_that_loads(detector, tmp_path):
    table = TABLE.with_columns(pl.col("seconds") * 1e39)
    fortinids.train(table, tmp_path / "m", detector=detector)
    assert fortinids.score(tmp_path / "m", table, explain=True)["score"].is_finite().all()


def test_an_unknown_word_is_not_silently_an_attack(caplog):
    model = fortinids.train(TABLE)
    renamed = TABLE.with_columns(pl.col("label").replace("benign", "web"))
    with pytest.raises(fortinids.InputError, match="cannot tell which label means benign"):
        fortinids.evaluate(model, renamed)
    assert fortinids.evaluate(model, renamed, benign="web").fpr == 0
    assert fortinids.evaluate(model, renamed, benign="benign").fpr is None
    zeek = fortinids.simulate(300, dialect="zeek")
    read_flows(zeek.with_columns(pl.col("label").replace("BENIGN", "web")))
    assert "every label is taken for an attack" in caplog.text


@pytest.mark.parametrize("second", [pl.int_range(pl.len()) / 7, pl.lit("Normal")])
def test_a_second_label_names_no_family_with_a_number_or_a_benign_word(second):
    table = plain_table(12_000).with_columns(family=second)
    assert read_flows(table).label_counts() == {"benign": 8000, "flood": 4000}


def test_a_model_that_could_never_alert_is_refused():
    table = plain_table(1500).with_columns(pl.col("bytes") + 2000 * (pl.int_range(1500) % 10 == 1))
    options = {"detector": "random-forest", "options": {"trees": 1}, "defences": "none"}
    with pytest.raises(fortinids.InputError, match="could never alert"):
        fortinids.train(table, false_alarms=0.01, **options)


def test_the_labels_cannot_be_kept_as_a_feature():
    with pytest.raises(fortinids.InputError, match="holds labels"):
        fortinids.train(plain_table(600), keep="label")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_label_that_the_terminal_cannot_show_is_spelt_out(encoding, tmp_path):
    plain_table().with_columns(pl.col("label").replace("flood", "洪水")).write_csv(tmp_path / "f")
    narrow = {"env": os.environ | {"PYTHONIOENCODING": encoding}, "encoding": encoding}
    ran = in_new_process("inspect", tmp_path / "f", **narrow)
    assert ran.status == 0
    assert r"\u6d2a\u6c34" in ran.out

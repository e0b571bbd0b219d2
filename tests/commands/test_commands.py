import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import in_new_process, plain_table

import fortinids


def test_train_then_evaluate(cli, traffic_file, tmp_path):
    options = "--detector", "mlp", "--set", "hidden=16,8", "--set", "epochs=20", "--json"
    trained = cli("train", traffic_file, "-o", tmp_path / "m", "--defence", "none", *options)
    assert trained.json["detector"] == "mlp(epochs=20, hidden=(16, 8))"
    found = cli("evaluate", tmp_path / "m", traffic_file, "--json").json
    assert (
        min(found[name] for name in ("accuracy", "precision", "recall", "f1", "auroc", "aupr"))
        > 0.85
    )
    assert sum(family["rows"] for family in found["families"].values()) > 1000
    assert "Attacks caught" in cli("evaluate", tmp_path / "m", traffic_file).out


def test_undefined_rates_are_null(cli, traffic, model_file, tmp_path):
    traffic.filter(Label="BENIGN").write_csv(tmp_path / "benign.csv")
    found = cli("evaluate", model_file, tmp_path / "benign.csv", "--json").json
    assert (found["recall"], found["auroc"], found["families"]) == (None, None, {})


def test_unreadable_cells_are_counted_beside_skipped_rows(traffic, model_file, tmp_path):
    column = "Total Fwd Packet"
    spoilt = traffic.head(300).with_columns(pl.col(column).cast(pl.String))
    spoilt[[3, 4], column] = "many"
    spoilt.write_csv(path := tmp_path / "f.csv")
    assert fortinids.train(path, defences="none").training["unreadable"] == {column: 2}
    assert fortinids.evaluate(model_file, path).unreadable == {column: 2}
    assert fortinids.attack(model_file, path, evasions="moves-random").unreadable == {column: 2}


def test_trusted_rows_bring_a_sanitiser():
    clean = plain_table(900)
    hidden = pl.when(pl.col("proto") == "udp").then(pl.lit("benign")).otherwise("label")
    poisoned, test = clean.with_columns(label=hidden), plain_table(300, seed=2)
    assert fortinids.evaluate(fortinids.train(poisoned), test).recall < 0.7
    defended = fortinids.train(poisoned, trusted=plain_table(100, seed=1))
    assert fortinids.evaluate(defended, test).recall == 1


@pytest.mark.parametrize(
    ("suffix", "read"),
    [("csv", pl.read_csv), ("parquet", pl.read_parquet), ("jsonl", pl.read_ndjson)],
)
def test_scores_come_in_input_order_with_identity(
    suffix, read, cli, traffic, traffic_file, model_file, tmp_path
):
    summary = cli("score", model_file, traffic_file, "-o", tmp_path / f"s.{suffix}", "--json").json
    scores = read(tmp_path / f"s.{suffix}")
    assert scores.columns[:5] == ["row", "score", "alert", "Flow ID", "Src IP"]
    assert scores["row"].to_list() == list(range(3000))
    assert scores["Flow ID"].equals(traffic["Flow ID"])
    assert (scores["alert"] == (scores["score"] > 0.5)).all()
    assert summary["alerts"] == scores["alert"].sum()
    assert_frame_equal(
        scores[:, :3], fortinids.score(model_file, traffic)[:, :3], check_dtypes=False
    )


def test_a_damaged_row_leaves_a_gap_and_is_reported(cli, traffic, model_file, tmp_path):
    lines = traffic.head(4).write_csv().splitlines()
    lines[2] = lines[2][:90]
    (tmp_path / "f.csv").write_text("\n".join(lines))
    ran = cli("score", model_file, tmp_path / "f.csv", "-o", tmp_path / "s.csv")
    assert pl.read_csv(tmp_path / "s.csv")["row"].to_list() == [0, 2, 3]
    assert "too few cells: 1" in ran.err


def test_a_formula_in_a_flow_stays_text_in_csv(traffic, model_file, tmp_path):
    flows = traffic.head(2).with_columns(pl.Series("Flow ID", ["=cmd()", "-"]))
    fortinids.score(model_file, flows, tmp_path / "s.csv")
    assert pl.read_csv(tmp_path / "s.csv")["Flow ID"].to_list() == ["'=cmd()", "-"]


@pytest.mark.long
def test_one_seed_gives_one_file_in_fresh_processes(traffic_file, tmp_path):
    def trained(seed):
        options = (
            "--detector",
            "random-forest",
            "--set",
            "trees=5",
            "--set",
            "hardening.rounds=1",
            "--seed",
            seed,
        )
        assert in_new_process("train", traffic_file, "-o", tmp_path / "m", *options).status == 0
        return (tmp_path / "m").read_bytes()

    assert trained(3) == trained(3) != trained(4)


def test_help_loads_no_heavy_library():
    script = "import sys, fortinids.cli as c; c.run(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "polars", "pydantic", "jax", "sklearn"}.intersection(loaded)


def test_every_public_name_resolves():
    assert [getattr(fortinids, name).__name__ for name in fortinids.__all__] == fortinids.__all__

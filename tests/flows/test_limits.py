"""Input past a limit is refused at once, and input within it takes bounded memory."""

import gzip
import sys

import polars as pl
import pytest
from support import in_new_process, plain_table

import fortinids
from fortinids.features.encoder import MAX_VALUES
from fortinids.flows import read_flows
from fortinids.io import frames

PAST_A_LIMIT = {
    "line of over 1,000,000 bytes": lambda: (
        gzip.compress(b"a,b\n1,2\n") + gzip.compress(b"7" * 10**7) * 500
    ),
    "limit is 2,000": lambda: ("c," * 50_000 + "label\n" + "1," * 50_000 + "benign\n").encode(),
    "30,001 columns": lambda: b"".join(b'{"a": 1, "k%d": 2}\n' % n for n in range(30_000)),
    "nested over 64 deep": lambda: b'{"a": 1}\n{"a": ' + b"[" * 400_000 + b"\n",
    "over 10,000 distinct": lambda: (
        b"size,label\n" + b"".join(b"1,x%d\n" % n for n in range(200_000))
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_a_refusal_fits_in_capped_memory_and_time(message, tmp_path):
    (tmp_path / "big").write_bytes(PAST_A_LIMIT[message]())
    ran = in_new_process("inspect", tmp_path / "big", ulimit=f"-d {2 * 2**20} -t 20")
    assert ran.status == 2
    assert message in ran.err


def test_only_the_commonest_categories_get_a_column():
    table = plain_table(3000).with_columns(app=pl.format("app{}", pl.int_range(pl.len()) % 1000))
    assert len(fortinids.train(table, defences="none").encoder.categories["app"]) == MAX_VALUES


def test_a_sample_is_seeded_keeps_rare_families_and_is_reported(monkeypatch, caplog):
    monkeypatch.setattr(frames, "BLOCK_ROWS", 700)
    number = pl.int_range(pl.len())
    rare = pl.when(number % 4000 == 7).then(pl.lit("rare")).otherwise("label")
    table = plain_table(20_000).with_columns(label=rare)
    first, again, other = (read_flows(table, max_rows=1000, seed=seed) for seed in (0, 0, 1))
    assert first.digest() == again.digest() != other.digest()
    assert (len(first), first.account.rows, first.label_counts()["rare"]) == (1000, 20_000, 5)
    assert first.is_attack.mean() == pytest.approx(1 / 3, abs=0.05)
    assert first.identity[" row"].is_sorted()
    assert first.identity[" row"].mean() == pytest.approx(10_000, rel=0.08)
    assert "a sample of 1,000 of its 20,000 rows" in caplog.text


def test_scoring_in_slices_changes_no_score_family_or_drift(tmp_path, monkeypatch):
    model = fortinids.train(fortinids.simulate(600), defences="none", options={"trees": 5})
    flows = fortinids.simulate(2500, seed=1).with_columns(pl.col("Flow IAT Mean") * 1000)
    whole = fortinids.score(model, flows, tmp_path / "whole.csv")
    monkeypatch.setattr("fortinids.features.encoder._MOST_BLOCK_ROWS", 700)
    assert fortinids.score(model, flows, tmp_path / "sliced.csv") == whole
    assert whole.drift.columns
    assert (tmp_path / "sliced.csv").read_text() == (tmp_path / "whole.csv").read_text()

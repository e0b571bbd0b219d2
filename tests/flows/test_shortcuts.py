"""The quick ways through long blocks give what the plain ways do."""

import threading

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fortinids
from fortinids.attacks.moves.arithmetic import per, rescaled
from fortinids.flows.block import derived_columns
from fortinids.flows.dialects import Derived
from fortinids.io.writing import as_lines, spreadsheet_safe
from fortinids.model.patterns import MISSING, Bins

CELLS = st.text(st.sampled_from('a1=+-@ ,"\n\r\t\x1b\x7f\x85\u00a0\u2003é'), max_size=4)


@settings(max_examples=400)
@given(st.lists(CELLS | st.none(), min_size=1, max_size=2), CELLS, st.booleans())
def test_a_block_of_lines_is_as_safe_as_a_look_at_each_cell_makes_it(cells, name, header):
    block = pl.DataFrame({f"{name}x": cells, "text": cells[::-1]}).cast(pl.String)
    safe = spreadsheet_safe(block).write_csv(include_header=header)
    assert as_lines(block, "csv", header=header).decode() == safe


def test_a_column_is_derived_alike_from_few_texts_and_from_many_copies():
    texts = pl.Series(["ShAD", " S ", None, "", "ShAD.0"])
    recipes = [
        Derived(("history",), build) for build in (lambda t: t.str.len_chars(), pl.Expr.is_null)
    ]
    few, many = (derived_columns(recipes, {"history": pl.concat([texts] * n)}, ()) for n in (1, 90))
    assert few.rows() == [(4, False), (1, False), (None, True), (0, False), (4, False)]
    assert many.rows() == few.rows() * 90


@given(st.integers(1, 126))
def test_numbers_fall_into_the_bins_that_a_plain_search_gives(count):
    edges = np.arange(count, dtype=np.float32)
    values = np.append(np.arange(-1, count + 1, 0.5), np.nan).astype(np.float32)
    codes = Bins({"n": edges}, {}).encode(pl.DataFrame({"n": values}))[:, 0]
    expected = 1 + edges.searchsorted(values) + edges.searchsorted(values, side="right")
    assert codes.tolist() == [*expected[:-1], MISSING]


def test_a_refusal_leaves_no_reader_running(model_file, tmp_path, monkeypatch):
    monkeypatch.setattr("fortinids.io.formats.CHUNK_BYTES", 70_000)
    fortinids.simulate(3000, dialect="zeek").write_csv(tmp_path / "zeek.csv")
    before = set(threading.enumerate())
    for verb in fortinids.score, fortinids.incidents:
        with pytest.raises(fortinids.InputError, match="format") as held:
            verb(model_file, tmp_path / "zeek.csv")
        assert set(threading.enumerate()) <= before, held


def test_a_users_model_is_called_on_the_users_thread(traffic_file):
    threads = set()

    def rule(table):
        threads.add(threading.current_thread())
        return table["Flow Duration"]

    for verb in fortinids.score, fortinids.incidents:
        verb(fortinids.Fitted(rule, output="score", threshold=1e9), traffic_file)
    assert threads == {threading.current_thread()}


@pytest.mark.filterwarnings("error")
def test_ratios_of_nothing_are_known_and_silent():
    zeros, large = np.zeros(64), np.full(64, 1e12)
    assert per(large, zeros).tolist() == [0] * 64
    assert rescaled(large, zeros, zeros + 3).tolist() == [3] * 64
    assert rescaled(large, zeros + 2, zeros + 3).tolist() == [1.5e12] * 64

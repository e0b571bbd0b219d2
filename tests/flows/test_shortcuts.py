"""The quick ways through long blocks give what the plain ways do."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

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

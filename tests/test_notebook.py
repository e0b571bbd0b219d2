"""Models and results at a prompt and in a notebook."""

import importlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fortinids
from fortinids.internal.display import Displayed

MARKUP = '<script>alert("&amp;")</script>'


@pytest.fixture(scope="module")
def model(model_file):
    return fortinids.load(model_file)


def cells_of(result):
    return [cell.text for cell in ElementTree.fromstring(result._repr_html_()).iter() if cell.text]


def test_a_model_predicts_from_frames_whose_columns_are_in_any_order(model, traffic):
    expected = fortinids.score(model, traffic)
    reordered = traffic.select(reversed(traffic.columns))
    for frame in reordered, pd.DataFrame(reordered.to_dict(as_series=False)):
        assert np.array_equal(model.decision_function(frame), expected["score"])
        assert np.array_equal(model.predict(frame), expected["alert"])


def test_predictions_never_slip_against_their_rows(model, traffic):
    with_empty_row = pl.concat([traffic.head(5), traffic.clear(1), traffic.head(5)])
    with pytest.raises(fortinids.InputError, match=r"not a flow record.*fortinids\.score"):
        model.predict(with_empty_row)


def test_a_model_refuses_what_has_not_its_columns(model, traffic):
    with pytest.raises(fortinids.InputError, match="lacks the column"):
        model.predict(traffic.drop(model.schema.numbers[0]))
    with pytest.raises(fortinids.InputError, match="lacks the column"):
        model.predict(np.zeros((3, len(model.schema.numbers))))


def test_a_model_shows_itself_in_a_few_lines(model):
    assert repr(model).startswith("Model(detector=LightGBM, threshold=0.5, ")
    assert repr(model).count("\n") < 4
    assert "LightGBM" in cells_of(model)


@dataclass(frozen=True)
class Family:
    recall: float


@dataclass(frozen=True, repr=False)
class Result(Displayed):
    name: str
    families: dict
    table: pl.DataFrame
    hidden: str = field(default="unseen", repr=False)


def test_users_text_stays_text_and_long_tables_are_cut():
    families = {MARKUP: Family(0.999996), "scan": Family(1 / 3)}
    result = Result(f"{MARKUP}\x1b[2J", families, pl.DataFrame({MARKUP: [MARKUP] * 1000}))
    assert " ".join(repr(result).split()) == (
        f"Result(name={MARKUP}\\x1b[2J, families=<2 rows>, table=<1,000 rows>)"
    )
    cells = cells_of(result)
    assert cells.count(MARKUP) == 1 + 1 + 20
    assert {"0.999996", "0.3333", "table: the first 20 of 1,000"} < set(cells)
    assert "unseen" not in cells


def test_sentences_become_tables_and_records_in_cells_stay_short():
    result = Result(["a sentence " * 9] * 30, {"x": {"y": Family(0.25)}}, pl.DataFrame())
    assert repr(result) == "Result(name=<30 rows>, families=<1 row>)"
    assert {"name: the first 20 of 30", "recall: 0.25"} < set(cells_of(result))


@pytest.mark.parametrize("name", [name for name in fortinids.__all__ if name.islower()])
def test_every_result_knows_how_to_show_itself(name):
    verb = getattr(fortinids, name)
    returned = verb.__annotations__["return"]
    if isinstance(returned, str):  # Its module is imported only when the function runs.
        returned = getattr(importlib.import_module("fortinids.model.onnx.export.file"), returned)
    for kind in get_args(returned) or [returned]:
        if kind.__module__.startswith("fortinids"):
            assert kind.__repr__ is Displayed.__repr__
        else:
            assert kind in (pl.DataFrame, Path)


def test_results_are_short_and_keep_users_text_as_text(model, traffic, tmp_path):
    label = pl.col("Label")
    flows = traffic[::8].with_columns(label.replace(traffic["Label"].max(), MARKUP))
    with_labels = [
        fortinids.inspect(flows),
        fortinids.evaluate(model, flows),
        fortinids.attack(model, flows[::4], evasions="moves-search", queries=8),
    ]
    others = [
        fortinids.inspect(model),
        fortinids.score(model, flows, tmp_path / "scores.csv"),
        fortinids.incidents(model, flows),
    ]
    for result in with_labels + others:
        assert len(repr(result)) < 1000
        assert len(result._repr_html_()) < 30_000
        assert len(cells_of(result)) > 4
    assert all(MARKUP in cells_of(result) for result in with_labels)

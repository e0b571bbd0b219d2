"""Files of every released format keep opening. Add a folder for a new version; edit none."""

import io
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fortinids
from fortinids.model.file import FORMAT_VERSION, Manifest, unpack

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format-*/*.fnids")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_a_stored_model_scores_as_it_did(path):
    expected = pl.read_parquet(path.parent / "scores.parquet").filter(model=path.stem)
    found = fortinids.score(path, path.parent / "simulated-flows.csv", explain=True)
    np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-3, atol=1e-4)
    assert found["alert"].equals(expected["alert"])
    assert found.get_column("families", default=expected["families"]).equals(expected["families"])
    assert found["reasons"].is_not_null().equals(found["alert"] == 1)


def test_stored_results_open_whole():
    study = fortinids.Study.open(FIXTURES / "format-1" / "study")
    assert study.results.height == 14
    assert (
        study.results.filter(defence="label-repair", control="none", poison="none")["recall"].min()
        > 0.8
    )
    assert study.summary["verdict"]["findings"][0]["status"] == "eased"


def test_a_later_format_is_refused(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1" / "study", tmp_path / "study")
    (folder / "summary.json").write_text('{"format_version": 2}')
    with pytest.raises(fortinids.InputError, match="Upgrade"):
        fortinids.Study.open(folder)


@pytest.mark.parametrize("name", ["lightgbm", "neighbours"])
def test_a_stored_baseline_finds_what_it_did(name):
    folder = FIXTURES / "format-2"
    model = fortinids.load(folder / f"{name}.fnids")
    assert model.patterns is not None
    first = fortinids.incidents(model, folder / "simulated-flows.csv").table.row(0, named=True)
    assert (first["id"], first["kind"], first["flows"]) == ("73811fa7d1a3a70e", "port-scan", 150)
    assert first["model"] == {"lightgbm": "38e127c54788", "neighbours": "df687fb4dba4"}[name]
    assert first["score"] == pytest.approx({"lightgbm": 1.294, "neighbours": 1.371}[name], abs=0.01)


def test_a_stored_export_scores_as_its_model_did():
    pytest.importorskip("onnxruntime")
    folder = FIXTURES / "format-2"
    expected = pl.read_parquet(folder / "scores.parquet").filter(model="lightgbm-hardened")
    model = fortinids.load(folder / "lightgbm-hardened.onnx")
    found = fortinids.score(model, folder / "simulated-flows.csv")
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-4)
    assert found["alert"].equals(expected["alert"])


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format-*/*.fnids")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_a_stored_model_opens_whole(path):
    """Whatever the file held is still there when the model is saved again."""
    manifest, arrays = unpack(path)
    again, kept = unpack(io.BytesIO(fortinids.load(path).to_bytes()))
    assert [name for name in arrays if not np.array_equal(arrays[name], kept.get(name))] == []
    assert again.options.items() >= manifest.options.items()
    for field in manifest.model_fields_set - {"format_version", "written_by", "options"}:
        assert getattr(again, field) == getattr(manifest, field)


def test_the_stored_models_of_this_format_hold_every_part():
    """If not, run tests/fixtures/write_current.py, with a model that has the new part."""
    stored = list(map(unpack, FIXTURES.glob(f"format-{FORMAT_VERSION}/*.fnids")))
    filled = {name for manifest, _ in stored for name, value in manifest if value}
    assert filled == set(Manifest.model_fields)
    assert any(manifest.encoder.ranked for manifest, _ in stored)
    parts = {name.removeprefix("detector/").split("/")[0] for _, each in stored for name in each}
    assert parts >= {"guard-0", "hidden columns", "known attacks", "profile", "patterns"}

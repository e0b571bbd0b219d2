import json
import zipfile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support import in_new_process, plain_table, quick

import fortinids
from fortinids import InputError
from fortinids.detectors import DETECTORS


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.long
def test_a_saved_model_scores_alike_in_a_new_process(name, tmp_path):
    table = plain_table(600)
    table.write_parquet(tmp_path / "flows.parquet")
    model = fortinids.train(
        table, tmp_path / "m", detector=name, options=quick(name), false_alarms=0.05
    )
    ran = in_new_process("score", "m", "flows.parquet", "-o", "scores.parquet", cwd=tmp_path)
    assert ran.status == 0, ran.err
    assert_frame_equal(pl.read_parquet(tmp_path / "scores.parquet"), fortinids.score(model, table))
    loaded = fortinids.load(tmp_path / "m")
    assert (loaded.threshold, loaded.encoder) == (model.threshold, model.encoder)


def rewritten(model_file, path, **changes):
    with zipfile.ZipFile(model_file) as old, zipfile.ZipFile(path, "w") as new:
        assert old.namelist() == ["model.json", "arrays.safetensors"]
        new.writestr("model.json", json.dumps(json.loads(old.read("model.json")) | changes))
        new.writestr("arrays.safetensors", old.read("arrays.safetensors"))
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "format version 99.*Upgrade"),
        ({"detector": "os:system"}, "no detector 'os:system'"),
        ({"detector": "mlp", "options": {}}, "damaged"),
        ({"threshold": "high"}, "threshold"),
        ({"encoder": {"numbers": {}, "categories": {"a": ["x", "x"]}}}, "a category twice"),
        ({"encoder": {"numbers": {"a": 0}, "categories": {"a": ["x"]}}}, "both a number and"),
        ({"encoder": {"numbers": {}, "categories": {}}}, "no column"),
        ({"encoder": {"numbers": {"a": 0}, "categories": {}}}, "inputs are not the columns"),
        ({"families": ["a", "a"]}, "a family twice"),
    ],
)
def test_a_wrong_manifest_is_refused(changes, message, model_file, tmp_path):
    with pytest.raises(InputError, match=message):
        fortinids.load(rewritten(model_file, tmp_path / "m", **changes))


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "m", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", bytes(2**25 + 1))
    with pytest.raises(InputError, match="limit"):
        fortinids.load(tmp_path / "m")


@given(st.floats(0, 0.999), st.booleans())
def test_damage_is_refused_or_harmless(model_file, tmp_path, where, cut):
    content = model_file.read_bytes()
    at = int(where * len(content))
    rest = b"" if cut else bytes([content[at] ^ 0xFF]) + content[at + 1 :]
    (tmp_path / "bad.fnids").write_bytes(content[:at] + rest)
    try:
        assert fortinids.load(tmp_path / "bad.fnids").to_bytes() == content
    except InputError as error:
        assert "bad.fnids" in str(error)  # noqa: PT017

"""An exported model gives in ONNX Runtime what `score` gives."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB
from support import plain_table, quick

import fortinids
from fortinids import InputError
from fortinids.detectors import DETECTORS
from fortinids.detectors.trees.scorer import trees_of
from fortinids.flows import read_flows
from fortinids.flows.dialects import DIALECTS

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = sorted(FIXTURES.glob("format-*/*.fnids"))
ENCODED = "fortinids/encoded"
QUICK = {"defences": "none", "options": {"trees": 5}}


def run(graph, flows, outputs=("score", "alert")):
    """As the manual does it, with nothing of FortiNIDS."""
    session, feed = onnxruntime.InferenceSession(graph), {}
    for given in session.get_inputs():
        assert given.shape == ["rows", 1]
        column = flows[given.name]
        if given.type == "tensor(string)":
            feed[given.name] = column.cast(pl.String).fill_null("").to_numpy()[:, None]
        else:
            feed[given.name] = column.cast(pl.Float32).to_numpy()[:, None]
    return session.run(list(outputs), feed)


def spoilt(flows, model):
    """The flows, and then again with a strange value in each column that the model reads."""
    rng, copies = np.random.default_rng(0), [flows]
    for value in None, np.inf, -np.inf, 3e38, -3e38, 1e15, -1.0:
        for name in rng.choice([n for n in model.schema.numbers if n in flows], 3):
            copies.append(flows.head(4).with_columns(pl.lit(value, pl.Float64).alias(name)))
    texts = flows.select(pl.col(pl.String)).columns
    for name in set(texts) & {"pr", "flg", "history", *model.schema.categories}:
        for value in None, "never seen":
            copies.append(flows.head(4).with_columns(pl.lit(value, pl.String).alias(name)))
    return pl.concat(copies, how="vertical_relaxed")


def assert_same_scores(model, path, flows):
    expected = fortinids.score(model, flows)
    scores, alerts = (values[expected["row"]] for values in run(path, flows))
    np.testing.assert_allclose(scores, expected["score"], rtol=1e-4, atol=1e-4)
    assert np.array_equal(alerts, expected["alert"])


def assert_same_encoding(flows, new_flows, path):
    """Every feature counts here, also one that the detector has no use for."""
    model = fortinids.train(flows, detector="isolation-forest", false_alarms=0.1, **QUICK)
    fortinids.export(model, path)
    graph = onnx.load(path)
    graph.graph.output.add(name=ENCODED)
    read = read_flows(new_flows, labels="ignored", like=model.schema)
    assert len(read) == len(new_flows)
    (found,) = run(graph.SerializeToString(), new_flows, [ENCODED])
    np.testing.assert_allclose(found, model.encoder.transform(read.features), rtol=1e-6)
    return model


def test_no_detector_is_left_out():
    assert {path.stem for path in STORED} >= set(DETECTORS)


@pytest.mark.parametrize("stored", STORED, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_a_model_scores_the_same_in_onnx_runtime(stored, tmp_path):
    model, path = fortinids.load(stored), tmp_path / "m.onnx"
    fortinids.export(stored, path)
    onnx.checker.check_model(path, full_check=True)
    flows = spoilt(pl.read_csv(stored.parent / "simulated-flows.csv"), model)
    assert_same_scores(model, path, flows)
    loaded = fortinids.load(path)
    assert (loaded.threshold, loaded.schema) == (model.threshold, model.schema)
    assert_same_scores(loaded, path, flows)


@pytest.mark.parametrize("detector", ["neighbours", "robust-neighbours"])
def test_distances_agree_among_flows_that_nearly_coincide(detector, tmp_path):
    flows = fortinids.simulate(1500, dialect="argus")
    model = fortinids.train(flows, unlabelled=True, detector=detector, defences="none")
    fortinids.export(model, tmp_path / "m.onnx")
    assert_same_scores(model, tmp_path / "m.onnx", flows)


def test_a_score_depends_on_no_other_row(tmp_path):
    folder, path = FIXTURES / "format-1", tmp_path / "m.onnx"
    fortinids.export(folder / "dae.fnids", path)
    flows = pl.read_csv(folder / "simulated-flows.csv")
    whole = np.tile(run(path, flows)[0], 20)
    for rows in 0, 1, 256, 257, 769:
        found = run(path, pl.concat([flows] * 20).head(rows))[0]
        np.testing.assert_allclose(found, whole[:rows], rtol=1e-5)


@pytest.mark.parametrize(
    "detector", ["lightgbm", "random-forest", "isolation-forest", "robust-neighbours"]
)
def test_a_flow_that_sets_the_threshold_raises_no_alert(detector, tmp_path):
    flows = plain_table(600)
    model = fortinids.train(flows, detector=detector, defences="none", options=quick(detector))
    scores = model.decision_function(flows)
    for score in np.unique(scores)[::-40][:4]:
        tied = fortinids.Model.of(model.schema, model.encoder, model.detector, score, {})
        fortinids.export(tied, tmp_path / "m.onnx")
        assert not run(tmp_path / "m.onnx", flows)[1][scores == score].any()


def test_a_category_is_known_in_all_its_spellings(tmp_path):
    values = ["tcp", "6", "1.5", "a.b", "a b", "é", "=1+1", "(x|y)*", "end..", "-1", "ω"]
    others = [" TCP ", "Tcp.", "6.0", "6,00", "1,5", "axb", "a\xa0b", "e\u0301", "É", "'=1+1", "x"]
    others += ["end.", "end", "-", "(empty)", "NaN", "nan", "", None, "Ω", "60", "tcp\n", "6.0."]
    flows = pl.DataFrame({"bytes": range(330), "kind": values * 30})
    new_flows = pl.DataFrame({"kind": values + others}).with_columns(bytes=1)
    assert_same_encoding(flows, new_flows, tmp_path / "m.onnx")


STAMPS = [
    ("2024-02-28T23:59:59.999999+0000", "2024-03-01T00:00:00.250000+0000"),
    ("2025-12-31T23:59:59.5-03:30", "2026-01-01T09:00:01+05:45"),
    ("2100-02-28 12:00:00", "2100-03-01T12:00:00.125Z"),
    ("1742202000", "1742202001.5"),
    ("1742202000123", "1742202000124567"),
    ("1742202000123456000", "2025-03-17 09:00:01"),
    ("2025-03-17 09:00:01", "soon"),
    ("2025-03-17 09:00:01", None),
]
ROWS = 4 * len(STAMPS)
TIMES = [[pair[side] for pair in STAMPS] * 4 for side in range(2)]
COUNTS = [row * 7 % 32 for row in range(ROWS)]
GAPS = [None, *COUNTS[1:]]
HEXADECIMAL = [None, "zz", "1B", *(f"{count:02x}" for count in COUNTS[3:])]
WITH_DERIVED_COLUMNS = {
    "zeek": {
        "proto": "tcp", "conn_state": "SF", "orig_bytes": COUNTS, "orig_pkts": 1,
        "history": ["ShADadFf", "SSS", None, "^dDrR"] * len(STAMPS),
    },
    "suricata": {
        "event_type": "flow", "proto": "UDP", "flow.start": TIMES[0], "flow.end": TIMES[1],
        "flow.pkts_toserver": COUNTS, "flow.bytes_toserver": COUNTS,
        "tcp.tcp_flags_ts": HEXADECIMAL, "tcp.tcp_flags_tc": HEXADECIMAL[::-1],
    },
    "suricata-netflow": {
        "event_type": "netflow", "proto": "UDP", "netflow.start": TIMES[0], "netflow.end": TIMES[1],
        "netflow.pkts": COUNTS, "netflow.bytes": COUNTS, "tcp.tcp_flags": HEXADECIMAL,
    },
    "nfdump": {
        "ts": TIMES[0], "te": TIMES[1], "sa": "10.0.0.1", "ipkt": COUNTS, "ibyt": GAPS,
        "pr": ["6", "UDP", "47", "17.0"] * len(STAMPS),
        "flg": ["...AP.SF", "......S.", None, "..U..R.."] * len(STAMPS),
    },
    "aws-vpc": {
        "srcaddr": "10.0.0.1", "dstaddr": "10.0.0.2", "bytes": COUNTS, "start": TIMES[0],
        "end": TIMES[1], "tcp-flags": GAPS,
    },
    "goflow2": {
        "sampler_address": "10.0.0.9", "src_addr": "10.0.0.1", "bytes": COUNTS, "packets": 1,
        "time_flow_start_ns": TIMES[0], "time_flow_end_ns": TIMES[1], "tcp_flags": GAPS,
    },
    "argus": {
        "SrcAddr": "10.0.0.1", "Sport": 9, "Proto": "tcp", "SrcBytes": GAPS, "DstBytes": COUNTS,
        "SrcPkts": COUNTS, "DstPkts": 2,
    },
    "unsw-nb15": {
        "sbytes": COUNTS, "dbytes": 1, "ct_srv_src": 1, "spkts": GAPS[::-1], "dpkts": 2,
        "dur": [0.0, 0.25, None, 3.0] * len(STAMPS),
    },
}  # fmt: skip


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if DIALECTS[name].derived])
def test_derived_columns_are_worked_out_in_the_graph(dialect, tmp_path):
    flows = pl.DataFrame(WITH_DERIVED_COLUMNS[dialect])
    schema = assert_same_encoding(flows, flows, tmp_path / "m.onnx").schema
    assert schema.dialect == dialect
    assert dict(schema.derived).keys() & set(schema.numbers)


def test_a_column_may_have_the_name_of_an_output(tmp_path):
    flows = plain_table(300).rename({"bytes": "score"})
    model, path = fortinids.train(flows, **QUICK), tmp_path / "m.onnx"
    assert "input score" in fortinids.export(model, path).inputs
    assert_same_scores(model, path, flows.with_columns(pl.col("score").alias("input score")))


def test_the_command_lists_the_inputs_and_always_writes_the_same(cli, tmp_path):
    stored, path = FIXTURES / "format-1" / "lightgbm.fnids", tmp_path / "m.onnx"
    assert "pr" in cli("export", stored, "-o", path).out
    first = path.read_bytes()
    found = cli("export", stored, "-o", path, "--json").json
    assert (found["inputs"]["flg"], found["inputs"]["ibyt"]) == ("string", "float32")
    assert (found["bytes"], path.read_bytes()) == (len(first), first)


def test_what_cannot_be_exported_is_explained(cli, model_file, tmp_path):
    path = tmp_path / "m.onnx"
    assert "ends in .onnx" in cli("export", model_file, "-o", tmp_path / "m.fnids").err
    assert "no such model file" in cli("export", tmp_path / "none.fnids", "-o", path).err
    own = fortinids.train(plain_table(300), detector=GaussianNB(), defences="none")
    for model in own, GaussianNB():
        with pytest.raises(InputError, match="skl2onnx"):
            fortinids.export(model, path)
    assert not list(tmp_path.iterdir())
    fortinids.export(model_file, path)
    assert "ONNX already" in cli("export", path, "-o", tmp_path / "again.onnx").err
    with pytest.raises(InputError, match="ONNX already"):
        fortinids.load(path).save(tmp_path / "again.onnx")
    with pytest.raises(InputError, match="stays in its own format"):
        fortinids.load(path).save(tmp_path / "again.fnids")
    assert cli("inspect", path, "--json").json["detector"] == "LightGBM in ONNX"


def test_saving_under_the_name_of_an_onnx_file_exports(cli, traffic_file, model_file, tmp_path):
    path, model = tmp_path / "m.ONNX", fortinids.load(model_file)
    model.save(path)
    onnx.checker.check_model(onnx.load_model_from_string(path.read_bytes()))
    measures = [cli("evaluate", each, traffic_file, "--json").json for each in (model_file, path)]
    assert measures[0]["recall"] == measures[1]["recall"] > 0.9


@pytest.mark.parametrize("name", ["lightgbm", "random-forest"])
def test_an_export_has_the_trees_of_its_original_for_proofs(name, tmp_path):
    model = fortinids.load(FIXTURES / "format-1" / f"{name}.fnids")
    guarded = model.detector.guarded(tuple(map(model.detector.ensemble_.plus, [-1, -2])))
    fortinids.export(replace(model, detector=guarded), tmp_path / "m.onnx")
    loaded = fortinids.load(tmp_path / "m.onnx").detector
    flows = read_flows(FIXTURES / "format-1" / "simulated-flows.csv", like=model.schema)
    x, found, own = model.encoder.transform(flows.features), trees_of(loaded), trees_of(guarded)
    for one, other in zip((found, *found.guards), (own, *own.guards), strict=True):
        assert np.array_equal(one.link(one.ensemble.total(x)), other.link(other.ensemble.total(x)))
    np.testing.assert_allclose(loaded.suspicion(x), guarded.suspicion(x), atol=1e-5)


def test_a_zip_that_an_earlier_release_saved_as_onnx_still_opens(tmp_path):
    stored, path = FIXTURES / "format-1" / "lightgbm.fnids", tmp_path / "m.onnx"
    path.write_bytes(stored.read_bytes())
    flows = stored.parent / "simulated-flows.csv"
    assert fortinids.score(path, flows).equals(fortinids.score(stored, flows))


def test_an_export_that_a_tool_has_changed_is_run_as_it_now_is(tmp_path):
    flows, path = plain_table(300), tmp_path / "m.onnx"
    fortinids.train(flows, path, detector="isolation-forest", **QUICK)
    flows = spoilt(flows, fortinids.load(path))
    before, graph = fortinids.score(path, flows), onnx.load(path)
    stand_ins = next(tensor for tensor in graph.graph.initializer if tensor.dims == [2])
    stand_ins.raw_data = np.float32([1e9, 1e9]).tobytes()
    onnx.save(graph, path)
    assert not fortinids.score(path, flows)["alert"].equals(before["alert"])
    assert_same_scores(path, path, flows)
    with pytest.raises(InputError, match="no unchanged export"):
        fortinids.load(path)

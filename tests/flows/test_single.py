"""One flow, as a dictionary or a frame, is read as it would be by the parser."""

import pickle

import numpy as np
import polars as pl
import pytest

import fortinids
from fortinids import InputError
from fortinids.flows.single import SingleReader

ODD_CELLS = [
    None, np.nan, np.inf, -1e300, 2**70, np.float32(0.1), 6.0, True, "", "-", " 12", "12.5", "1,5",
    "1.2 M", "TCP", "never seen", [1], {"a": 1},
]  # fmt: skip


@pytest.fixture(scope="module", params=["cicflowmeter", "zeek"])
def trained(request):
    flows = fortinids.simulate(400, dialect=request.param)
    return fortinids.train(flows, defences="none", options={"trees": 10}), flows.head(40)


def outcome(model, flows, caplog):
    caplog.clear()
    try:
        return model.decision_function(flows).tolist(), caplog.messages
    except InputError as error:
        return str(error)


def test_each_flow_scores_as_it_does_among_the_others(trained):
    model, flows = trained
    expected, rows = model.decision_function(flows).tolist(), flows.to_dicts()
    texts = flows.cast(pl.String).to_dicts()
    for singles in rows, texts, flows.iter_slices(1):
        assert [model.decision_function(flow)[0] for flow in singles] == expected
    assert model.decision_function(rows).tolist() == expected
    assert fortinids.score(model, rows[0])["score"].to_list() == expected[:1]
    assert all(map(SingleReader(model.schema).features, rows))
    assert pickle.loads(pickle.dumps(model)).decision_function(rows[1]) == expected[1]


def test_an_odd_cell_gets_the_parsers_features_warning_or_refusal(trained, caplog, monkeypatch):
    model, flows = trained
    monkeypatch.setattr(model.detector, "_suspicion", lambda x: x.astype(float).ravel())
    rng, names = np.random.default_rng(0), [n for n in flows.columns if n.lower() != "label"]
    for row, cell in zip(flows.to_dicts(), 2 * ODD_CELLS, strict=False):
        flow = row | {str(rng.choice(names)): cell}
        assert outcome(model, flow, caplog) == outcome(model, [flow], caplog)


def test_a_zeek_record_may_lack_what_is_unset_but_not_what_it_must_carry(caplog):
    flows = fortinids.simulate(400, dialect="zeek")
    model = fortinids.train(flows, defences="none", options={"trees": 10})
    completed = flows.filter(conn_state="SF", proto="tcp").row(0, named=True)
    for key, is_refused in ("duration", False), ("history", False), ("orig_pkts", True):
        flow = {name: cell for name, cell in completed.items() if name != key}
        found = outcome(model, flow, caplog)
        assert found == outcome(model, [flow], caplog)
        assert key in (found if is_refused else found[1][0])


def test_a_flow_in_other_units_is_refused():
    flows = fortinids.simulate(400)
    model = fortinids.train(flows, defences="none", options={"trees": 10})
    flow = flows.filter(pl.col("Flow Duration") > 0).row(0, named=True)
    with pytest.raises(InputError, match="times in seconds"):
        model.predict(flow | {"Flow Duration": flow["Flow Duration"] / 1e6})


def test_a_dictionary_of_columns_is_refused_with_advice(trained):
    model, flows = trained
    with pytest.raises(InputError, match="list of dictionaries"):
        model.predict(flows.to_dict(as_series=False))

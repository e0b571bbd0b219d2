"""Whatever an attacker does to the packets, a piece of the flow lies within its bounds."""

import functools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from metered import CAPTURE, SOURCES, encoded, escapes, flows_of, rows_of
from packet_attacker import EVERY_MOVE, NEVER, Budget, disguise

from fortinids.attacks.moves import Attacker, moves_for
from fortinids.features.encoder import Encoder
from fortinids.flows import read_flows

UNSPLIT = tuple(move for move in EVERY_MOVE if move != "pieces")


def _zeek(flow, packets):
    if flow["protocol"] != 6:
        return NEVER, 60
    return 5 if all(packet["forward"] for packet in packets) else NEVER, 300


TIMEOUTS = {"cicflowmeter": (120, NEVER), "argus": (5, NEVER), "nfdump": (300, 60), "zeek": _zeek}
TIMEOUTS |= {
    "netflow": (120, 30),
    "nfstream": (1800, 120),
    "goflow2": (60, 15),
    "aws-vpc": (60, NEVER),
}
TIMEOUTS |= dict.fromkeys(
    ["suricata", "suricata-netflow"], lambda f, _: (NEVER, 60 if f["protocol"] == 6 else 300)
)


@functools.cache
def disguised(timeouts, seed=0, **budget):
    limits = timeouts if callable(timeouts) else lambda *_: timeouts
    return disguise(CAPTURE, seed, Budget(**budget), limits)


def records_of(dialect, capture, encoder):
    flows = read_flows(SOURCES[dialect](capture), like=flows_of(dialect).schema, labels="ignored")
    assert len(flows) == capture.flows.height
    return capture.flows["origin"].to_numpy(), encoder.transform(flows.features)


@pytest.mark.parametrize("dialect", SOURCES)
def test_disguised_packets_stay_within_the_bounds(dialect):
    x, moves = rows_of(dialect)
    row, pieces = records_of(dialect, disguised(TIMEOUTS[dialect]), moves.encoder)
    assert len(set(row)) > 0.8 * len(x)
    assert escapes(moves, x, row, pieces, fine=True) == {}
    for witness in range(len(moves.witnesses)):
        assert escapes(moves, x, row, pieces, witness) == {}
    # The check can fail: a smaller budget's bounds do not hold these.
    assert escapes(moves.times(0.5), x, row, pieces)


@pytest.mark.parametrize("only", [*((move,) for move in EVERY_MOVE), UNSPLIT], ids="+".join)
def test_each_move_stays_within_bounds_of_its_own(only):
    capture = disguised((NEVER, NEVER), only=only, seconds=0.5)
    for dialect in "cicflowmeter", "zeek", "netflow", "nfstream":
        x, moves = rows_of(dialect, only=only, seconds=0.5)
        if dialect == "cicflowmeter" and "delay" in only:
            capture = disguised(TIMEOUTS[dialect], only=only, seconds=0.5)
        assert escapes(moves, x, *records_of(dialect, capture, moves.encoder), fine=True) == {}


@pytest.mark.parametrize("dialect", ["cicflowmeter", "zeek", "netflow", "argus"])
def test_the_bounds_hold_whichever_columns_a_model_lacks(dialect):
    flows, capture, rng = flows_of(dialect), disguised(TIMEOUTS[dialect]), np.random.default_rng(0)
    x, moves = rows_of(dialect)
    row, pieces = records_of(dialect, capture, moves.encoder)
    needed = {moves.dialect.key(name.partition(" or ")[0]) for name in moves.required}
    for _ in range(4):
        kept = [
            n
            for n in flows.features.columns
            if moves.dialect.key(n) in needed or rng.random() < 0.5
        ]
        encoder = Encoder.fit(flows.features.select(kept), novelty=True)
        at = [moves.encoder.names.index(name) for name in encoder.names]
        assert (
            escapes(moves_for(flows.schema, encoder, Attacker()), x[:, at], row, pieces[:, at])
            == {}
        )


@pytest.mark.parametrize("only", [EVERY_MOVE, ("options",)], ids=["all", "options"])
def test_the_bounds_hold_where_ethernets_filling_counts_as_payload(only):
    def filled(capture):
        payload = pl.max_horizontal("payload", 26 - pl.col("header").cast(pl.Int32))
        return replace(capture, packets=capture.packets.with_columns(payload=payload))

    x, moves = encoded(read_flows(SOURCES["cicflowmeter"](filled(CAPTURE))), only=only)
    capture = filled(disguised(TIMEOUTS["cicflowmeter"], only=only))
    assert escapes(moves, x, *records_of("cicflowmeter", capture, moves.encoder), fine=True) == {}


def test_times_that_a_spreadsheet_shortened_keep_their_bounds():
    shortened = pl.col("^.*IAT.*$").cast(pl.Float64)
    shortened = pl.when(shortened >= 1e7).then(shortened.round_sig_figs(3)).otherwise(shortened)
    x, moves = encoded(read_flows(SOURCES["cicflowmeter"](CAPTURE).with_columns(shortened)))
    assert (x != rows_of("cicflowmeter")[0]).any()
    assert (moves.bounds(x).high[:, moves.positions["duration flow"]] < 250e6).all()


def box_of(label, pick, witness=0, **budget):
    x, moves = rows_of("cicflowmeter", **budget)
    table = pl.DataFrame(x, moves.encoder.names).filter(pick, CAPTURE.flows["label"] == label)
    _, low, high = moves.bounds(table.head(1).to_numpy(), witness).hull()
    return table.row(0, named=True), dict(
        zip(table.columns, zip(low[0], high[0], strict=True), strict=True)
    )


def test_a_whole_flow_keeps_the_victims_side_and_grows_by_the_budget():
    flow, box = box_of(
        "HTTP flood", pl.col("Flow Duration") < 1e6, only=("padding", "packets", "delay")
    )
    sent, size, duration = (
        flow["Total Fwd Packet"],
        flow["Total Length of Fwd Packet"],
        flow["Flow Duration"],
    )
    assert box["Total Fwd Packet"] == (sent, sent + 10)
    assert box["Total Length of Fwd Packet"] == pytest.approx(
        (size, size + 100 * sent + 10_000), abs=61
    )
    assert box["Flow Duration"] == pytest.approx((duration, 100 * duration), rel=1e-3)
    for name in (
        "Dst Port",
        "Protocol",
        "Total Bwd packets",
        "Bwd Packet Length Std",
        "Bwd Init Win Bytes",
    ):
        assert box[name] == (flow[name], flow[name])


def test_some_piece_keeps_what_its_witness_names():
    flow, box = box_of("HTTP flood", pl.lit(True))
    assert box["Bwd Packet Length Max"] == (flow["Bwd Packet Length Max"],) * 2
    flow, box = box_of("HTTP flood", pl.lit(True), witness=1)
    assert box["Bwd Init Win Bytes"] == (flow["Bwd Init Win Bytes"],) * 2
    flow, box = box_of("UDP flood", pl.col("Flow Duration") < 1e6, witness=3)
    assert box["Total Fwd Packet"][0] == np.ceil(flow["Total Fwd Packet"] / 4)
    assert box["Total Bwd packets"] == (0, 0)


def test_nothing_follows_from_a_record_that_no_packets_could_have_left():
    table = SOURCES["cicflowmeter"](CAPTURE).with_columns(pl.col("Fwd Packet Length Max") // 100)
    x, moves = encoded(read_flows(table))
    at = moves.encoder.names.index("Total Length of Fwd Packet")
    assert (moves.bounds(x[x[:, at] > 500]).high[:, at] > 1e38).all()

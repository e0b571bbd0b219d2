"""Whatever an attacker does to the packets, a piece of the flow lies within its bounds."""

import functools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from metered import CAPTURE, SOURCES, encoded, escapes, flows_of, rows_of
from packet_attacker import EVERY_MOVE, NEVER, Budget, disguise

from fortinids.attacks.moves import Attacker, Bounds, moves_for
from fortinids.features.encoder import Encoder
from fortinids.flows import read_flows
from fortinids.model.fitted.encoder import VerbatimEncoder

ONE_WAY = "nfdump", "goflow2", "aws-vpc", "suricata-netflow"
"""Each side has a record of its own, so there is nothing to turn."""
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
def disguised(timeouts, seed=0, *, turns=True, **budget):
    limits = timeouts if callable(timeouts) else lambda *_: timeouts
    return disguise(CAPTURE, seed, Budget(**budget), limits, turns=turns)


def records_of(dialect, capture, encoder):
    flows = read_flows(SOURCES[dialect](capture), like=flows_of(dialect).schema, labels="ignored")
    assert len(flows) == capture.flows.height
    return capture.flows["origin"].to_numpy(), encoder.transform(flows.features)


@pytest.mark.parametrize("dialect", SOURCES)
def test_disguised_packets_stay_within_the_bounds(dialect):
    x, moves = rows_of(dialect)
    capture = disguised(TIMEOUTS[dialect], turns=dialect not in ONE_WAY)
    row, pieces = records_of(dialect, capture, moves.encoder)
    assert len(set(row)) == len(x)
    for witness in range(len(moves.witnesses)):
        assert escapes(moves, x, row, pieces, witness) == {}
    # The check can fail: a smaller budget's bounds do not hold these.
    assert escapes(moves.times(0.5), x, row, pieces)


@pytest.mark.parametrize("dialect", ["zeek", "netflow", "argus", "suricata"])
def test_the_bounds_hold_where_a_piece_that_opens_with_a_reply_is_not_turned(dialect):
    x, moves = rows_of(dialect)
    row, pieces = records_of(dialect, disguised(TIMEOUTS[dialect], turns=False), moves.encoder)
    for witness in range(len(moves.witnesses)):
        assert escapes(moves, x, row, pieces, witness) == {}


@pytest.mark.parametrize("only", [*((move,) for move in EVERY_MOVE), UNSPLIT], ids="+".join)
def test_each_move_stays_within_bounds_of_its_own(only):
    capture = disguised((NEVER, NEVER), only=only, seconds=0.5)
    for dialect in "cicflowmeter", "zeek", "netflow", "nfstream":
        x, moves = rows_of(dialect, only=only, seconds=0.5)
        if dialect == "cicflowmeter" and "delay" in only:
            capture = disguised(TIMEOUTS[dialect], only=only, seconds=0.5)
        assert escapes(moves, x, *records_of(dialect, capture, moves.encoder)) == {}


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
    assert escapes(moves, x, *records_of("cicflowmeter", capture, moves.encoder)) == {}


def test_times_that_a_spreadsheet_shortened_keep_their_bounds():
    shortened = pl.col("^.*IAT.*$").cast(pl.Float64)
    shortened = pl.when(shortened >= 1e7).then(shortened.round_sig_figs(3)).otherwise(shortened)
    x, moves = encoded(read_flows(SOURCES["cicflowmeter"](CAPTURE).with_columns(shortened)))
    assert (x != rows_of("cicflowmeter")[0]).any()
    assert (moves.bounds(x).high[:, moves.positions["duration flow"]] < 250e6).all()


def box_of(label, pick, witness=0, *, turned=False, **budget):
    x, moves = rows_of("cicflowmeter", **budget)
    table = pl.DataFrame(x, moves.encoder.names).filter(pick, CAPTURE.flows["label"] == label)
    bounds = moves.bounds(table.head(1).to_numpy(), witness)
    _, low, high = Bounds(*(each[bounds.is_turned == turned] for each in bounds)).hull()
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


def test_a_turned_piece_has_the_victims_packets_for_its_own_and_any_port():
    flow, box = box_of("HTTP flood", pl.lit(True), turned=True)
    assert box["Fwd Packet Length Max"] == (flow["Bwd Packet Length Max"],) * 2
    assert box["Total Bwd packets"] == (0, flow["Total Fwd Packet"] + 10)
    assert box["Protocol"] == (6, 6)
    assert box["Dst Port"][0] <= 0 < 65_535 <= box["Dst Port"][1]


def test_for_a_users_model_a_turned_piece_may_have_other_cells_empty():
    flow = {"Dur": 0.1, "SrcPkts": 2, "DstPkts": 2, "TotPkts": 4, "SrcBytes": 148, "dTos": 0}
    encoder = VerbatimEncoder(numbers=dict.fromkeys(flow, 0), categories={}, reads=("dTos",))
    moves = moves_for(flows_of("argus").schema, encoder, Attacker())
    bounds = moves.bounds(np.array([[*flow.values(), 0]]))
    assert (bounds.high[:, encoder.state_position("dTos")] > 0).tolist() == [False, False, True]


def test_nothing_follows_from_a_record_that_no_packets_could_have_left():
    table = SOURCES["cicflowmeter"](CAPTURE).with_columns(pl.col("Fwd Packet Length Max") // 100)
    x, moves = encoded(read_flows(table))
    at = moves.encoder.names.index("Total Length of Fwd Packet")
    assert (moves.bounds(x[x[:, at] > 500]).high[:, at] > 1e38).all()


def holds(dialect, flow, *changes, lacks=(), **budget):
    """Whether any piece, each of which `changes` some cells of a record, is within bounds."""
    table = pl.DataFrame([flow, *(flow | change for change in changes)], infer_schema_length=None)
    flows = read_flows(table, labels="ignored")
    assert flows.schema.dialect == dialect
    encoder = Encoder.fit(flows.features.drop(lacks), novelty=True)
    x, moves = (
        encoder.transform(flows.features),
        moves_for(flows.schema, encoder, Attacker(**budget)),
    )
    row = np.zeros(len(changes), int)
    return not any(escapes(moves, x[:1], row, x[1:], at) for at in range(len(moves.witnesses)))


def zeek_record(proto, duration, sent, received):
    """Of packets that have 40 bytes each."""
    ends = {"id.orig_h": "10.0.0.1", "id.resp_h": "10.0.0.2", "id.resp_p": 53}
    counts = {"orig_pkts": sent, "orig_ip_bytes": 40 * sent}
    counts |= {"resp_pkts": received, "resp_ip_bytes": 40 * received}
    return {"proto": proto, "duration": duration, "conn_state": "OTH"} | ends | counts


def test_an_unanswered_sender_may_leave_out_their_reset():
    flow, piece = zeek_record("tcp", 0.1, 2, 0), zeek_record("tcp", 0.0, 1, 0)
    assert holds("zeek", flow, piece, only=["closing"])
    assert not holds("zeek", flow, piece, only=["options"])


def test_a_flow_of_unknown_protocol_may_time_out_as_udp_does():
    flow, piece = zeek_record("udp", 2.0, 2, 2), zeek_record("udp", 1.0, 1, 1)
    assert holds("zeek", flow, piece, piece, lacks=["proto"], only=["delay"])
    assert not holds("zeek", flow, piece, piece, lacks=["proto"], only=["delay"], seconds=2)


def test_an_answered_flow_may_time_out_before_its_first_reply():
    flow = zeek_record("tcp", 1.0, 3, 1)
    pieces = zeek_record("tcp", 0.0, 1, 0), zeek_record("tcp", 0.1, 2, 1)
    assert holds("zeek", flow, *pieces, only=["delay"])
    assert not holds("zeek", flow, *pieces, only=["delay"], seconds=2)


@pytest.mark.parametrize("lacks", [[], ["DURATION_IN"]], ids=["version 2", "version 1"])
def test_netflows_duration_may_wrap(lacks):
    flow = {"L4_DST_PORT": 80, "IN_BYTES": 80, "IN_PKTS": 2, "OUT_PKTS": 0, "DURATION_IN": 0}
    names = [name for name in [*flow, "FLOW_DURATION_MILLISECONDS"] if name not in lacks]
    # Only a user's model reads both durations, so the encoder is made by hand.
    encoder = Encoder(numbers=dict.fromkeys(names, 0), categories={})
    moves = moves_for(flows_of("netflow").schema, encoder, Attacker())
    x = np.array([[flow.get(name, 0) for name in names]], np.float32)
    assert moves.bounds(x).high[0, -1] >= 4_294_967 - 99


@pytest.mark.parametrize(("proto", "is_free"), [("icmp", True), ("udp", False)])
def test_argus_writes_the_senders_identifier_as_the_port_of_icmp(proto, is_free):
    flow = {"Dur": 0.1, "Proto": proto, "Dport": "0x2201", "TotPkts": 2, "SrcBytes": 74}
    assert holds("argus", flow, {"Dport": "0x5000"}, pieces=1, seconds=0) == is_free

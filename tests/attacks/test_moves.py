"""What holds for the moves of every dialect, and some known answers."""

import functools

import numpy as np
import polars as pl
import pytest
from metered import CAPTURE, SOURCES, amounts_of, encoded, escapes, rows_of
from support import kdd_lines, plain_table

from fortinids import InputError
from fortinids.attacks.moves import MOVES, Attacker, Move, Owner
from fortinids.attacks.moves.change import Knob
from fortinids.attacks.moves.entries import UNDECLARED
from fortinids.flows import read_flows
from fortinids.flows.dialects import DIALECTS, FEATURE_ROLES
from fortinids.simulation import SENSORS, simulate

REAL = ["cicddos2019/*.parquet", "cic-ids2017", "cse-cic-ids2018", "nf-cse-cic-ids2018-v2"]
REAL += ["sensors/cicflowmeter-java", "sensors/cicflowmeter-python", "sensors/suricata", "ctu13"]
REAL += ["sensors/zeek-tsv", "sensors/nfdump", "nsl-kdd/KDDTest*", "unsw-nb15", "rt-iot2022"]


@functools.cache
def real(path):
    flows = read_flows(path, labels="as found", max_rows=1000)
    return encoded(flows)


@pytest.fixture(params=[*SOURCES, *REAL])
def dialect_rows(request):
    if request.param in SOURCES:
        return rows_of(request.param)
    return real(request.getfixturevalue("real_data") / request.param)


def pieces_of(dialect, label, pick, budget=None, **knobs):
    """The first flow of a family that fits `pick`, and the records of its disguise."""
    x, moves = rows_of(dialect, **budget or {})
    table = pl.DataFrame(x, moves.encoder.names)
    row = table.with_row_index().filter(pick, CAPTURE.flows["label"] == label)["index"][0]
    pieces = moves.pieces(x[[row]], amounts_of(moves, **knobs))
    return table.row(row, named=True), pl.DataFrame(pieces.x, moves.encoder.names, orient="row")


def test_every_dialect_has_moves():
    assert set(MOVES) == set(DIALECTS) - {"table"}


@pytest.mark.parametrize("name", MOVES)
def test_every_column_that_a_dialect_lists_has_one_owner(name):
    dialect = DIALECTS[name]
    owned = [dialect.key(n) for column in MOVES[name].columns for n in column.spelt_out]
    listed = [*dialect.roles, *dialect.derived]
    assert {dialect.key(n) for n in listed if dialect.role(n) in FEATURE_ROLES} <= set(owned)
    assert len(owned) == len(set(owned))


def test_every_column_of_a_file_has_an_owner(dialect_rows):
    x, moves = dialect_rows
    assert [entry.name for entry in moves.entries if entry.column is UNDECLARED] == []
    assert [owned.column for owned in moves.owners] == moves.encoder.sources
    assert all(owned.reason.endswith(".") for owned in moves.owners)
    assert moves.unreliable_columns(x)[[not owned.bounded for owned in moves.owners]].all()


def test_an_undeclared_column_is_the_senders():
    table = simulate(300).with_columns(
        entropy=pl.int_range(300) % 7, kind=pl.format("k{}", pl.int_range(300) % 3)
    )
    x, moves = encoded(read_flows(table))
    assert {o.owner for o in moves.owners if o.column in {"entropy", "kind"}} == {Owner.SET}
    row, pieces = moves.pieces(x, moves.draw(len(x), np.random.default_rng(0)))
    for name in "entropy", "kind=k1":
        at = moves.encoder.names.index(name)
        assert (pieces[:, at] > x[row, at]).any()
        assert (pieces[:, at] < x[row, at]).any()
    assert escapes(moves, x, row, pieces) == {}


def test_no_move_and_no_budget_change_nothing(dialect_rows):
    x, moves = dialect_rows
    amounts = moves.draw(len(x), np.random.default_rng(0))
    assert np.array_equal(moves.pieces(x, 0 * amounts).x, x)
    assert np.array_equal(moves.times(0).pieces(x, amounts).x, x)
    _, low, high = moves.times(0).bounds(x)
    assert np.array_equal(low, x)
    assert np.array_equal(high, x)


def test_our_disguises_are_valid_flows_within_the_bounds(dialect_rows):
    x, moves = dialect_rows
    row, pieces = moves.pieces(x, moves.draw(len(x), np.random.default_rng(0)))
    assert np.isfinite(pieces).all()
    negative = {moves.encoder.sources[at] for at in np.nonzero((pieces < 0) & (x[row] >= 0))[1]}
    assert all("win" in name.casefold() for name in negative)  # -1 stands for no reply.
    for witness in range(len(moves.witnesses)):
        assert escapes(moves, x, row, pieces, witness) == {}


def test_the_pieces_add_to_the_senders_packets_and_share_out_the_victims(dialect_rows):
    x, moves = dialect_rows
    amounts = moves.draw(len(x), np.random.default_rng(0))
    amounts[:, [Knob.OPTIONS, Knob.TURN]] = 0
    row, pieces = moves.pieces(x, amounts)
    assert len(row) > len(x) or x[:, moves.layout.quantities["own.count"]].max() == 1
    for quantity, at in moves.layout.quantities.items():
        total = np.bincount(row, pieces[:, at])
        if quantity in {"own.count", "own.total"}:
            assert (total >= x[:, at] * (1 - 1e-6)).all()
            assert (total > x[:, at]).any()
        elif quantity in {"victim.count", "victim.total"}:
            assert np.allclose(total, x[:, at], atol=np.bincount(row) - 1)


def test_a_cut_before_a_reply_turns_the_later_pieces_round():
    x, moves = rows_of("zeek")
    plain, turned = (
        moves.pieces(x, amounts_of(moves, len(x), pieces=0.4, order=1, turn=turn)).x
        for turn in (0, 1)
    )
    sent, received = (moves.positions[f"{side} ip bytes"] for side in ("orig", "resp"))
    is_turned = (plain != turned).any(axis=1)
    assert 0.2 < is_turned.mean() <= 0.5
    assert (turned[is_turned, sent] > 0).all()
    assert np.array_equal(
        turned[is_turned][:, [sent, received]], plain[is_turned][:, [received, sent]]
    )


def test_the_worst_piece_is_the_one_with_the_highest_score():
    x, moves = rows_of("zeek")
    amounts = moves.draw(len(x), np.random.default_rng(0))
    row, pieces = moves.pieces(x, amounts)

    def score(rows):
        return -rows[:, moves.positions["orig ip bytes"]].astype(float)

    scores, worst = moves.worst(score, x, amounts)
    assert np.array_equal(scores, np.maximum.reduceat(score(pieces), np.unique(row, True)[1]))
    assert np.array_equal(score(worst), scores)
    assert np.array_equal(moves.worst(score, x, amounts, -300)[0] > -300, scores > -300)


def test_packets_stay_within_the_mtu_and_flows_within_the_cut():
    x, moves = rows_of("cicflowmeter")
    pieces = moves.times(50).pieces(
        x, amounts_of(moves, len(x), padding=1, packets=1, size=1, delay=1)
    )
    moved = dict(zip(moves.encoder.sources, pieces.x.T, strict=True))
    assert moved["Fwd Packet Length Max"].max() == 1460
    assert moved["Flow Duration"].max() == 120e6
    assert (moved["Total Fwd Packet"] % 1 == 0).all()


def test_argus_reports_a_slowed_flow_every_five_seconds():
    pick = (pl.col("SrcPkts") > 12) & pl.col("Dur").is_between(0.06, 0.5)
    flow, pieces = pieces_of("argus", "UDP flood", pick, delay=1)
    assert pieces.height == np.ceil(100 * flow["Dur"] / 5)
    assert pieces["Dur"].max() <= 5
    _, whole = pieces_of("argus", "UDP flood", pick, {"active_timeout": 0}, delay=1)
    assert whole["Dur"].to_list() == pytest.approx([100 * flow["Dur"]])


def test_zeek_ends_idle_udp_and_writes_nothing_of_a_lone_packet():
    pick = (pl.col("orig_pkts") == 2) & (pl.col("duration") > 0.7) & (pl.col("proto=udp") == 1)
    pick &= (pl.col("resp_pkts") == 0) & (pl.col("duration") < 60)
    flow, pieces = pieces_of("zeek", "BENIGN", pick, delay=1)
    assert pieces.select("orig_pkts", "duration", "orig_bytes").rows() == [(1, 0, 0)] * 2
    assert pieces["orig_ip_bytes"].sum() == flow["orig_ip_bytes"]
    assert pieces_of("zeek", "BENIGN", pick, {"seconds": 30}, delay=1)[1].height == 1


def test_a_lone_packets_payload_shows_in_zeek_once_another_follows():
    pick = (pl.col("orig_pkts") + pl.col("resp_pkts") == 1) & (pl.col("proto=udp") == 1)
    flow, padded = pieces_of("zeek", "BENIGN", pick, padding=1, delay=1)
    assert flow["orig_bytes"] == padded["orig_bytes"].item() == padded["duration"].item() == 0
    _, longer = pieces_of("zeek", "BENIGN", pick, packets=0.1, size=0.05, delay=1)
    assert longer["orig_bytes"].item() == flow["orig_ip_bytes"] - 28 + 50


def test_closing_with_a_reset_shows_in_zeeks_state_and_history():
    _, closed = pieces_of("zeek", "Quiet bot", pl.col("conn_state=sf") == 1, closing=0.1)
    names = "conn_state=sf", "conn_state=rsto", "history: originator fin", "history: originator rst"
    assert closed.select(names).row(0) == (0, 1, 0, 1)


def test_options_and_flags_alone_change_nothing_else():
    x, moves = rows_of("cicflowmeter", only=("options", "flags"))
    moved = moves.apply(x, moves.draw(len(x), np.random.default_rng(0)))
    changed = {moves.encoder.sources[at] for at in np.nonzero(moved != x)[1]}
    flags = {f"{flag} Flag Count" for flag in ("PSH", "URG", "ECE", "CWR")}
    assert changed == flags | {
        "Fwd PSH Flags",
        "Fwd URG Flags",
        "Fwd Header Length",
        "Fwd Seg Size Min",
    }
    assert not (moved != x)[x[:, moves.positions["protocol"]] == 17].any()
    words = moves.describe(amounts_of(moves, padding=1, options=0.3, urg=0.5)[0])
    assert words == "12 bytes of TCP options and setting URG on one packet"


def test_a_budget_names_its_moves():
    assert Attacker().moves == set(Move)
    assert Attacker(headers=False).moves == {"padding", "packets", "delay", "pieces"}
    assert Attacker.read(None, only="Options").moves == {"options"}
    assert Attacker.read(None, only=["flags", "padding"], padding=0).moves == {"flags"}
    with pytest.raises(InputError, match="Did you mean 'options'"):
        Attacker.read(None, only="option")


def test_a_known_move_in_kdd(tmp_path):
    (tmp_path / "kdd").write_text("\n".join(kdd_lines()))
    x, moves = encoded(read_flows(tmp_path / "kdd"))
    amounts = amounts_of(moves, len(x), padding=0.4, packets=0.2, size=0.5, delay=1)
    added = dict(zip(moves.encoder.sources, (moves.apply(x, amounts) - x)[0], strict=True))
    assert {name: n for name, n in added.items() if n} == {"src_bytes": 1040, "duration": 99}
    assert moves.describe(amounts[0]).startswith("40 bytes of padding and adding 2 packets of 500")


def test_declared_moves_keep_their_direction_and_range():
    flows = read_flows(plain_table())
    columns = {
        "BYTES": {"by": 99.5, "whole": True, "most": 1000},
        "seconds": {"by": 2, "direction": "both", "least": 0},
    }
    x, moves = encoded(flows, columns=columns)
    moved = moves.apply(x, np.tile([1.0, 0, 1], (len(x), 1)))
    assert np.array_equal(moved[:, 0], np.maximum(x[:, 0], np.minimum(x[:, 0] + 99, 1000)))
    assert not moved[:, 1].any()
    assert [owned.owner for owned in moves.owners[:3]] == [Owner.MOVED, Owner.MOVED, Owner.FIXED]
    assert escapes(moves, x, *moves.pieces(x, moves.draw(len(x), np.random.default_rng(0)))) == {}
    assert np.array_equal(moves.bounds(x).low[:, 0], x[:, 0])
    assert encoded(flows)[1] is None
    with pytest.raises(InputError, match="Did you mean 'bytes'"):
        encoded(flows, columns={"bites": {"by": 1}})


def test_argus_with_totals_alone_is_padded_in_its_totals():
    table = SENSORS["argus"](CAPTURE).select("SrcAddr", "TotPkts", "TotBytes")
    x, moves = encoded(read_flows(table, labels="ignored"))
    moved = moves.apply(x, np.tile(moves.alone(0.1)[0], (len(x), 1)))
    packets, size = map(moves.encoder.sources.index, ["TotPkts", "TotBytes"])
    assert np.array_equal(moved[:, packets], x[:, packets])
    assert np.array_equal(moved[:, size] - x[:, size], 10 * np.ceil(x[:, packets] / 2))

"""One simulated capture as each sensor records it, with the moves on those records."""

import functools
from collections import Counter

import numpy as np
import polars as pl

from fortinids.attacks.moves import Attacker, moves_for
from fortinids.attacks.moves.change import Knob
from fortinids.features.encoder import Encoder
from fortinids.flows import read_flows
from fortinids.simulation import SENSORS, simulate_capture
from fortinids.simulation.summary import PROTOCOL_NAME, START, frame_bytes, summarise

CAPTURE = simulate_capture(500, seed=4)
_LAST = pl.col("start") + (pl.col("fwd_seconds") * 1e6).round().cast(pl.Int64)
_ENDS = {"src_addr": "src_ip", "dst_addr": "dst_ip", "dst_port": "dst_port"}


def goflow2(capture):
    return summarise(capture).select(
        **_ENDS,
        sampler_address=pl.lit("10.0.0.1"),
        proto=PROTOCOL_NAME,
        time_flow_start_ns=pl.col("start") // 1000 * 1_000_000,
        time_flow_end_ns=_LAST // 1000 * 1_000_000,
        packets="fwd_packets",
        bytes="fwd_bytes",
        tcp_flags="fwd_flags",
    )


def vpc(capture):
    return summarise(capture).select(
        "protocol",
        **{name.replace("_", ""): column for name, column in _ENDS.items()},
        start=pl.col("start") // 1_000_000,
        end=_LAST // 1_000_000,
        packets="fwd_packets",
        bytes="fwd_bytes",
        action=pl.lit("ACCEPT"),
        tcp_flags="fwd_flags",
    )


def suricata_netflow(capture):
    stamp = "%Y-%m-%dT%H:%M:%S%.6f+0000"
    nested = {
        "netflow.start": START.dt.strftime(stamp),
        "netflow.end": _LAST.cast(pl.Datetime("us")).dt.strftime(stamp),
        "netflow.pkts": pl.col("fwd_packets"),
        "netflow.bytes": frame_bytes("fwd"),
        "tcp.tcp_flags": pl.col("fwd_flags").replace_strict({n: f"{n:02x}" for n in range(256)}),
    }
    return summarise(capture).select(
        "src_ip", dest_port="dst_port", event_type=pl.lit("netflow"), proto=PROTOCOL_NAME, **nested
    )


SOURCES = SENSORS | {"goflow2": goflow2, "aws-vpc": vpc, "suricata-netflow": suricata_netflow}


def encoded(flows, **budget):
    """The rows of some flows, with all their columns, and the moves on them."""
    encoder = Encoder.fit(flows.features, novelty=True)
    return encoder.transform(flows.features), moves_for(flows.schema, encoder, Attacker(**budget))


@functools.cache
def flows_of(dialect):
    flows = read_flows(SOURCES[dialect](CAPTURE), labels="ignored")
    assert flows.schema.dialect == dialect
    return flows


@functools.cache
def rows_of(dialect, **budget):
    return encoded(flows_of(dialect), **budget)


def amounts_of(moves, rows=1, **knobs):
    amounts = np.zeros((rows, len(moves.is_free)))
    amounts[:, [Knob[name.upper()] for name in knobs]] = list(knobs.values())
    return amounts


def escapes(moves, x, row, pieces, witness=0):
    """Of the rows that have no piece in any of their boxes, the columns in which they miss."""
    bounds = moves.bounds(x, witness)
    piece, box = np.nonzero(row[:, None] == bounds.row)
    outside = (pieces[piece] < bounds.low[box]) | (pieces[piece] > bounds.high[box])
    order = np.lexsort([outside.sum(axis=1), row[piece]])
    nearest = order[np.unique(row[piece][order], return_index=True)[1]]
    return dict(Counter(moves.encoder.names[at] for at in np.nonzero(outside[nearest])[1]))

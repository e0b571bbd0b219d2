"""A milder attacker than `packet_attacker`, who pads, slows down and adds, but never splits."""

import numpy as np
import polars as pl

from fortinids.simulation import Capture
from fortinids.simulation.capture import FLOW_TIMEOUT
from fortinids.simulation.traffic import ACK, PSH, TCP

TIME, FORWARD = pl.col("time"), pl.col("forward")
START, END = TIME.min().over("flow"), TIME.max().over("flow")


def disguise_otherwise(capture, rng):
    """Uneven padding and delay, and added packets anywhere in the flow."""
    flows, count = capture.flows.height, capture.packets.height
    amounts = {"limit": rng.integers(101, size=flows), "added": rng.integers(11, size=flows)}
    amounts |= {"size": rng.integers(1001, size=flows), "slower": 100 ** rng.random(flows)}
    packets = capture.packets.join(
        pl.DataFrame(amounts).hstack([capture.flows["flow"]]), "flow", maintain_order="left"
    )
    packets = packets.with_columns(luck=pl.Series(rng.random(count)))
    waits = pl.when(FORWARD).then(1 + (pl.col("slower") - 1) * pl.col("luck")).otherwise(1)
    elapsed = (TIME.diff().fill_null(0) * waits).cum_sum().over("flow")
    packets = packets.with_columns(elapsed=elapsed).with_columns(
        time=START
        + pl.col("elapsed") * (FLOW_TIMEOUT / pl.col("elapsed").max().over("flow")).clip(0, 1),
        payload=(
            pl.col("payload")
            + (FORWARD & (pl.col("payload") > 0)) * pl.col("limit") * pl.col("luck")
        ).clip(0, 1460),
    )
    return _with_added(
        capture, packets, START + (END - START) * pl.col("nth") / (pl.col("added") + 1)
    )


def _with_added(capture, packets, when):
    is_tcp = pl.col("flow").is_in(capture.flows.filter(protocol=TCP)["flow"].implode())
    added = (
        packets.with_columns(
            header=pl.col("header").filter(FORWARD).min().over("flow"),
            bounds=pl.concat_list(START, END),
            nth=pl.int_ranges(1, pl.col("added").cast(pl.Int64) + 1),
        )
        .unique("flow", keep="first", maintain_order=True)
        .explode("nth")
        .drop_nulls("nth")
    )
    # Two rows for each added packet give START and END their meaning again.
    added = added.drop("time").explode("bounds").rename({"bounds": "time"}).with_columns(time=when)
    added = added.unique(["flow", "nth"], maintain_order=True).with_columns(
        payload="size", flags=is_tcp * (PSH | ACK)
    )
    parts = (
        part.select(capture.packets.columns).cast(dict(capture.packets.schema))
        for part in (packets, added)
    )
    rounded_over = (TIME - START).is_between(FLOW_TIMEOUT, FLOW_TIMEOUT + 20)
    time = pl.when(rounded_over).then(START + FLOW_TIMEOUT).otherwise(TIME)
    return Capture(pl.concat(parts).with_columns(time=time), capture.flows)


def only(capture, rows):
    flows = capture.flows[np.flatnonzero(rows)]
    return Capture(capture.packets.join(flows.select("flow"), "flow", maintain_order="left"), flows)

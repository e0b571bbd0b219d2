"""Aggregate packets into the columns of Java CICFlowMeter v4.

The tool's quirks are kept and marked where they apply, with three exceptions: bulks are told apart
by direction (the tool books them all as backward), a flow of one packet gets a row, and a flow is
not split at a FIN or RST. Sums are taken in NumPy, where their order, and so their last digit,
does not depend on the number of threads.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fortinids.simulation.capture import FLOW_TIMEOUT, SECOND, Capture
from fortinids.simulation.traffic import FLAGS

_Array = NDArray[Any]

_SUBFLOW_GAP = _BULK_GAP = SECOND
_IDLE_GAP = 5 * SECOND
_BULK_PACKETS = 4
_BATCH_FLOWS = 50_000  # bounds the memory taken by per-packet intermediates


def aggregate(capture: Capture) -> pl.DataFrame:
    """Give one row of 84 columns for each row of `capture.flows`, in the same order.

    Packets may come in any order, and those of unlisted flows are ignored. A flow of zero
    duration has infinite or NaN rates, as in the tool's own files.

    Raises:
        ValueError: A flow has no packets, opens with a backward packet or lasts over 120 s.
    """
    offsets = range(0, max(capture.flows.height, 1), _BATCH_FLOWS)
    return pl.concat(
        _aggregate_batch(capture.flows.slice(offset, _BATCH_FLOWS), capture.packets)
        for offset in offsets
    )


def _aggregate_batch(flows: pl.DataFrame, packets: pl.DataFrame) -> pl.DataFrame:
    rows = flows.select("flow").with_row_index("row")
    packets = packets.join(rows, on="flow", maintain_order="left")
    packets = packets.sort("row", "time", maintain_order=True)
    first = packets.filter(pl.col("row").is_first_distinct())
    if faulty := flows.height - first["forward"].sum():
        raise ValueError(f"Expected every flow to open with a forward packet; {faulty} do not.")

    flow_id = pl.concat_str("src_ip", "dst_ip", "src_port", "dst_port", "protocol", separator="-")
    identity = flows.select(
        flow_id.alias("Flow ID"),
        pl.col("src_ip").alias("Src IP"),
        pl.col("src_port").alias("Src Port"),
        pl.col("dst_ip").alias("Dst IP"),
        pl.col("dst_port").alias("Dst Port"),
        pl.col("protocol").alias("Protocol"),
        Timestamp=first["time"].cast(pl.Datetime("us")).dt.strftime("%d/%m/%Y %I:%M:%S %p"),
    )
    features = pl.DataFrame(_measure(packets, flows.height))
    return identity.hstack(features).with_columns(Label=flows["label"])


def _measure(packets: pl.DataFrame, flows: int) -> dict[str, _Array]:
    """The 76 features, in the tool's order, from packets sorted by row and time."""
    row, time, payload, header, flags, window = (
        packets[name].to_numpy().astype(np.int64)
        for name in ("row", "time", "payload", "header", "flags", "window")
    )
    fwd = packets["forward"].to_numpy()
    bwd, first = ~fwd, _changes(row)

    def stats(values: _Array, where: _Array) -> _Stats:
        return _Stats(row[where], values[where], flows)

    def count(where: _Array) -> _Array:
        return np.bincount(row[where], minlength=flows)

    def gaps(where: _Array) -> _Stats:
        later = ~_changes(row[where])
        return _Stats(row[where][later], _steps(time[where])[later], flows)

    gap = np.where(first, 0, _steps(time))
    iat, fwd_iat, bwd_iat = stats(gap, ~first), gaps(fwd), gaps(bwd)
    duration = iat.total
    if overlong := np.count_nonzero(duration > FLOW_TIMEOUT):
        raise ValueError(f"Expected every flow to end within 120 s; {overlong} last longer.")

    fwd_len = stats(payload, fwd)
    bwd_len = stats(payload, bwd)
    fwd_header = stats(header, fwd)
    packet_count = fwd_len.count + bwd_len.count
    # Quirk: the first packet is counted twice.
    length = stats(payload, np.repeat(np.arange(len(row)), 1 + first))
    # Quirk: the pauses are counted, not the subflows around them, so most flows have none.
    subflows = count(gap > _SUBFLOW_GAP)
    # Quirk: an active period counts only if an idle one follows, and if it has a length.
    wakes = gap > _IDLE_GAP
    period_start = np.maximum.accumulate(np.where(first | wakes, np.arange(len(row)), 0))
    active = np.roll(time - time[period_start], 1)
    # Quirk: the "initial" backward window is the last one seen.
    last_bwd = np.flatnonzero(bwd)[np.roll(_changes(row[bwd]), -1)]
    data = payload > 0
    bulks = _bulks(row[data], time[data], payload[data], fwd[data], flows)
    with np.errstate(divide="ignore", invalid="ignore"):
        byte_rate = (fwd_len.total + bwd_len.total) * SECOND / duration
        packet_rate = packet_count * SECOND / duration

    return {
        "Flow Duration": duration,
        "Total Fwd Packet": fwd_len.count,
        "Total Bwd packets": bwd_len.count,
        "Total Length of Fwd Packet": fwd_len.total,
        "Total Length of Bwd Packet": bwd_len.total,
        **fwd_len.columns("Fwd Packet Length", "Max Min Mean Std"),
        **bwd_len.columns("Bwd Packet Length", "Max Min Mean Std"),
        "Flow Bytes/s": byte_rate,
        "Flow Packets/s": packet_rate,
        **iat.columns("Flow IAT", "Mean Std Max Min"),
        **fwd_iat.columns("Fwd IAT", "Total Mean Std Max Min"),
        **bwd_iat.columns("Bwd IAT", "Total Mean Std Max Min"),
        # Quirk: these four look at the first packet only.
        **{
            f"{side} {name} Flags": count(first & sent & (flags & FLAGS[name] > 0))
            for name in ("PSH", "URG")
            for side, sent in (("Fwd", fwd), ("Bwd", bwd))
        },
        "Fwd Header Length": fwd_header.total,
        "Bwd Header Length": stats(header, bwd).total,
        "Fwd Packets/s": _ratio(fwd_len.count * SECOND, duration),
        "Bwd Packets/s": _ratio(bwd_len.count * SECOND, duration),
        **length.columns("Packet Length", "Min Max Mean Std Variance"),
        **{f"{name} Flag Count": count(flags & bit > 0) for name, bit in FLAGS.items()},
        "Down/Up Ratio": bwd_len.count // fwd_len.count,
        "Average Packet Size": length.total / packet_count,
        "Fwd Segment Size Avg": fwd_len.mean,
        "Bwd Segment Size Avg": bwd_len.mean,
        **bulks,
        "Subflow Fwd Packets": _whole_ratio(fwd_len.count, subflows),
        "Subflow Fwd Bytes": _whole_ratio(fwd_len.total, subflows),
        "Subflow Bwd Packets": _whole_ratio(bwd_len.count, subflows),
        "Subflow Bwd Bytes": _whole_ratio(bwd_len.total, subflows),
        "FWD Init Win Bytes": window[first],
        "Bwd Init Win Bytes": stats(window, last_bwd).total,
        "Fwd Act Data Pkts": count(fwd & data & ~first),  # Quirk: never the first packet.
        "Fwd Seg Size Min": fwd_header.min,
        **stats(active, wakes & (active > 0)).columns("Active", "Mean Std Max Min"),
        **stats(gap, wakes).columns("Idle", "Mean Std Max Min"),
    }


def _bulks(
    row: _Array, time: _Array, payload: _Array, fwd: _Array, flows: int
) -> dict[str, _Array]:
    """Describe runs of four or more data packets with no long gap and no data coming back."""
    opens = _changes(row) | _changes(fwd) | (_steps(time) > _BULK_GAP)
    starts, ends = np.flatnonzero(opens), np.flatnonzero(np.roll(opens, -1))
    measures = np.add.reduceat(payload, starts), ends - starts + 1, time[ends] - time[starts]
    columns = {}
    for side, sent in ("Fwd", fwd), ("Bwd", ~fwd):
        bulk = sent[starts] & (ends - starts + 1 >= _BULK_PACKETS)
        size, packets, duration = (_Stats(row[starts[bulk]], m[bulk], flows) for m in measures)
        columns[f"{side} Bytes/Bulk Avg"] = _whole_ratio(size.total, size.count)
        columns[f"{side} Packet/Bulk Avg"] = _whole_ratio(packets.total, packets.count)
        columns[f"{side} Bulk Rate Avg"] = _whole_ratio(size.total * SECOND, duration.total)
    return columns


class _Stats:
    """Sample statistics of integers grouped by a sorted `row`; 0 where a row has too few."""

    def __init__(self, row: _Array, values: _Array, flows: int) -> None:
        starts = np.flatnonzero(_changes(row))

        def reduce(operation: np.ufunc, operands: _Array) -> _Array:
            result = np.zeros(flows, operands.dtype)
            result[row[starts]] = operation.reduceat(operands, starts)
            return result

        self.count = np.bincount(row, minlength=flows)
        self.total = reduce(np.add, values)
        self.min = reduce(np.minimum, values)
        self.max = reduce(np.maximum, values)
        self.mean = _ratio(self.total, self.count)
        self.variance = _ratio(reduce(np.add, (values - self.mean[row]) ** 2), self.count - 1)
        self.std = np.sqrt(self.variance)

    def columns(self, prefix: str, statistics: str) -> dict[str, _Array]:
        return {f"{prefix} {name}": getattr(self, name.lower()) for name in statistics.split()}


def _changes(values: _Array) -> _Array:
    """Mark the first element of every run of equal values."""
    marks = np.ones(len(values), bool)
    marks[1:] = values[1:] != values[:-1]
    return marks


def _steps(time: _Array) -> _Array:
    return np.diff(time, prepend=time[:1])


def _ratio(dividend: _Array, divisor: _Array) -> _Array:
    return np.where(divisor > 0, dividend / np.maximum(divisor, 1), 0.0)


def _whole_ratio(dividend: _Array, divisor: _Array) -> _Array:
    return np.where(divisor > 0, dividend // np.maximum(divisor, 1), 0)

"""What most sensors measure of a flow: counts, sizes, times and flags, in each direction."""

import polars as pl

from fortinids.simulation.capture import SECOND, Capture
from fortinids.simulation.traffic import FLAGS, TCP

IP_HEADER, ETHERNET_HEADER = 20, 14
SIZE = pl.col("payload") + pl.col("header") + IP_HEADER
SIDES = {
    "fwd": pl.col("forward"),
    "bwd": ~pl.col("forward"),
    "all": pl.col("forward").is_not_null(),
}


def summarise(capture: Capture, **more: pl.Expr) -> pl.DataFrame:
    """The flows, with `start` in microseconds, and columns such as `fwd_packets` and `all_flags`.

    `more` are further aggregations over a flow's packets, which come in time order.
    """
    measures = {"start": pl.col("time").min()}
    for side, sent in SIDES.items():
        time = pl.col("time").filter(sent)
        measures |= {
            f"{side}_packets": sent.sum().cast(pl.Int64),
            f"{side}_payload": pl.col("payload").filter(sent).sum(),
            f"{side}_bytes": SIZE.filter(sent).sum(),
            f"{side}_seconds": (time.max() - time.min()) / SECOND,
            f"{side}_flags": pl.col("flags").filter(sent).bitwise_or(),
        }
    packets = capture.packets.cast(
        dict.fromkeys(["payload", "header", "flags", "window"], pl.Int64)
    )
    found = (
        packets.sort("flow", "time", maintain_order=True).group_by("flow").agg(**measures, **more)
    )
    return capture.flows.join(found.fill_null(0), "flow", maintain_order="left")


def has(side: str, flag: str) -> pl.Expr:
    return (pl.col(f"{side}_flags") & FLAGS[flag]) > 0


def frame_bytes(side: str) -> pl.Expr:
    return pl.col(f"{side}_bytes") + ETHERNET_HEADER * pl.col(f"{side}_packets")


def letters(side: str, flags: dict[str, str], absent: str = "") -> pl.Expr:
    """The letter of each flag that was sent."""
    marks = (
        pl.when(has(side, f)).then(pl.lit(c)).otherwise(pl.lit(absent)) for c, f in flags.items()
    )
    return pl.concat_str(marks)


def first_of(*cases: tuple[pl.Expr, str]) -> pl.Expr:
    return pl.coalesce(pl.when(applies).then(pl.lit(text)) for applies, text in cases)


IS_TCP, ANSWERED = pl.col("protocol") == TCP, pl.col("bwd_packets") > 0
PROTOCOL_NAME = first_of((IS_TCP, "tcp"), (~IS_TCP, "udp"))
START = pl.col("start").cast(pl.Datetime("us"))
SERVICE = (
    pl.when(pl.col("all_payload") > 0)
    .then(pl.min_horizontal("src_port", "dst_port"))
    .replace_strict(
        {53: "dns", 80: "http", 8080: "http", 443: "ssl", 8883: "ssl", 1883: "mqtt"}, default=None
    )
)

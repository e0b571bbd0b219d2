"""The same packets as other sensors would record them. States and services are simplified."""

import polars as pl

from fortinids.simulation.capture import SECOND, Capture
from fortinids.simulation.summary import (
    ANSWERED,
    ETHERNET_HEADER,
    IS_TCP,
    PROTOCOL_NAME,
    SERVICE,
    SIDES,
    SIZE,
    START,
    first_of,
    frame_bytes,
    has,
    letters,
    summarise,
)
from fortinids.simulation.traffic import ACK, FIN, FLAGS, RST, SYN

_ALWAYS = pl.lit(True)


def zeek(capture: Capture) -> pl.DataFrame:
    flags = pl.col("flags")
    event = first_of(
        (flags & (SYN | ACK) == SYN | ACK, "h"),
        (flags & SYN > 0, "s"),
        (flags & RST > 0, "r"),
        (flags & FIN > 0, "f"),
        (pl.col("payload") > 0, "d"),
        (_ALWAYS, "a"),
    )
    packets = capture.packets.with_columns(
        event=pl.when("forward").then(event.str.to_uppercase()).otherwise(event)
    )
    history = pl.col("event").unique(maintain_order=True).str.join()
    state = first_of(
        (~ANSWERED, "S0"),
        (~IS_TCP | (has("fwd", "FIN") & has("bwd", "FIN")), "SF"),
        (has("bwd", "RST") & ~has("bwd", "SYN"), "REJ"),
        (has("fwd", "RST"), "RSTO"),
        (_ALWAYS, "S1"),
    )
    # Zeek leaves the duration and the payload unset if no time passed, as with a single packet.
    is_timed = pl.when(pl.col("all_seconds") > 0)
    return summarise(Capture(packets, capture.flows), history=history).select(
        (pl.col("start") / SECOND).alias("ts"),
        pl.format("C{}", "flow").alias("uid"),
        pl.col("src_ip").alias("id.orig_h"),
        pl.col("src_port").alias("id.orig_p"),
        pl.col("dst_ip").alias("id.resp_h"),
        pl.col("dst_port").alias("id.resp_p"),
        proto=PROTOCOL_NAME,
        service=SERVICE,
        duration=is_timed.then("all_seconds"),
        orig_bytes=is_timed.then("fwd_payload"),
        resp_bytes=is_timed.then("bwd_payload"),
        conn_state=state,
        missed_bytes=0,
        history="history",
        orig_pkts="fwd_packets",
        orig_ip_bytes="fwd_bytes",
        resp_pkts="bwd_packets",
        resp_ip_bytes="bwd_bytes",
        label="label",
    )


def suricata(capture: Capture) -> pl.DataFrame:
    def stamp(time: pl.Expr) -> pl.Expr:
        return time.dt.strftime("%Y-%m-%dT%H:%M:%S%.6f+0000")

    def mask(side: str) -> pl.Expr:
        hexadecimal = pl.col(f"{side}_flags").replace_strict({n: f"{n:02x}" for n in range(256)})
        return pl.when(IS_TCP).then(hexadecimal)

    unknown = first_of((pl.col("all_payload") > 0, "failed"))
    closed = has("all", "FIN") | has("all", "RST")
    nested = {
        "flow.start": stamp(START),
        "flow.end": stamp(
            START + pl.duration(microseconds=(pl.col("all_seconds") * SECOND).round())
        ),
        "flow.state": first_of((closed, "closed"), (ANSWERED, "established"), (_ALWAYS, "new")),
        "flow.pkts_toserver": pl.col("fwd_packets"),
        "flow.pkts_toclient": pl.col("bwd_packets"),
        "flow.bytes_toserver": frame_bytes("fwd"),
        "flow.bytes_toclient": frame_bytes("bwd"),
        "tcp.tcp_flags_ts": mask("fwd"),
        "tcp.tcp_flags_tc": mask("bwd"),
    }
    return summarise(capture).select(
        "src_ip",
        "src_port",
        dest_ip="dst_ip",
        dest_port="dst_port",
        event_type=pl.lit("flow"),
        flow_id="flow",
        proto=PROTOCOL_NAME,
        app_proto=pl.coalesce(SERVICE.replace("ssl", "tls"), unknown),
        **nested,
        label="label",
    )


def argus(capture: Capture) -> pl.DataFrame:
    flags = {"F": "FIN", "S": "SYN", "R": "RST", "P": "PSH", "A": "ACK"}
    datagrams = first_of((~IS_TCP & ANSWERED, "CON"), (~IS_TCP, "INT"))
    return summarise(capture).select(
        StartTime=START.dt.strftime("%Y/%m/%d %H:%M:%S%.6f"),
        Dur="all_seconds",
        Proto=PROTOCOL_NAME,
        SrcAddr="src_ip",
        Sport="src_port",
        Dir=first_of((~IS_TCP & ANSWERED, "<->"), (_ALWAYS, "->")),
        DstAddr="dst_ip",
        Dport="dst_port",
        State=pl.coalesce(datagrams, letters("fwd", flags) + "_" + letters("bwd", flags)),
        sTos=0,
        dTos=pl.when(ANSWERED).then(0),
        TotPkts="all_packets",
        TotBytes=frame_bytes("all"),
        SrcBytes=frame_bytes("fwd"),
        SrcPkts="fwd_packets",
        Label="label",
    )


def nfdump(capture: Capture) -> pl.DataFrame:
    """One-way records, of the sender's side."""
    flags = {name[0]: name for name in ("CWR", "ECE", "URG", "ACK", "PSH", "RST", "SYN", "FIN")}
    return summarise(capture).select(
        ts=START.dt.strftime("%Y-%m-%d %H:%M:%S"),
        td=pl.col("fwd_seconds").round(3),
        sa="src_ip",
        da="dst_ip",
        sp="src_port",
        dp="dst_port",
        pr=PROTOCOL_NAME,
        flg=letters("fwd", flags, absent="."),
        stos=0,
        ipkt="fwd_packets",
        ibyt="fwd_bytes",
        opkt=0,
        obyt=0,
        label="label",
    )


def netflow(capture: Capture) -> pl.DataFrame:
    edges = {"UP_TO_128": (0, 128), "128_TO_256": (128, 256), "256_TO_512": (256, 512)}
    edges |= {"512_TO_1024": (512, 1024), "1024_TO_1514": (1024, 1514)}
    measured = {f"NUM_PKTS_{n}_BYTES": SIZE.is_between(*e, "right").sum() for n, e in edges.items()}
    measured |= {
        "LONGEST_FLOW_PKT": SIZE.max(),
        "SHORTEST_FLOW_PKT": SIZE.min(),
        "MIN_IP_PKT_LEN": SIZE.filter(SIDES["bwd"]).min(),
        "MAX_IP_PKT_LEN": SIZE.max(),
        "TCP_WIN_MAX_IN": pl.col("window").filter(SIDES["fwd"]).max(),
        "TCP_WIN_MAX_OUT": pl.col("window").filter(SIDES["bwd"]).max(),
    }
    never = [f"RETRANSMITTED_{way}_{unit}" for way in ("IN", "OUT") for unit in ("BYTES", "PKTS")]
    never += ["L7_PROTO", "ICMP_TYPE", "ICMP_IPV4_TYPE", "DNS_QUERY_TYPE", "DNS_TTL_ANSWER"]
    sent, received = ((pl.col(f"{side}_seconds") * 1000).floor() for side in ("fwd", "bwd"))
    return summarise(capture, **measured).select(
        *measured,
        *(pl.lit(0).alias(name) for name in (*never, "FTP_COMMAND_RET_CODE")),
        IPV4_SRC_ADDR="src_ip",
        L4_SRC_PORT="src_port",
        IPV4_DST_ADDR="dst_ip",
        L4_DST_PORT="dst_port",
        PROTOCOL="protocol",
        IN_BYTES="fwd_bytes",
        IN_PKTS="fwd_packets",
        OUT_BYTES="bwd_bytes",
        OUT_PKTS="bwd_packets",
        TCP_FLAGS="all_flags",
        CLIENT_TCP_FLAGS="fwd_flags",
        SERVER_TCP_FLAGS="bwd_flags",
        FLOW_DURATION_MILLISECONDS=(pl.col("all_seconds") * 1000).floor(),
        DURATION_IN=sent,
        DURATION_OUT=received,
        SRC_TO_DST_AVG_THROUGHPUT=8000 * pl.col("fwd_bytes") // (sent + 1),
        DST_TO_SRC_AVG_THROUGHPUT=8000 * pl.col("bwd_bytes") // (received + 1),
        Label="label",
    )


def nfstream(capture: Capture) -> pl.DataFrame:
    measured: dict[str, pl.Expr] = {}
    for prefix, side in {"bidirectional": "all", "src2dst": "fwd", "dst2src": "bwd"}.items():
        sent = SIDES[side]
        size = (SIZE + ETHERNET_HEADER).filter(sent)
        time = (pl.col("time") // 1000).filter(sent)
        measured |= {
            f"{prefix}_duration_ms": time.max() - time.min(),
            f"{prefix}_packets": sent.sum(),
            f"{prefix}_bytes": size.sum(),
        }
        for name, values in {"ps": size, "piat_ms": time.diff()}.items():
            found = {
                "min": values.min(),
                "mean": values.mean(),
                "stddev": values.std(),
                "max": values.max(),
            }
            measured |= {f"{prefix}_{how}_{name}": value for how, value in found.items()}
        for flag, bit in FLAGS.items():
            measured[f"{prefix}_{flag.lower()}_packets"] = (
                sent & (pl.col("flags") & bit > 0)
            ).sum()
    return summarise(capture, **measured).select(
        "src_ip",
        "src_port",
        "dst_ip",
        "dst_port",
        "protocol",
        *measured,
        ip_version=4,
        bidirectional_first_seen_ms=pl.col("start") // 1000,
        application_name=SERVICE.replace("ssl", "tls").fill_null("unknown"),
        application_category_name=SERVICE.replace_strict(
            {"dns": "network", "http": "web", "ssl": "web", "mqtt": "rpc"}, default="unspecified"
        ),
        label="label",
    )

"""UNSW-NB15: its two partitions, and the four raw files, which have no header."""

import re
from collections.abc import Sequence

import polars as pl

from fortinids.flows.dialects.base import Derived, Dialect, Role, having

_RAW = (
    "srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service sload "
    "dload spkts dpkts swin dwin stcpb dtcpb smean dmean trans_depth response_body_len sjit djit "
    "stime ltime sinpkt dinpkt tcprtt synack ackdat is_sm_ips_ports ct_state_ttl "
    "ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm "
    "ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat label"
)


def packet_rate(sent: pl.Expr, received: pl.Expr, seconds: pl.Expr) -> pl.Expr:
    return pl.when(seconds > 0).then((sent + received - 1) / seconds).otherwise(0)


class UNSW(Dialect):
    name = "unsw-nb15"
    title = "UNSW-NB15"
    telling = ("sbytes", "dbytes", "ct srv src")
    aliases = {
        "smeansz": "smean", "dmeansz": "dmean", "resbdylen": "response body len",
        "sintpkt": "sinpkt", "dintpkt": "dinpkt",
    }  # fmt: skip
    roles = (
        having(Role.NUMBER, _RAW.removesuffix("attack_cat label"))
        | having(Role.CATEGORY, "proto service state")
        | having(Role.TESTBED, "sttl dttl ct_state_ttl")
        | having(Role.IDENTITY, "srcip sport dstip stcpb dtcpb stime ltime")
        | having(Role.LEAK, "id")
    )
    derived = {"rate": Derived(("spkts", "dpkts", "dur"), packet_rate)}
    unset = 0.0

    def header_for(self, first_row: Sequence[str]) -> list[str] | None:
        is_raw = len(first_row) == 49 and first_row[0].count(".") == first_row[2].count(".") == 3
        return _RAW.split() if is_raw else None

    def family(self, label: str) -> str:
        return re.sub("(?i)^(backdoor)s$", r"\1", label)

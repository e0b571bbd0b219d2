"""Moves in the columns of Suricata's flow and netflow events."""

from typing import ClassVar

import numpy as np

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.meters.one_way import FLAG_COLUMNS, USUAL_FLAGS
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.record import Records
from fortinids.attacks.moves.sensor import FRAMES, NEVER, Timeouts
from fortinids.attacks.moves.turning import Sides

_STATES = {
    "left open": c.renamed(closed="established"),
    "rst": lambda _: "closed",
    "midstream": lambda _: "new",
    "unanswered": lambda _: "new",
}
_SHARED = (
    c.target("proto|dest_port"),
    c.application("app_proto", "failed"),
    c.recorded("duration", "gaps.total"),
)


class SuricataMoves(PacketMoves):
    columns: ClassVar[tuple[c.Column, ...]] = (
        *_SHARED,
        c.state("flow.state", _STATES, is_tcp_only=True),
        c.recorded("flow.pkts_toserver", "own.count"),
        c.recorded("flow.bytes_toserver", "own.total"),
        c.recorded("flow.pkts_toclient", "victim.count"),
        c.recorded("flow.bytes_toclient", "victim.total"),
        *(c.own_flag(f"{flag} to server", flag, most=1) for flag in USUAL_FLAGS),
        *(c.reply_flag(f"{flag} to client", flag) for flag in USUAL_FLAGS),
    )
    required = ("flow.pkts_toserver", "flow.bytes_toserver")
    protocol = "proto"
    sides = Sides({"server": "client"}, "dest_port")
    framing = FRAMES
    timeouts_in_words = "after 30 s of silence (60 s for TCP), or five minutes once UDP is answered"

    def timeouts_of(self, records: Records, is_answered: Values) -> Timeouts:
        # TCP has longer once it is established, but the sender decides when that is.
        tcp = np.where(self.may_be_tcp(records), 60, NEVER)
        other = np.where(self.is_tcp(records), NEVER, np.where(is_answered, 300, 30))
        return Timeouts(idle=np.minimum(tcp, other))


class SuricataNetflowMoves(SuricataMoves):
    columns = (
        *_SHARED,
        c.recorded("netflow.pkts", "own.count"),
        c.recorded("netflow.bytes", "own.total"),
        *FLAG_COLUMNS,
    )
    required = ("netflow.pkts", "netflow.bytes")
    timeouts_in_words = "after 30 s of silence, or 60 s for TCP"

    def is_one_way(self, records: Records) -> Values:
        return records.zero == 0

"""Moves in the records that routers and clouds export, which have one direction each."""

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.record import Records
from fortinids.attacks.moves.sensor import IP_BYTES, Timeouts
from fortinids.attacks.moves.turning import Sides

USUAL_FLAGS = ("FIN", "SYN", "RST", "PSH", "ACK")
FLAG_COLUMNS = tuple(c.own_flag(f"{flag} flag", flag, most=1) for flag in (*USUAL_FLAGS, "URG"))


class OneWayMoves(PacketMoves):
    framing = IP_BYTES
    caveats = ("The exporter counts every packet, and does not sample.",)

    def is_one_way(self, records: Records) -> Values:
        return records["opkt"] == 0


class NfdumpMoves(OneWayMoves):
    """With the timeouts of nfpcapd."""

    columns = (
        c.target("protocol|dp"),
        c.recorded("td", "gaps.total"),
        c.recorded("ipkt", "own.count"),
        c.recorded("ibyt", "own.total"),
        c.recorded("opkt", "victim.count"),
        c.recorded("obyt", "victim.total"),
        c.header_field("stos", Move.TOS),
        *FLAG_COLUMNS,
    )
    required = ("ipkt", "ibyt")
    protocol = "protocol"
    sides = Sides({"ipkt": "opkt", "ibyt": "obyt"}, "dp")
    timeouts = Timeouts(active=300, idle=60)
    tick_seconds = 1e-3


class GoFlow2Moves(OneWayMoves):
    """With the timeouts that are usual on routers."""

    columns = (
        c.target("proto|dst_port"),
        c.recorded("duration", "gaps.total"),
        c.recorded("packets", "own.count"),
        c.recorded("bytes", "own.total"),
        *FLAG_COLUMNS,
    )
    required = ("packets", "bytes")
    protocol = "proto"
    timeouts = Timeouts(active=60, idle=15)
    tick_seconds = 1e-3


class VPCMoves(OneWayMoves):
    columns = (
        c.target("protocol|dstport"),
        c.fixed("action|flow-direction", "The defender's rules and network decide it."),
        # A record's times are those of the interval in which it was gathered, to within a minute.
        c.recorded("duration", "gaps.total").approximate(),
        c.recorded("packets", "own.count"),
        c.recorded("bytes", "own.total"),
        *FLAG_COLUMNS,
    )
    required = ("packets", "bytes")
    protocol = "protocol"
    timeouts = Timeouts(active=60)
    tick_seconds = 1

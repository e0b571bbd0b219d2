"""Moves in the dialects that only count packets, bytes and seconds."""

from typing import ClassVar

from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.flow import Flow, per
from fortinids.attacks.moves.packets import IP_AND_UDP, LARGEST_HEADERS, Change, PacketMoves, Shape

_ETHERNET, _IP_AND_TCP = 14, 40


class CounterMoves(PacketMoves):
    """The first name of each list is the attacker's own count. Any others are totals."""

    packets: ClassVar[tuple[str, ...]]
    answers: ClassVar[str]
    wire_bytes: ClassVar[tuple[str, ...]]
    payload_bytes: ClassVar[tuple[str, ...]] = ()
    duration: ClassVar[str]

    def headers(self, flow: Flow) -> Values:
        """The bytes of a packet that are no payload."""
        return _IP_AND_TCP + _ETHERNET

    def shape(self, flow: Flow) -> Shape:
        sent = flow[self.packets[0]]
        mean = per(flow[self.wire_bytes[0]], sent) - self.headers(flow)
        return Shape(sent, sent + flow[self.answers], mean, flow[self.duration])

    def rewrite(self, flow: Flow, change: Change) -> None:
        flow.add(change.payload + change.added * self.headers(flow), *self.wire_bytes)
        flow.add(change.payload, *self.payload_bytes)
        flow.add(change.added, *self.packets)
        flow.add(change.delay, self.duration)


class ZeekMoves(CounterMoves):
    essential = ("orig_pkts", "orig_ip_bytes")
    unsteady = "originator (data|ack)"
    packets, answers, duration = ("orig_pkts",), "resp_pkts", "duration"
    wire_bytes, payload_bytes = ("orig_ip_bytes",), ("orig_bytes",)

    def headers(self, flow: Flow) -> Values:
        found = per(flow["orig_ip_bytes"] - flow["orig_bytes"], flow["orig_pkts"])
        return flow.xp.clip(flow.xp.floor(found), IP_AND_UDP, LARGEST_HEADERS)

    def rewrite(self, flow: Flow, change: Change) -> None:
        super().rewrite(flow, change)
        data = flow["history: originator data"]
        flow["history: originator data"] = flow.xp.maximum(data, change.payload > 0)


class SuricataMoves(CounterMoves):
    essential = ("flow.pkts_toserver", "flow.bytes_toserver")
    unsteady = "(psh|ack) to server"
    packets, answers, duration = ("flow.pkts_toserver",), "flow.pkts_toclient", "duration"
    wire_bytes = ("flow.bytes_toserver",)


class NfdumpMoves(CounterMoves):
    essential = ("ipkt", "ibyt")
    unsteady = "(psh|ack) flag"
    packets, answers, duration, wire_bytes = ("ipkt",), "opkt", "td", ("ibyt",)

    def headers(self, flow: Flow) -> Values:
        return _IP_AND_TCP


class ArgusMoves(CounterMoves):
    essential = ("TotPkts", "SrcBytes")
    unsteady = "rate|hops"
    ttls, windows = ("sTtl",), ("SrcWin",)
    packets, answers, duration = ("SrcPkts", "TotPkts"), "DstPkts", "Dur"
    wire_bytes, payload_bytes = ("SrcBytes", "TotBytes"), ("SAppBytes", "TotAppByte")

    def shape(self, flow: Flow) -> Shape:
        total = flow["TotPkts"]
        sent = flow["SrcPkts"] if "SrcPkts" in flow else flow.xp.ceil(total / 2)
        return Shape(sent, total, per(flow["SrcBytes"], sent) - self.headers(flow), flow["Dur"])

    def formulas(self, flow: Flow) -> dict[str, Values]:
        counts = {"Rate": "TotPkts", "SrcRate": "SrcPkts", "DstRate": "DstPkts"}
        return {
            rate: per(flow.xp.maximum(flow[count] - 1, 0), flow["Dur"])
            for rate, count in counts.items()
        }


class KDDMoves(PacketMoves):
    """KDD counts no packets, so a connection is padded once. Its time is in whole seconds."""

    essential = ("src_bytes",)
    resolution_seconds = 1

    def shape(self, flow: Flow) -> Shape:
        return Shape(flow.zero + 1, flow.zero + 2, flow.zero, flow["duration"])

    def rewrite(self, flow: Flow, change: Change) -> None:
        flow.add(change.payload, "src_bytes")
        flow.add(change.delay, "duration")

"""Moves in nfstream's columns."""

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.ranges import Witness
from fortinids.attacks.moves.sensor import (
    FRAMES,
    IP_BYTES,
    PAYLOAD,
    TRANSPORT_BYTES,
    Framing,
    Timeouts,
)
from fortinids.attacks.moves.turning import Sides

_FRAMINGS = {
    "sizes in payload bytes": PAYLOAD,
    "sizes in transport bytes": TRANSPORT_BYTES,
    "sizes in IP bytes": IP_BYTES,
}
_SIDES = {
    "src2dst": ("own", "own_gaps"),
    "dst2src": ("victim", "victim_gaps"),
    "bidirectional": ("both", "gaps"),
}
_FLAGS = ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR")
_STATISTICS = "min max mean stddev"


def _side(prefix: str, sizes: str, gaps: str) -> list[c.Column]:
    flag = {"own": c.own_flag, "victim": c.reply_flag, "both": c.shared_flag}[sizes]
    return [
        c.recorded(f"{prefix}_packets", f"{sizes}.count"),
        c.recorded(f"{prefix}_bytes", f"{sizes}.total"),
        c.recorded(f"{prefix}_duration_ms", f"{gaps}.total"),
        *c.statistics(prefix + "_{}_ps", sizes, _STATISTICS),
        *c.statistics(prefix + "_{}_piat_ms", gaps, _STATISTICS),
        *(flag(f"{prefix}_{name}_packets", name) for name in _FLAGS),
    ]


class NfstreamMoves(PacketMoves):
    columns = (
        c.target("protocol|dst_port|ip_version"),
        c.application("application_name", "unknown"),
        c.application("application_category_name", "unspecified"),
        *(column for prefix, sides in _SIDES.items() for column in _side(prefix, *sides)),
    )
    required = ("src2dst_packets", "src2dst_bytes")
    protocol = "protocol"
    sides = Sides({"src2dst": "dst2src"}, "dst_port", alike="ip_version")
    framing = FRAMES
    timeouts = Timeouts(active=1800, idle=120)
    tick_seconds = 1e-3
    witness_rules = (Witness.LARGEST, Witness.BYTES, Witness.PACKETS, Witness.SENT)

    def framing_of_sizes(self) -> Framing:
        return _FRAMINGS.get(self.units or "", self.framing)

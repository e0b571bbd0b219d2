"""Moves in the columns of Argus, and of UNSW-NB15, which Argus and Zeek measured."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.arithmetic import per
from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.change import UNCHANGED, Knob
from fortinids.attacks.moves.disguised import Disguised
from fortinids.attacks.moves.meters.kdd import recent_count
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.reach import Reach
from fortinids.attacks.moves.sensor import FRAMES, Timeouts
from fortinids.attacks.moves.spans import ANYTHING, Span
from fortinids.attacks.moves.turning import Sides

_LETTERS = "fsrpaecu"


def _closed(letter: str, word: str) -> Callable[[str], str]:
    """A state is a word, or with `ra -Z b` each side's flags, as in "fspa_fspa"."""

    def become(old: str) -> str:
        own, parts, victim = old.partition("_")
        if not parts:
            return word if old in {"fin", "rst", "con", "clo"} else old
        kept = set(own) - set("fr") | set(letter)
        return "".join(flag for flag in _LETTERS if flag in kept) + parts + victim

    return become


_STATES = {
    "left open": _closed("", "con"),
    "fin": _closed("f", "fin"),
    "rst": _closed("r", "rst"),
    "unanswered": c.renamed(con="int"),
}


def _handshake(names: str) -> c.Column:
    def value(disguised: Disguised, old: Values) -> Values:
        is_cut_through = (disguised.own_share < 1) & (disguised.change.knobs[Knob.ORDER] > 0.5)
        return old * (disguised.piece.opens & ~is_cut_through)

    reason = "The sender times their part of the handshake, and can split the flow within it."
    return c.approximate(names, reason, c.TIMES, value, is_tcp_only=True)


def _hops(disguised: Disguised, old: Values) -> Values:
    """Argus counts down from the next power of two."""
    ttl = disguised.change.ttl
    return np.where(ttl == UNCHANGED, old, 2 ** np.ceil(np.log2(ttl.clip(1))) - ttl)


def _rate(names: str, formula: c.Formula) -> c.Column:
    """Argus divides by the duration of one side or of both, as its version has it."""
    return c.derived(names, formula).approximate()


def _load(side: str) -> c.Formula:
    return lambda t: per(
        8 * getattr(t, side).mean * (getattr(t, side).count - 1).clip(0), t.seconds
    )


def _port(names: str) -> c.Column:
    def bound(reach: Reach, old: Values) -> Span:
        kinds = ("icmp", 1), ("ipv6-icmp", 58)
        may_be_icmp = np.any([reach.records.may_be("Proto", *kind) for kind in kinds], axis=0)
        return ANYTHING.where(may_be_icmp, old)

    reason = "It names what is attacked. For ICMP it is an identifier, which the sender chooses."
    return replace(c.fixed(names, reason), by=frozenset(Move), bound=bound)


class ArgusMoves(PacketMoves):
    """With totals alone, our moves take half of the packets for the sender's."""

    columns = (
        c.target("Proto"),
        _port("Dport"),
        c.state("State", _STATES, c.FLAGS),
        c.state("Dir", {"midstream": lambda _: "<?>", "unanswered": c.renamed(**{"<->": "->"})}),
        c.state("Flgs", {}, frozenset(Move)),
        c.recorded("Dur", "gaps.total"),
        c.recorded("SrcPkts", "own.count"),
        c.recorded("DstPkts", "victim.count"),
        c.recorded("TotPkts", "both.count"),
        c.recorded("SrcBytes", "own.total"),
        c.recorded("DstBytes", "victim.total"),
        c.recorded("TotBytes", "both.total"),
        c.recorded("sMeanPktSz", "own.mean", rounding=1e-3),
        c.recorded("dMeanPktSz", "victim.mean", rounding=1e-3),
        # Argus 3.0.8 now and then counts a TCP header as payload, after packets of the sender's.
        c.tally("SAppBytes", lambda t, old: old * t.own_share + t.payload, c.SIZES).approximate(),
        c.tally(
            "TotAppByte", lambda t, old: old * t.own_share * t.victim_share + t.payload, c.SIZES
        ).approximate(),
        c.tally("DAppBytes", lambda t, old: old * t.victim_share, c.SIZES).approximate(),
        _rate("Rate", lambda t: per(t.gaps.count, t.seconds)),
        _rate("SrcRate", lambda t: per(t.own_gaps.count, t.seconds)),
        _rate("DstRate", lambda t: per(t.victim_gaps.count, t.seconds)),
        _rate("Load", _load("both")),
        _rate("SrcLoad", _load("own")),
        _rate("DstLoad", _load("victim")),
        c.stretched("{Src,Dst,}Jitter|{S,D}IntPkt"),
        _handshake("TcpRtt|SynAck|AckDat"),
        c.approximate("{Src,Dst,}{Loss,Gap}", "Added packets and cuts look like loss.", c.CONTENT),
        c.header_field("sTos", Move.TOS, needs=lambda t: t.own.count),
        c.header_field("sTtl", Move.TTL, needs=lambda t: t.own.count),
        c.header_field("sHops", Move.TTL, value=_hops, needs=lambda t: t.own.count),
        replace(c.header_field("SrcWin", Move.WINDOW), by=c.COUNTS | {Move.WINDOW, Move.OPTIONS}),
        replace(c.reply_field("dTos|dTtl|dHops"), needs=lambda t: t.victim.count),
        replace(c.reply_field("DstWin"), needs=lambda t: t.own.count * t.victim.count),
    )
    required = ("TotPkts", "SrcBytes or TotBytes")
    protocol = "Proto"
    sides = Sides(
        {"Src": "Dst", "sMean": "dMean", "sTos": "dTos", "sTtl": "dTtl", "sHops": "dHops"},
        "Dport",
        unlike=".*(Win|Tos|Ttl|Hops)",
    )
    framing = FRAMES
    caveats = (
        "No stray packet comes before the SYN. Argus then takes the victim for the flow's source.",
        "Added bytes do not make Argus take UDP for RTP, or RTP for UDP.",
    )
    timeouts = Timeouts(active=5)


class UNSWMoves(PacketMoves):
    columns = (
        c.target("proto|dsport|is_sm_ips_ports"),
        c.application("service"),
        c.state("state", _STATES),
        c.recorded("dur", "gaps.total"),
        c.recorded("spkts", "own.count"),
        c.recorded("dpkts", "victim.count"),
        c.recorded("sbytes", "own.total"),
        c.recorded("dbytes", "victim.total"),
        c.recorded("smean", "own.mean", rounding=1, is_whole=True),
        c.recorded("dmean", "victim.mean", rounding=1, is_whole=True),
        _rate("rate", lambda t: per(t.gaps.count, t.seconds)),
        _rate("sload", _load("own")),
        _rate("dload", _load("victim")),
        _rate("sinpkt", lambda t: 1000 * t.own_gaps.mean),
        c.stretched("sjit|djit|dinpkt"),
        _handshake("tcprtt|synack|ackdat"),
        c.approximate(
            "sloss", "An added packet may repeat an earlier one.", c.CONTENT, is_tcp_only=True
        ),
        c.replies("dloss|response_body_len"),
        c.header_field("sttl|ct_state_ttl", Move.TTL),
        c.header_field(
            "swin",
            Move.WINDOW,
            value=lambda d, old: np.where(
                d.change.window == UNCHANGED, old, d.change.window.clip(0, 255)
            ),
        ),
        c.reply_field("dttl|dwin"),
        c.approximate(
            "trans_depth|ct_flw_http_mthd|is_ftp_login|ct_ftp_cmd",
            "Zeek tells it from the payload, which the sender's added bytes can mislead.",
            c.CONTENT,
            lambda d, old: old * ~(d.events["garbled"] | d.events["midstream"]),
        ),
        recent_count(
            "ct_{srv_src,srv_dst,dst_ltm,src_ltm,src_dport_ltm,dst_sport_ltm,dst_src_ltm}", 60
        ),
    )
    required = ("spkts", "sbytes", "dur")
    protocol = "proto"
    sides = Sides(
        {f"s{name}": f"d{name}" for name in ("pkts", "bytes", "mean", "load", "jit", "ttl", "win")},
        "dsport",
        unlike=".(ttl|win)",
    )
    framing = FRAMES._replace(below=20)  # Some of its captures have no link layer.
    timeouts = Timeouts(active=60)

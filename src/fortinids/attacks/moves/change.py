"""From the amount of each move to bytes, packets, times and header fields."""

from enum import IntEnum, auto
from typing import NamedTuple, Self

import numpy as np

from fortinids.attacks.moves.attacker import MTU, Attacker, Move
from fortinids.attacks.moves.base import Amounts, Values
from fortinids.attacks.moves.record import Traffic
from fortinids.attacks.moves.sensor import MOST_OPTIONS, TCP_HEADER, Sensor
from fortinids.internal.text import counted


class Knob(IntEnum):
    """The columns of the amounts. Those up to `PIECES` spend a budget. At 0, each does nothing."""

    PADDING = 0
    PACKETS = auto()
    SIZE = auto()
    DELAY = auto()
    PIECES = auto()

    UNEVEN = auto()
    """Up to a half, padding is taken off the smallest packet; then off all but the largest."""
    EMPTY = auto()
    """The share of the added packets, after the first, that are empty."""
    PLACE = auto()
    """Where the added packets go: at the end, in a burst, or across the longest silence."""
    TAIL = auto()
    """The share of the delay that goes between packets added at the end."""
    PAUSE = auto()
    """The share of the remaining delay that goes into one pause. The rest stretches every gap."""
    LEAD = auto()
    """How many of the flow's packets the lead piece holds. At 0, the pieces are even."""
    FOCUS = auto()
    """How many of the added packets go to the lead piece, beyond its even share."""
    ORDER = auto()
    """Which piece opens the connection. Over a half, a cut also falls within the handshake."""
    TURN = auto()
    """Over a half, cuts fall just before replies, so that the sensor turns later pieces round."""
    GARBLE = auto()
    """Over a half, the added bytes keep the sensor from naming the application."""

    TTL = auto()
    WINDOW = auto()
    TOS = auto()
    OPTIONS = auto()
    CLOSING = auto()
    PSH = auto()
    URG = auto()
    ECE = auto()
    CWR = auto()
    ACK = auto()
    """Whether added packets go without it. The flow's own packets need theirs."""


AT_END, IN_BURST, IN_SILENCE = range(3)
UNCHANGED = -1
CLEARED, ON_ONE, ON_ALL = range(3)
BY_RST, BY_FIN, LEFT_OPEN = range(3)
FLAG_KNOBS = (Knob.PSH, Knob.URG, Knob.ECE, Knob.CWR, Knob.ACK)
_LOWEST_TTL = 16
_CHOICES = {
    Knob.TTL: (Move.TTL, 256 - _LOWEST_TTL),
    Knob.WINDOW: (Move.WINDOW, 2**16),
    Knob.TOS: (Move.TOS, 256),
    Knob.OPTIONS: (Move.OPTIONS, MOST_OPTIONS // 4 + 1),
    Knob.CLOSING: (Move.CLOSING, 3),
} | dict.fromkeys(FLAG_KNOBS, (Move.FLAGS, 3))
_ROUNDING = 1e-9


class Change(NamedTuple):
    """What the moves do to flows. A header field that is left alone is `UNCHANGED`."""

    padding: Values
    added: Values
    size: Values
    delay: Values
    pieces: Values
    """How many the sender makes on purpose."""
    place: Values
    ttl: Values
    window: Values
    tos: Values
    header: Values
    """The bytes of the TCP header, with its options."""
    closing: Values
    flags: dict[str, Values]
    knobs: Values
    """The amounts, of shape (knobs, rows)."""

    @classmethod
    def of(cls, knobs: Values, attacker: Attacker, sensor: Sensor, traffic: Traffic) -> Self:
        def spent(knob: Knob, limit: Values, *, whole: bool = True) -> Values:
            amount = knobs[knob] * limit
            return np.floor(amount + _ROUNDING) if whole else amount

        def chosen(knob: Knob, first: int = 0, step: int = 1) -> Values:
            move, count = _CHOICES[knob]
            can = (move in attacker.moves) & (sensor.may_be_tcp | (move in {Move.TTL, Move.TOS}))
            index = np.ceil(knobs[knob] * count) - 1
            return UNCHANGED + (can & (index >= 0)) * (first + step * index - UNCHANGED)

        largest = traffic.own.maximum - sensor.framing.bare_tcp
        room = np.floor(MTU - largest).clip(0) * (traffic.own.count > 0)
        added = spent(Knob.PACKETS, attacker.limit(Move.PACKETS))
        delay = sensor.most_delay(traffic.duration, attacker.stretch, attacker.limit(Move.DELAY))
        return cls(
            padding=np.minimum(spent(Knob.PADDING, attacker.limit(Move.PADDING)), room),
            added=added,
            size=spent(Knob.SIZE, min(attacker.packet_size, MTU)),
            delay=spent(Knob.DELAY, delay, whole=sensor.tick >= 1),
            pieces=1 + spent(Knob.PIECES, attacker.limit(Move.PIECES)),
            place=np.ceil(2 * knobs[Knob.PLACE] - 0.5).clip(0),
            ttl=chosen(Knob.TTL, _LOWEST_TTL),
            window=chosen(Knob.WINDOW),
            tos=chosen(Knob.TOS),
            header=chosen(Knob.OPTIONS, TCP_HEADER, 4),
            closing=chosen(Knob.CLOSING),
            flags={knob.name: chosen(knob) for knob in FLAG_KNOBS},
            knobs=knobs,
        )


def in_words(amounts: Amounts, attacker: Attacker) -> str:
    """What the amounts of one row do."""

    def spent(knob: Knob, limit: float) -> int:
        return int(amounts[knob] * limit + _ROUNDING)

    padding = spent(Knob.PADDING, attacker.limit(Move.PADDING))
    added = spent(Knob.PACKETS, attacker.limit(Move.PACKETS))
    size = spent(Knob.SIZE, min(attacker.packet_size, MTU))
    cuts = spent(Knob.PIECES, attacker.limit(Move.PIECES))
    stretch = 1 + amounts[Knob.DELAY] * (attacker.stretch - 1) * (Move.DELAY in attacker.moves)
    packets = counted(added, "packet" if size else "empty packet")
    parts = {
        f"{counted(padding, 'byte')} of {'uneven ' * bool(amounts[Knob.UNEVEN])}padding": padding,
        f"adding {packets}" + f" of {counted(size, 'byte')}" * bool(size): added,
        f"sending up to {stretch:.3g} times slower": stretch > 1,
        f"splitting into {cuts + 1} flows": cuts,
        "cutting just before replies": amounts[Knob.TURN] > 0.5,
    }
    found = [words for words, applies in parts.items() if applies]
    for knob, (move, count) in _CHOICES.items():
        if amounts[knob] and move in attacker.moves:
            found.append(_choice_in_words(knob, -int(-amounts[knob] * count // 1) - 1))
    return " and ".join(filter(None, found))


def _choice_in_words(knob: Knob, index: int) -> str:
    match knob:
        case Knob.TTL:
            return f"a TTL of {_LOWEST_TTL + index}"
        case Knob.WINDOW:
            return f"a TCP window of {index:,}"
        case Knob.TOS:
            return f"type of service {index}"
        case Knob.OPTIONS:
            return f"{4 * index} bytes of TCP options" if index else "sending no TCP options"
        case Knob.CLOSING:
            return ("closing with RST", "closing with FIN", "leaving the connection open")[index]
        case Knob.ACK:
            return "no ACK on added packets" * (index == CLEARED)
    ways = "clearing {}", "setting {} on one packet", "setting {} on every packet"
    return ways[index].format(knob.name)

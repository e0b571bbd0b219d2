"""What a flow meter counts as a packet's size, and when it ends a flow."""

from dataclasses import dataclass
from typing import NamedTuple

from fortinids.attacks.moves.base import Values

NEVER = 1e12
"""A timeout that no flow reaches, in seconds."""
TCP_HEADER, UDP_HEADER, MOST_OPTIONS = 20, 8, 40
_IPV4, _IPV6, _ETHERNET, _VLAN_TAGS = 20, 40, 14, 8
TRAILER = 6
"""The bytes that fill a bare TCP packet up to Ethernet's shortest frame."""
_UDP_TRAILER = 18


class Framing(NamedTuple):
    """The bytes that a meter counts for a packet beside its payload."""

    has_headers: bool
    below: int = 0
    """The usual bytes below the TCP or UDP header."""
    most_below: int = 0
    trailer: bool = False
    """Whether Ethernet's filling of a short frame may count as payload."""

    def largest_empty(self, may_be_tcp: Values) -> Values:
        """The most that a packet without payload can measure."""
        if not self.has_headers:
            return self.trailer * (TRAILER + ~may_be_tcp * (_UDP_TRAILER - TRAILER))
        return self.most_below + UDP_HEADER + may_be_tcp * (TCP_HEADER + MOST_OPTIONS - UDP_HEADER)

    @property
    def smallest_empty(self) -> int:
        return self.below

    @property
    def bare_tcp(self) -> int:
        """The least that a TCP packet can measure."""
        return self.below + TCP_HEADER * self.has_headers

    @property
    def options_swing(self) -> int:
        """How far TCP options can raise or lower a packet's size."""
        return MOST_OPTIONS if self.has_headers else TRAILER * self.trailer


PAYLOAD = Framing(has_headers=False, trailer=True)
TRANSPORT_BYTES = Framing(has_headers=True, most_below=_UDP_TRAILER)
IP_BYTES = Framing(has_headers=True, below=_IPV4, most_below=_IPV6)
FRAMES = Framing(True, _IPV4 + _ETHERNET, _IPV6 + _ETHERNET + _VLAN_TAGS)


class Timeouts(NamedTuple):
    """The seconds after which a meter ends a flow: in any case, or of silence."""

    active: Values = NEVER
    idle: Values = NEVER


@dataclass(frozen=True)
class Sensor:
    """A meter, as it treats each of some flows. Its times are in the unit of its durations."""

    framing: Framing
    per_second: float
    tick: float
    """The step of its clock."""
    timeouts: Timeouts
    early_timeouts: Timeouts
    """Those until the victim's first reply, which are no longer."""
    may_be_tcp: Values
    is_tcp: Values
    """Whether the record says so. One that does not name its protocol only `may_be_tcp`."""
    is_one_way: Values
    """Whether the record leaves out the replies, and so may be shorter than the flow."""
    has_handshake: Values
    """Whether the sender surely sent a packet after the victim's first."""

    def most_delay(self, duration: Values, stretch: float, seconds: float) -> Values:
        """The time that may be added to flows. A short one counts as a millisecond, or a tick."""
        shortest = max(self.per_second / 1000, self.tick)
        return ((stretch - 1) * duration.clip(shortest)).clip(0, seconds * self.per_second)

"""The CSV of nfdump, under its classic names or its newer ones."""

from collections.abc import Sequence

from fortinids.flows.dialects.base import Derived, Dialect, Role, count_of, having

_FLAGS = {"F": "fin", "S": "syn", "R": "rst", "P": "psh", "A": "ack", "U": "urg"}
_PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp"}


class Nfdump(Dialect):
    name = "nfdump"
    title = "nfdump"
    telling = ("td", "pr", "ipkt", "ibyt", "sa")
    aliases = {
        "firstseen": "ts", "lastseen": "te", "duration": "td", "proto": "pr", "srcaddr": "sa",
        "dstaddr": "da", "srcport": "sp", "dstport": "dp", "packets": "ipkt", "bytes": "ibyt",
        "flags": "flg",
    }  # fmt: skip
    roles = (
        having(Role.NUMBER, "td dp ipkt ibyt opkt obyt stos")
        | having(Role.CATEGORY, "protocol")
        | having(Role.IDENTITY, "ts te sa da sp")
        | having(Role.INGREDIENT, "pr flg")
    )
    other_columns = Role.SENSOR
    derived = {f"{flag} flag": count_of(letter, "flg") for letter, flag in _FLAGS.items()} | {
        "protocol": Derived(("pr",), lambda text: text.replace(_PROTOCOLS))
    }
    footer = rb'(?im)^"?Summary\W*\n"?flows\W.*\n.*\n'

    def recognises(self, header: Sequence[str]) -> bool:
        names = {column.strip().casefold() for column in header}
        return super().recognises(header) and bool(names & {"ibyt", "firstseen"})

"""Zeek's conn.log, as TSV or JSON, and IoT-23's labelled form of it."""

from collections.abc import Sequence

from fortinids.flows.dialects.base import Derived, Dialect, Role, count_of, having

_COUNTS = (
    "duration orig_bytes resp_bytes missed_bytes orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
)
_IDENTITY = "ts uid id.orig_h id.orig_p id.resp_h"
_EVENTS = {
    "s": "syn",
    "h": "syn-ack",
    "a": "ack",
    "d": "data",
    "f": "fin",
    "r": "rst",
    "t": "resent",
}


class Zeek(Dialect):
    """Only the columns that every version writes are features."""

    name = "zeek"
    title = "Zeek conn.log"
    telling = ("conn state", "proto")
    roles = (
        having(Role.NUMBER, f"id.resp_p {_COUNTS}")
        | having(Role.CATEGORY, "proto service conn_state")
        | having(Role.IDENTITY, _IDENTITY)
        | having(Role.INGREDIENT, "history")
    )
    other_columns = Role.SENSOR
    derived = {
        f"history: {side} {event}": count_of(case(letter), "history")
        for side, case in [("originator", str.upper), ("responder", str.lower)]
        for letter, event in _EVENTS.items()
    }
    json_columns = f"{_IDENTITY} service history duration orig_bytes resp_bytes".split()
    is_flow = Derived(("conn state",), lambda state: state.is_not_null())
    unset = 0.0  # An unanswered flow has no duration and no payload.

    def recognises(self, header: Sequence[str]) -> bool:
        # A table that has renamed the counts, as TON_IoT has, would lose them here.
        has_counts = {"orig bytes", "orig pkts", "orig ip bytes"} & set(map(self.key, header))
        return super().recognises(header) and bool(has_counts)

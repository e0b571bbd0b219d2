"""The flow events of Suricata's eve.json."""

from collections.abc import Sequence

import polars as pl

from fortinids.flows.dialects.base import Derived, Dialect, Role, having

_COUNTS = "flow.pkts_toserver flow.pkts_toclient flow.bytes_toserver flow.bytes_toclient"
_IDENTITY = "flow.start flow_id src_ip src_port dest_ip"
_CATEGORIES = "proto app_proto flow.state"
_INGREDIENTS = "event_type flow.end tcp.tcp_flags_ts tcp.tcp_flags_tc"
_SIGNS = (
    ["flow pkts toserver"],
    ["flow id", "src ip", "dest ip"],
    ["stats uptime"],
    ["alert signature id"],
    ["engine message"],
)
_FLAGS = {"fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16}


def _seconds_between(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    """Text where a time cannot be read, so that the row is skipped, and not taken to last 0 s."""
    seconds = (_moment(end) - _moment(start)).dt.total_seconds(fractional=True)
    return seconds.cast(pl.String).fill_null("no time")


def _moment(text: pl.Expr) -> pl.Expr:
    zoned = text.str.replace(" ", "T").str.replace(r"(:\d\d:[\d.]+)Z?$", "${1}+0000")
    return zoned.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%z", strict=False)


def _flag(bit: int, column: str) -> Derived:
    return Derived((column,), lambda text: text.str.to_integer(base=16, strict=False) // bit % 2)


class Suricata(Dialect):
    name = "suricata"
    title = "Suricata eve.json"
    roles = (
        having(Role.NUMBER, f"dest_port {_COUNTS}")
        | having(Role.CATEGORY, _CATEGORIES)
        | having(Role.IDENTITY, _IDENTITY)
        | having(Role.INGREDIENT, _INGREDIENTS)
    )
    other_columns = Role.SENSOR
    derived = {"duration": Derived(("flow start", "flow end"), _seconds_between)} | {
        f"{flag} to {side}": _flag(bit, f"tcp tcp flags t{side[0]}")
        for side in ("server", "client")
        for flag, bit in _FLAGS.items()
    }
    json_columns = f"{_IDENTITY} dest_port {_COUNTS} {_CATEGORIES} {_INGREDIENTS}".split()
    unset = 0.0
    is_flow = Derived(("event type",), lambda kind: kind.str.to_lowercase() == "flow")

    def recognises(self, header: Sequence[str]) -> bool:
        # A log may open with events of any other kind.
        keys = set(map(self.key, header))
        return any({"event type", *sign} <= keys for sign in _SIGNS)

    def time_column(self, identity: Sequence[str]) -> str | None:
        return self._first("flow start", identity)

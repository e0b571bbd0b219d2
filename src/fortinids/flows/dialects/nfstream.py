"""The flows of nfstream, which also reads packet captures for us."""

from collections.abc import Mapping

import polars as pl

from fortinids.flows.dialects.base import Dialect, Role, having

# The most that a bare TCP acknowledgement weighs, under each accounting mode.
_ACCOUNTING = {"payload bytes": 0, "transport bytes": 32, "IP bytes": 52, "whole frames": 80}
_ENOUGH_FLOWS = 5


class Nfstream(Dialect):
    name = "nfstream"
    title = "nfstream"
    telling = ("bidirectional packets", "bidirectional bytes")
    roles = (
        having(Role.CATEGORY, "protocol application_name application_category_name")
        | having(Role.IDENTITY, "requested_server_name bidirectional_first_seen_ms")
        | having(Role.SENSOR, "expiration_id vlan_id tunnel_id user_agent content_type")
        | having(Role.SENSOR, "application_is_guessed application_confidence")
    )
    connection = {
        "time": ["bidirectional first seen ms"], "duration": ["bidirectional duration ms"],
        "bytes_sent": ["src2dst bytes"], "bytes_received": ["dst2src bytes"],
        "packets_sent": ["src2dst packets"], "packets_received": ["dst2src packets"],
    }  # fmt: skip

    def seconds_per_unit(self, units: str | None) -> float:
        return 1e-3

    def role(self, column: str) -> Role:
        key = self.key(column)
        if key not in self.roles and key.endswith(("seen ms", "fingerprint", "oui", "mac")):
            return Role.IDENTITY
        if key.startswith(("bidirectional", "src2dst", "dst2src", "ip version", "dst port")):
            return self.roles.get(key, Role.NUMBER)
        return Role.SENSOR if key.startswith(("splt", "system")) else super().role(column)

    unit_columns = "protocol", "ip version", "bidirectional packets", "bidirectional min ps"

    def units(self, columns: Mapping[str, pl.Series]) -> str | None:
        needed = self.unit_columns
        if not all(key in columns for key in needed):
            return None
        protocol, version, packets, smallest = (columns[key] for key in needed)
        bare = smallest.filter((protocol == "6") & (version == 4) & (packets > 6))
        if len(bare) < _ENOUGH_FLOWS:
            return None
        usual = bare.quantile(0.25, "lower") or 0
        return next(
            (f"sizes in {mode}" for mode, most in _ACCOUNTING.items() if usual <= most), None
        )

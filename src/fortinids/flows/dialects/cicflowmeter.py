"""The Java CICFlowMeter: CIC-IDS2017, CSE-CIC-IDS2018, CICDDoS2019 and the tool's own output."""

import functools
import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from fortinids.flows.dialects.base import Dialect, Role, words

_SHORT = {
    "packet": "pkt", "packets": "pkt", "pkts": "pkt", "bytes": "byts", "length": "len",
    "total": "tot", "totlen": "tot len", "count": "cnt", "forward": "fwd", "backward": "bwd",
    "average": "avg", "segment": "seg", "variance": "var", "source": "src", "destination": "dst",
    "b": "bulk", "blk": "bulk", "cwe": "cwr", "of": "",
}  # fmt: skip

_VOCABULARY = frozenset(
    "ack act active avg bulk bwd byts cnt cwr data down dst duration ece fin flag flags flow fwd "  # noqa: SIM905
    "header iat idle init len max mean min pkt port protocol psh rate ratio rst s seg size std "
    "subflow syn tcp time tot up urg var win".split()
)
_UNITS = {
    -3: "times in nanoseconds",
    -2: "times in microseconds",
    -1: "times in milliseconds",
    0: "times in seconds",
}
_LEAKS = {"inbound", "attempted category"}


@functools.lru_cache(maxsize=4096)
def _key(column: str) -> str:
    # Editions abbreviate and order the words differently, and pandas marks the column that the
    # tool writes twice with ".1".
    spelt = words(re.sub(r"(?<=length)\.1$", "", column.casefold()))
    return " ".join(sorted(" ".join(_SHORT.get(word, word) for word in spelt).split()))


class CICFlowMeter(Dialect):
    name = "cicflowmeter"
    title = "CICFlowMeter"
    telling = ("duration flow", "flow iat mean")
    connection = {
        "duration": ["duration flow"],
        "bytes_sent": ["fwd len pkt tot"], "bytes_received": ["bwd len pkt tot"],
        "packets_sent": ["fwd pkt tot"], "packets_received": ["bwd pkt tot"],
    }  # fmt: skip
    unit_columns = "fwd pkt tot", "bwd pkt tot", "flow pkt s", "duration flow"
    has_twelve_hour_clock = True

    def key(self, column: str) -> str:
        return _key(column)

    def role(self, column: str) -> Role:
        key = self.key(column)
        if key in _LEAKS:
            return Role.LEAK
        if key == "simillarhttp":  # The requested URL, under the tool's own spelling.
            return Role.IDENTITY
        role = super().role(column)
        is_measurement = role is Role.UNDECIDED and _VOCABULARY.issuperset(key.split())
        return Role.NUMBER if is_measurement else role

    def units(self, columns: Mapping[str, pl.Series]) -> str | None:
        """Rates are always per second, so packets over rate shows the unit of the duration."""
        needed = self.unit_columns
        if not all(key in columns for key in needed):
            return None
        sent, received, rate, duration = (columns[key].to_numpy().astype(float) for key in needed)
        usable = (rate > 0) & (duration > 0) & (sent + received > 0)
        if not usable.any():
            return None
        seconds = np.median((sent + received)[usable] / rate[usable] / duration[usable])
        return _UNITS.get(round(np.log10(seconds) / 3))

    def seconds_per_unit(self, units: str | None) -> float:
        return next((1000.0**power for power, name in _UNITS.items() if name == units), 1e-6)

    def family(self, label: str) -> str:
        # The two days of CICDDoS2019 name the same attacks differently.
        return re.sub("(?i)^udp-lag$", "UDPLag", re.sub("(?i)^drdos_", "", label))

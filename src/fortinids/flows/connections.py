"""The roles that every dialect has in common: who talked to whom, when, and how much."""

import functools
import re
from collections.abc import Collection, Mapping

import polars as pl

from fortinids.errors import InputError, choices
from fortinids.flows.cells import as_word, mapped
from fortinids.flows.dialects import Derived, Dialect
from fortinids.flows.dialects.base import spellings
from fortinids.flows.flows import NUMBER_OF_ROW
from fortinids.flows.inference import address_share, holds_times
from fortinids.flows.times import TIME
from fortinids.io.records import UNREADABLE_CELL

CONNECTION = pl.Schema(
    {
        "time": TIME,
        **dict.fromkeys(["source", "destination"], pl.String()),
        **dict.fromkeys(["source_port", "destination_port"], pl.Int32()),
        "protocol": pl.String(),
        **dict.fromkeys(["duration", "bytes_sent", "bytes_received"], pl.Float64()),
        **dict.fromkeys(["packets_sent", "packets_received"], pl.Float64()),
    }
)
IDENTIFYING = ("time", "source", "destination", "source_port")
MEASURED = ("duration", "bytes_sent", "bytes_received", "packets_sent", "packets_received")
PORTS = ("source_port", "destination_port")

_FROM = "(src|scr|source|client|orig|origin|s)"
_TO = "(dst|des|dest|destination|server|resp|respon|d|r)"
_HOST = r"(ip |ipv[46] |id )?{}( ?(ip|ipv[46]|(ip|ipv[46]) addr(ess)?|addr(ess)?|host)s?| h)"
_PORT = r"((l4|tcp|udp|id) ?)?{}( ?(transport )?(port|pt)| p)"
_SENT, _RECEIVED = "(src|source|client|orig|fwd|in|s)", "(dst|dest|server|resp|bwd|out|d|r)"
_BYTES, _PACKETS = " ?bytes( sum)?", " ?(pkts|packets)( tot| count)?"
_USUAL_NAMES = {
    "time": (
        r"ts|(start|s|frame) ?time|start( date)?|(time )?flow start( \w+)?"
        r"|((date|flow) )?first ?(seen|switched)( \w+)?",
        r"(.* )?(timestamp|date|datetime)|time",
    ),
    "source": (_HOST.format(_FROM), "src|source|originh|(ip|addr) (src|source)"),
    "destination": (_HOST.format(_TO), "dst|dest|destination|responh|(ip|addr) (dst|dest)"),
    "source_port": (_PORT.format(_FROM), "originp|port (src|source)"),
    "destination_port": (_PORT.format(_TO), "dsport|responp|port (dst|dest)"),
    "protocol": ("(ip )?proto(col)?( type| identifier)?",),
    "duration": ("(flow )?dur(ation)?",),
    "bytes_sent": (_SENT + _BYTES, "bytes( sent)?|octet delta count"),
    "bytes_received": (_RECEIVED + _BYTES, "bytes received"),
    "packets_sent": (_SENT + _PACKETS, "(pkts|packets)( sent)?|packet delta count"),
    "packets_received": (_RECEIVED + _PACKETS, "packets received"),
}
_PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp", "58": "icmp", "icmp6": "icmp", "icmpv6": "icmp"}
_NO_HOST = ["", "-", "0", "0.0", UNREADABLE_CELL]

Roles = dict[str, str | Derived]
"""For each role that the flows have, the key of its column, or how to work it out."""


def check_roles(given: Mapping[str, str]) -> None:
    for role in given.keys() - CONNECTION.keys():
        raise InputError(f"There is no role {role!r}. {choices(role, CONNECTION)}")


def roles_by_name(dialect: Dialect, names: Mapping[str, str]) -> Roles:
    """The roles among columns that are given as their keys with their names."""
    found: Roles = {}
    for role in CONNECTION:
        for option in dialect.connection.get(role) or named_as(role, names):
            if names.keys() >= set(option.sources if isinstance(option, Derived) else [option]):
                found.setdefault(role, option)
    return found


def named_as(role: str, names: Mapping[str, str]) -> list[str]:
    """The keys of the columns that have one of a role's usual names, the likeliest first."""
    return list(_named_as(role, tuple(names.items())))


@functools.lru_cache(maxsize=256)
def _named_as(role: str, names: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    return tuple(
        key
        for pattern in _USUAL_NAMES[role]
        for key, name in names
        if any(re.fullmatch(pattern, spelt) for spelt in (key, *spellings(name)))
    )


def roles_by_value(sample: Mapping[str, pl.Series], names: Mapping[str, str]) -> Roles:
    """The time and the hosts of a plain table, from its first rows, whatever they are called."""
    found = _time_in(sample, named_as("time", names))
    shares = {key: address_share(column) for key, column in sample.items()}
    named = {role: named_as(role, names) for role in ("source", "destination")}
    hosts = [k for k in shares if shares[k] > 0.5 and not any(k in keys for keys in named.values())]
    for role, keys in named.items():
        if keys and (shares[best := max(keys, key=shares.__getitem__)] > 0.5 or not hosts):
            found[role] = best
    # Of two unknown names, the first is the source, unless the second says that it is.
    hosts.sort(key=lambda key: bool(re.search(r"\b(to|dst|dest\w*|server|target|victim)\b", key)))
    unnamed = [role for role in ("source", "destination") if role not in found]
    return found | dict(zip(unnamed, hosts, strict=False))


def _time_in(sample: Mapping[str, pl.Series], named: list[str]) -> Roles:
    """The time, with a `date` beside it where the table has one column for each."""

    def mostly(key: str, pattern: str) -> bool:
        return sample[key].cast(pl.String).str.contains(pattern).sum() > sample[key].count() / 2

    times = [key for key in dict.fromkeys([*named, *sample]) if holds_times(sample[key])]
    dates = [key for key in times if mostly(key, r"^[^:]*\d[-/.]\w+[-/.]\d+\s*$")]
    if moments := [key for key in times if key not in dates]:
        return {"time": moments[0]}
    if clocks := [key for key in named if mostly(key, r"^\s*\d\d?:\d\d")]:
        return dict(zip(("time", "date"), [clocks[0], *dates], strict=False))
    return {"time": dates[0]} if dates else {}


def connections_in(
    table: pl.DataFrame, roles: Collection[str], times: pl.Series, seconds_per_unit: float
) -> pl.DataFrame:
    """The connections, from a table that has a `column_for` each of the `roles`."""
    columns = {role: pl.lit(None, kind) for role, kind in CONNECTION.items()}
    for role in roles:
        given = pl.col(column_for(role))
        if role in ("source", "destination"):
            host = given.cast(pl.String).str.strip_chars()
            columns[role] = pl.when(~host.is_in(_NO_HOST)).then(host)
        elif role == "protocol":
            columns[role] = pl.lit(mapped(table[column_for(role)], _protocol))
        elif role in PORTS:
            columns[role] = pl.when(given.is_between(0, 65_535)).then(given).cast(pl.Int32)
        elif role in MEASURED:
            columns[role] = pl.when(given.is_finite() & (given >= 0)).then(given).cast(pl.Float64)
    columns |= {"time": pl.lit(times), "duration": columns["duration"] * seconds_per_unit}
    return pl.DataFrame([table[name] for name in (*map(column_for, roles), NUMBER_OF_ROW)]).select(
        **columns
    )


def _protocol(cell: str) -> str | None:
    name = re.sub("^ipv[46]-", "", as_word(cell) or "")
    return _PROTOCOLS.get(name, name) or None


def column_for(role: str) -> str:
    """Header names are trimmed, so no column of a file can be called this."""
    return f" {role}"

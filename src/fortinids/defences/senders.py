"""Who answers for each flow, so that no host can count as many."""

import numpy as np
import polars as pl

from fortinids.internal.arrays import Indices, Mask

MANY = 20
"""So many sources make a network, and so many web servers make a source a browser."""

_WEB_PORTS = (80, 443)
_HOUSEKEEPING_PORTS, _HOUSEKEEPING_BYTES = (53, 67, 123), 1024  # DNS, DHCP and NTP.
_ICMP_ERRORS = (1, 3, 11)
_MULTICAST = r"(?i)^((22[4-9]|23\d)\.\d+\.\d+\.\d+$|ff[0-9a-f]{2}:|255\.255\.255\.255$)"
_HANDSHAKE_PACKETS = 3
_TIME_STRETCHES = 10


def senders(connections: pl.DataFrame) -> Indices:
    """A number from 1 for the sender of each flow, or 0 if its source is not known.

    The sender is the host that began the exchange. But a server that answers is a witness too,
    where one host may do everything: in a network of a few sources, and in browsing, which often
    goes through one gateway. There each pair of hosts is a sender.
    """
    flows = _from_the_client(connections)
    source, answered = pl.col("source"), pl.col("answered")
    is_visit = answered & pl.col("destination_port").is_in(_WEB_PORTS)
    sites = pl.when(is_visit).then("destination").n_unique().over(source)
    is_witnessed = answered | pl.lit(pl.Series(is_housekeeping(connections)))
    by_pair = (is_visit & (sites > MANY)) | (is_witnessed & (source.n_unique() < MANY))
    pair = pl.struct(source, pl.when(by_pair).then("destination"))
    numbers = flows.select(pl.when(source.is_not_null()).then(pair.rank("dense")).fill_null(0))
    return numbers.to_series().to_numpy().astype(np.intp)


def is_housekeeping(connections: pl.DataFrame) -> Mask:
    """Small DNS, DHCP and NTP exchanges, ICMP errors, and multicasts.

    Every network has them, and one host, such as its resolver, often sends them all.
    """
    protocol, source_port = pl.col("protocol"), pl.col("source_port")
    is_query = pl.col("destination_port").is_in(_HOUSEKEEPING_PORTS)
    is_answer = source_port.is_in(_HOUSEKEEPING_PORTS) & _is_one_way()
    is_lookup = (protocol == "udp") & (is_query | is_answer)
    # Zeek gives an ICMP message's type as its source port.
    is_error = (protocol == "icmp") & source_port.is_in(_ICMP_ERRORS)
    is_small = pl.col("bytes_sent") <= _HOUSEKEEPING_BYTES
    found = (is_lookup & is_small) | is_error | pl.col("destination").str.contains(_MULTICAST)
    return connections.select(found.fill_null(False)).to_series().to_numpy()


def forgeable_stretch(connections: pl.DataFrame) -> Indices:
    """For a flow whose source may be forged, the tenth of the log's time that it is in; else -1.

    A sender who forges its address sees no answer, and so never gets past the handshake.
    """
    time = pl.col("time").dt.epoch("us")
    first, last = time.quantile(0.001), time.quantile(0.999)
    stretch = ((time - first) * _TIME_STRETCHES / (last - first)).clip(0, _TIME_STRETCHES - 1)
    found = pl.when(is_brief() & (last > first)).then(stretch.cast(pl.Int64, strict=False))
    return connections.select(found.fill_null(-1)).to_series().to_numpy().astype(np.intp)


def is_brief() -> pl.Expr:
    """Whether each of `Flows.connections` went unanswered, or was no more than a handshake."""
    few = pl.max_horizontal("packets_sent", "packets_received") <= _HANDSHAKE_PACKETS
    return (pl.col("bytes_received") == 0) | (few & (pl.col("protocol") == "tcp"))


def _is_one_way() -> pl.Expr:
    return pl.coalesce("bytes_received", "packets_received").max().fill_null(0) == 0


def _from_the_client(connections: pl.DataFrame) -> pl.DataFrame:
    """The hosts of each flow with the client as `source`, and whether it was `answered`.

    Some formats give an answer a record of its own. It has the server's port as its source port.
    """
    received = pl.coalesce("packets_received", "bytes_received", 0) > 0
    if connections.select(received.any()).item():
        return connections.with_columns(answered=received)
    is_reply = (pl.col("source_port") < pl.col("destination_port")).fill_null(False)
    swapped = {"source": "destination", "destination": "source", "destination_port": "source_port"}
    turned = connections.select(
        is_reply.alias("is_reply"),
        **{to: pl.when(is_reply).then(of).otherwise(to) for to, of in swapped.items()},
    )
    answered = turned.select(pl.col("is_reply").n_unique().over(*swapped) > 1).to_series()
    # A reply to nothing is its own sender's affair.
    return connections.select(
        answered=answered, **{to: turned[to].zip_with(answered, connections[to]) for to in swapped}
    )

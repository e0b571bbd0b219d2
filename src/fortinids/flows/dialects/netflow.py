"""NetFlow as nProbe exports it, and as the NF-* datasets (Sarhan et al., 2022) hold it."""

from collections.abc import Collection

from fortinids.flows.dialects.base import Dialect, Role, having


class NetFlow(Dialect):
    name = "netflow"
    title = "NetFlow"
    telling = ("in bytes", "in pkts", "l4 dst port")
    roles = (
        having(Role.CATEGORY, "PROTOCOL L7_PROTO")
        | having(Role.IDENTITY, "Dataset FLOW_START_MILLISECONDS FLOW_END_MILLISECONDS")
        | having(Role.TESTBED, "MIN_TTL MAX_TTL")
        | having(Role.BROKEN, "SRC_TO_DST_SECOND_BYTES DST_TO_SRC_SECOND_BYTES")
    )

    def broken(self, keys: Collection[str]) -> Collection[str]:
        # Version 2 holds a wrapped counter there. Version 1 has no other duration.
        return ["flow duration milliseconds"] if "duration in" in keys else []

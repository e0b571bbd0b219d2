"""The kinds of flow file, recognised by content."""

import functools
from collections.abc import Sequence

from fortinids.flows.dialects.argus import Argus
from fortinids.flows.dialects.base import FEATURE_ROLES, Derived, Dialect, Role
from fortinids.flows.dialects.cicflowmeter import CICFlowMeter
from fortinids.flows.dialects.cicflowmeter_corrected import CorrectedCICFlowMeter
from fortinids.flows.dialects.cicflowmeter_python import PythonCICFlowMeter
from fortinids.flows.dialects.goflow2 import GoFlow2
from fortinids.flows.dialects.kdd import KDD
from fortinids.flows.dialects.netflow import NetFlow
from fortinids.flows.dialects.nfdump import Nfdump
from fortinids.flows.dialects.nfstream import Nfstream
from fortinids.flows.dialects.rt_iot import RTIoT
from fortinids.flows.dialects.suricata import Suricata, SuricataNetflow
from fortinids.flows.dialects.unsw import UNSW
from fortinids.flows.dialects.vpc import VPCFlowLog
from fortinids.flows.dialects.zeek import Zeek

__all__ = [
    "ANY_TABLE",
    "DIALECTS",
    "FEATURE_ROLES",
    "Derived",
    "Dialect",
    "Role",
    "header_for",
    "recognise",
]

ANY_TABLE = Dialect()

# The first to recognise a header wins, so the more particular ones come first.
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        PythonCICFlowMeter(),
        CorrectedCICFlowMeter(),
        CICFlowMeter(),
        KDD(),
        UNSW(),
        NetFlow(),
        RTIoT(),
        Zeek(),
        SuricataNetflow(),
        Suricata(),
        GoFlow2(),
        VPCFlowLog(),
        Nfdump(),
        Argus(),
        Nfstream(),
        ANY_TABLE,
    )
}


def recognise(header: Sequence[str]) -> Dialect:
    """The dialect of a header. It is `ANY_TABLE` if no other knows it."""
    return _recognised(tuple(header))


@functools.lru_cache(maxsize=64)
def _recognised(header: tuple[str, ...]) -> Dialect:
    return next(dialect for dialect in DIALECTS.values() if dialect.recognises(header))


def header_for(row: Sequence[str]) -> list[str] | None:
    """The column names that go with a row, if a dialect knows it as a header or as a record."""
    if recognise(row) is not ANY_TABLE:
        return list(row)
    headers = (dialect.header_for(row) for dialect in DIALECTS.values())
    return next(filter(None, headers), None)

"""The kinds of flow file, recognised by content."""

from collections.abc import Sequence

from fortinids.flows.dialects.base import Dialect, Freedom, Role
from fortinids.flows.dialects.cicflowmeter import CICFlowMeter
from fortinids.flows.dialects.cicflowmeter_python import PythonCICFlowMeter
from fortinids.flows.dialects.kdd import KDD

__all__ = ["ANY_TABLE", "DIALECTS", "Dialect", "Freedom", "Role", "header_for", "recognise"]

ANY_TABLE = Dialect()

# The first to recognise a header wins, so the more particular ones come first.
DIALECTS = {
    dialect.name: dialect for dialect in (PythonCICFlowMeter(), CICFlowMeter(), KDD(), ANY_TABLE)
}


def recognise(header: Sequence[str]) -> Dialect:
    return next(dialect for dialect in DIALECTS.values() if dialect.recognises(header))


def header_for(first_row: Sequence[str]) -> list[str] | None:
    """Column names for a file without a header, if a dialect knows the row."""
    return next(
        filter(None, (dialect.header_for(first_row) for dialect in DIALECTS.values())), None
    )

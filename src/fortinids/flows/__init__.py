"""Flow files and data frames, read into typed tables."""

from fortinids.flows.files import Sources, paths_in
from fortinids.flows.labels import BENIGN
from fortinids.flows.reading import read_flows, stream_flows
from fortinids.flows.table import Account, Flows, Schema

__all__ = [
    "BENIGN",
    "Account",
    "Flows",
    "Schema",
    "Sources",
    "paths_in",
    "read_flows",
    "stream_flows",
]

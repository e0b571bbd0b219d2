"""Flow files and data frames, read into typed tables."""

from fortinids.flows.collecting import Reading, read_flows
from fortinids.flows.files import Sources, paths_in
from fortinids.flows.labels import BENIGN
from fortinids.flows.table import NUMBER_OF_ROW, Account, Flows, Schema

__all__ = [
    "BENIGN",
    "NUMBER_OF_ROW",
    "Account",
    "Flows",
    "Reading",
    "Schema",
    "Sources",
    "paths_in",
    "read_flows",
]
